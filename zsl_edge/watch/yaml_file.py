"""A YAML file as dicts, lists and text, in which every key and value knows its place.

So `no` and `007` stay as they were typed. What comes from the environment is a secret, and never shown.
"""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import yaml

from zsl_runtime.core.declarations import declared, respelt
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.files import NOT_UTF8, read_text, undecodable
from zsl_runtime.core.yaml_aliases import AliasError, check_aliases
from zsl_runtime.pipeline.options import Options

_MAX_FILE_BYTES = 1_000_000
_MOST_MISTAKES_SHOWN = 20
_SHORTEST_SECRET = 4  # or a rate of 2 would be hidden in every count
# Where PyYAML takes only spaces, but web pages paste no-break ones and editors leave tabs.
_LAYOUT = re.compile(
    r"^[- \xa0]+(?:\t[ \t]*(?=#|\r?$))?|:[ \t\xa0]+|(?<![ \t])[ \t]+(?=#|\r?$)", re.MULTILINE
)
_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}\n])*))?\}", re.ASCII)
# It stands for a variable while the file is parsed, as YAML allows no braces inside [ ] or { }.
_MARK = secrets.token_hex(8)  # so that no file holds it
_PLACEHOLDER = re.compile(rf"{_MARK}(\d+)_")
_PLAIN_KEY = re.compile(r"[\w ./+#()-]{1,100}")  # any other may be an address with a password
KEYS = {name: f"`{name}:`" for name in declared(Options)}
_STANDARD_TAG = "tag:yaml.org,2002:"


class SettingsError(ZslError):
    """One mistake a line, each with its place."""


class Place(NamedTuple):
    file: "SettingsFile"
    line: int
    key: str = ""  # with those above it, as in cameras.drive.fps

    def __str__(self) -> str:
        return f"{self.file.path}, line {self.line}" + (f", {self.key}" if self.key else "")

    def error(self, fault: str) -> SettingsError:
        return SettingsError(f"{self}: {self.file.redact(fault)}")

    def note(self, fault: str) -> None:
        self.file.note(self.error(fault), self.line)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Gives this place to the errors of code that knows nothing of the file."""
        try:
            yield
        except SettingsError:
            raise
        except OSError as error:
            raise self.error(f"{error.filename or 'cannot use it'}: {cause_of(error)}.") from None
        except ZslError as error:
            raise self.error(respelt(str(error), KEYS)) from None


class Key(str):
    place: Place
    column: int


@dataclass(frozen=True)
class Scalar:
    node: yaml.ScalarNode
    place: Place

    @property
    def is_blank(self) -> bool:
        return (
            not self.node.style
            and self.node.tag == f"{_STANDARD_TAG}str"
            and self.node.value in ("", "~", "null")
        )


def text_of(value: object, is_address: bool = False, may_be_empty: bool = False) -> str:
    """A value's text with its variables filled in, escaped if they are an address's login or parameters."""
    if isinstance(value, str):
        return value
    if not isinstance(value, Scalar):
        kind = "list" if isinstance(value, list) else "mapping"
        raise ZslError(
            f"this takes one value on the same line, not a {kind}. One that starts with [ or {{ needs quotes."
        )
    node, place, typed = value.node, value.place, value.node.value
    if not node.tag.startswith(_STANDARD_TAG):
        raise place.error("a value that starts with ! needs quotes. For a secret, write ${NAME}.")

    def value_of(placeholder: re.Match[str]) -> str:
        _, name, default = place.file.variable(placeholder).groups()
        if (secret := os.environ.get(name) or default) is None and name not in os.environ:
            raise place.error(f"the environment variable {name} is not set.")
        secret, before = (secret or "").rstrip("\r\n"), typed[: placeholder.start()]
        if is_address and before and re.match(r"[^/]*@", typed[placeholder.end() :]):
            return quote(os.fsencode(secret), safe=":")
        return quote(os.fsencode(secret), safe="") if is_address and before.endswith("=") else secret

    if undecodable(text := _PLACEHOLDER.sub(value_of, typed)):
        raise place.error("this is not UTF-8 text.")
    if not (text.strip() or (may_be_empty and (typed or node.style))):
        if variable := _PLACEHOLDER.search(typed):
            raise place.error(f"the environment variable {place.file.variable(variable)[2]} is empty.")
        raise place.error("this has no value. Leave the line out, or quote a value that starts with # or &.")
    return text


class SettingsFile:
    def __init__(self, path: Path, secret_names: set[str] | None = None) -> None:
        """Readings of one file share their `secret_names`, so that each hides the variables of all."""
        self.secret_names = set() if secret_names is None else secret_names
        self.path, self.folder = path, Path(os.path.abspath(path)).parent
        self._variables: list[re.Match[str]] = []
        self._mistakes: dict[str, int] = {}  # with their lines
        text = read_text(self.path, _MAX_FILE_BYTES, SettingsError)
        if bad := undecodable(text):
            raise self._error_at(text, bad.start(), NOT_UTF8)
        text = _LAYOUT.sub(lambda spaces: re.sub("[\t\xa0]", " ", spaces[0]), text)
        text = _VARIABLE.sub(self._placeholder, text)
        try:
            if (node := yaml.compose(text, yaml.BaseLoader)) is None:
                raise self._error_at(text, 0, "the file is empty. It needs at least `cameras:`.")
            check_aliases(node)
            self._top = Place(self, node.start_mark.line + 1)
            self.content = self._content(node, self._top)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(text, error) from None
        except yaml.reader.ReaderError as error:
            raise self._error_at(text, error.position, "this line holds a control character.") from None
        except (RecursionError, ValueError, OverflowError):
            raise SettingsError(f"{self.path} is not valid YAML.") from None

    def place(self, *keys: str | int) -> Place:
        """The place of the innermost of these keys that the file has."""
        place, content = self._top, self.content
        for name in keys:
            if not (isinstance(content, dict) and name in content):
                break
            place, content = next(key.place for key in content if key == name), content[name]
        return place

    def note(self, mistake: SettingsError, line: int) -> None:
        """Reading goes on, so that one run shows them all."""
        self._mistakes[self.redact(str(mistake))] = line

    @contextmanager
    def checking(self, *keys: str | int) -> Iterator[None]:
        """Notes any error as a mistake in that setting."""
        try:
            with (place := self.place(*keys)).locating_errors():
                yield
        except SettingsError as error:
            self.note(error, place.line)

    def raise_mistakes(self) -> None:
        if in_order := sorted(self._mistakes, key=self._mistakes.__getitem__):
            raise SettingsError("\n".join(in_order[:_MOST_MISTAKES_SHOWN]))

    def variable(self, placeholder: re.Match[str]) -> re.Match[str]:
        return self._variables[int(placeholder[1])]

    def redact(self, message: str) -> str:
        """Puts ${NAME} in place of each variable's value."""
        names = {os.environ.get(name, "").strip(): name for name in sorted(self.secret_names)}
        hidden = sorted((value for value in names if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
        values = "|".join(map(re.escape, hidden))
        whole_value = rf"(?<![^\W_])(?:{values})(?![^\W_])"
        return re.sub(whole_value, lambda value: f"${{{names[value[0]]}}}", message) if values else message

    def _content(self, node: yaml.Node, place: Place) -> Any:
        """A mapping also gets the entries that `<<: *anchor` brings in."""
        if isinstance(node, yaml.ScalarNode):
            return Scalar(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self._content(item, place._replace(line=item.start_mark.line + 1)) for item in node.value]
        merged, own, lines = dict[Key, Any](), dict[Key, Any](), dict[str, int]()
        for key, value in node.value:
            here = place._replace(line=key.start_mark.line + 1)
            if not isinstance(key.value, str) or _PLACEHOLDER.search(key.value):
                here.note("a name must be plain text.")
            elif key.value == "<<":
                others = self._content(value, here)
                for other in others if isinstance(others, list) else [others]:
                    if not isinstance(other, dict):
                        raise here.error("`<<:` takes an anchor's lines of `name: value`, as in <<: *name.")
                    merged = _overridden(other, merged)
            else:
                # In {password: ab,cd}, the rest of the password reads as a key.
                follows_comma = getattr(node, "flow_style", False) and value.value == ""
                name = Key(key.value)
                name.column = key.start_mark.column
                shown = name if _PLAIN_KEY.fullmatch(name) and not follows_comma else "***"
                name.place = here._replace(key=f"{place.key}.{shown}" if place.key else shown)
                if name in own:
                    name.place.note(f"this is already on line {lines[name]}.")
                else:
                    own[name], lines[name] = self._content(value, name.place), here.line
        return _overridden(merged, own)

    def _placeholder(self, variable: re.Match[str]) -> str:
        if variable[1]:
            return "$"
        self._variables.append(variable)
        self.secret_names.add(variable[2])
        return f"{_MARK}{len(self._variables) - 1}_"

    def _syntax_error(self, text: str, error: yaml.MarkedYAMLError) -> SettingsError:
        problem, mark = error.problem or "", error.problem_mark
        if re.search("':'|end of stream", problem) and error.context_mark:
            mark = error.context_mark  # where the key or the quote began
        if "'\\t'" in problem:
            fault = "YAML is indented with spaces, not tabs."
        elif isinstance(error, AliasError):
            fault = f"{problem}."
        else:
            # The parser quotes what it found, which may be part of a password.
            problem = re.sub(r"""^but |, but (found|got).*|(?<!expected)(?<! or) ['"].*['"]""", "", problem)
            fault = (
                f"this is not valid YAML ({problem}). Check the indentation, and put single quotes around "
                "a value that has special characters."
            )
        return self._error_at(text, mark.index if mark else 0, fault)

    def _error_at(self, text: str, position: int, fault: str) -> SettingsError:
        line = text.count("\n", 0, position) + 1
        return SettingsError(f"{self.path}, line {line}: {fault}")


def _overridden(entries: dict[Key, Any], others: dict[Key, Any]) -> dict[Key, Any]:
    """Unlike with `|`, the keys that win keep their own places."""
    return {key: value for key, value in entries.items() if key not in others} | others
