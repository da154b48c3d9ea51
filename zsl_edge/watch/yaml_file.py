"""A YAML file of settings in which every value is text until it is asked for, and knows its place.

So `no` and `007` stay as they were typed. What comes from the environment is a secret, and never shown.
"""

import difflib
import math
import os
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.text_files import NOT_UTF8, read_text, undecodable
from zsl_runtime.core.yaml_aliases import AliasError, check_aliases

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
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_STANDARD_TAG = "tag:yaml.org,2002:"

Readers = Mapping[str, Callable[["Setting"], Any]]


class SettingsError(ZslError):
    """One mistake a line, each with its place."""


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, Path(os.path.abspath(path)).parent
        self._variables: list[re.Match[str]] = []
        self._mistakes: dict[str, None] = {}

    def parse(self) -> "Setting":
        text = read_text(self.path, _MAX_FILE_BYTES, SettingsError)
        if bad := undecodable(text):
            raise self._error_at(text, bad.start(), NOT_UTF8)
        text = _LAYOUT.sub(lambda spaces: re.sub("[\t\xa0]", " ", spaces[0]), text)
        text = _VARIABLE.sub(self._placeholder, text)
        try:
            if node := yaml.compose(text, yaml.BaseLoader):
                check_aliases(node)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(text, error) from None
        except yaml.reader.ReaderError as error:
            raise self._error_at(text, error.position, "this line holds a control character.") from None
        except (RecursionError, ValueError, OverflowError):
            raise SettingsError(f"{self.path} is not valid YAML.") from None
        if node is None:
            raise self._error_at(text, 0, "the file is empty. It needs at least `cameras:`.")
        return Setting(self, node, "", node.start_mark.line + 1)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Notes a mistake and goes on, so that one run shows them all."""
        try:
            yield
        except SettingsError as error:
            self._mistakes[str(error)] = None

    def raise_mistakes(self) -> None:
        if self._mistakes:
            raise SettingsError("\n".join(list(self._mistakes)[:_MOST_MISTAKES_SHOWN]))

    def variable(self, placeholder: re.Match[str]) -> re.Match[str]:
        return self._variables[int(placeholder[1])]

    def redact(self, message: str) -> str:
        """With ${NAME} in place of each variable's value."""
        names = {os.environ.get(variable[2], "").strip(): variable[2] for variable in self._variables}
        hidden = sorted((value for value in names if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)
        values = "|".join(map(re.escape, hidden))
        whole_value = rf"(?<![^\W_])(?:{values})(?![^\W_])"
        return re.sub(whole_value, lambda value: f"${{{names[value[0]]}}}", message) if values else message

    def _placeholder(self, variable: re.Match[str]) -> str:
        if variable[1]:
            return "$"
        self._variables.append(variable)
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


@dataclass(frozen=True)
class Setting:
    file: SettingsFile
    node: yaml.Node
    key: str  # with those above it, as in cameras.drive.fps
    line: int

    @property
    def place(self) -> str:
        return f"{self.file.path}, line {self.line}" + (f", {self.key}" if self.key else "")

    @property
    def is_list(self) -> bool:
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_blank(self) -> bool:
        is_plain = isinstance(self.node, yaml.ScalarNode) and not self.node.style
        return is_plain and self.node.tag == f"{_STANDARD_TAG}str" and self.node.value in ("", "~", "null")

    def error(self, fault: str) -> SettingsError:
        return SettingsError(f"{self.place}: {self.file.redact(fault)}")

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Gives this place to the errors of code that knows only the command line's options."""
        try:
            yield
        except SettingsError:
            raise
        except OSError as error:
            raise self.error(f"{error.filename or 'cannot use it'}: {cause_of(error)}.") from None
        except ZslError as error:
            raise self.error(re.sub(r"(?<![\w/-])--(?=[a-z])", "", str(error))) from None

    def text(self, escape: Callable[[str, str, str], str] | None = None, may_be_empty: bool = False) -> str:
        """`escape` gets each variable's value, and the text before and after it."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error(
                f"this takes one value on the same line, not a {'list' if self.is_list else 'mapping'}. "
                "One that starts with [ or { needs quotes."
            )
        if not self.node.tag.startswith(_STANDARD_TAG):
            raise self.error("a value that starts with ! needs quotes. For a secret, write ${NAME}.")
        typed: str = self.node.value

        def value_of(placeholder: re.Match[str]) -> str:
            _, name, default = self.file.variable(placeholder).groups()
            if (value := os.environ.get(name) or default) is None and name not in os.environ:
                raise SettingsError(f"{self.place}: the environment variable {name} is not set.")
            value = (value or "").rstrip("\r\n")
            return (
                escape(value, typed[: placeholder.start()], typed[placeholder.end() :]) if escape else value
            )

        text = _PLACEHOLDER.sub(value_of, typed)
        if undecodable(text):
            raise self.error("this is not UTF-8 text.")
        if not (text.strip() or (may_be_empty and (typed or self.node.style))):
            if variable := _PLACEHOLDER.search(typed):
                name = self.file.variable(variable)[2]
                raise SettingsError(f"{self.place}: the environment variable {name} is empty.")
            raise self.error(
                "this has no value. Leave the line out, or quote a value that starts with # or &."
            )
        return text

    def number(self, least: float = -math.inf, most: float = math.inf, is_whole: bool = False) -> float:
        text = self.text().strip()
        is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text) and len(text) < 100
        if not (is_number and least <= float(text) <= most) or (is_whole and not float(text).is_integer()):
            limits = f" from {least:g} to {most:g}" if math.isfinite(most) else ""
            hint = " Write decimals with a point." if re.fullmatch(r"\d+,\d+", text) else ""
            raise self.error(f"this takes a {'whole ' * is_whole}number{limits}.{hint}")
        return float(text)

    def whole_number(self, least: int, most: int) -> int:
        return int(self.number(least, most, is_whole=True))

    def flag(self) -> bool:
        if (flag := _FLAGS.get(self.text().strip().lower())) is None:
            raise self.error("this takes true or false.")
        return flag

    def path(self) -> Path:
        """A relative one starts at the file's folder."""
        if self.is_blank:
            raise self.error("this takes a path. Leave the line out for none.")
        return self.file.folder / os.path.expanduser(self.text())

    def existing_path(self) -> Path:
        if not os.path.exists(path := self.path()):
            raise self.error(f"{path} does not exist.")
        return path

    def elements(self) -> list["Setting"]:
        """A single value is a list of one."""
        if not self.is_list:
            return [self]
        return [Setting(self.file, node, self.key, node.start_mark.line + 1) for node in self.node.value]

    def entries(self, merging: tuple[yaml.Node, ...] = ()) -> dict[str, "Setting"]:
        """Of a mapping, with those that `<<: *anchor` brings in."""
        if not isinstance(self.node, yaml.MappingNode) or self.node in merging:
            raise self.error("this takes lines of `name: value`, with a space after each colon.")
        merged: dict[str, Setting] = {}
        entries: dict[str, Setting] = {}
        for key, node in self.node.value:
            line = key.start_mark.line + 1
            if not isinstance(name := key.value, str) or _PLACEHOLDER.search(name):
                raise Setting(self.file, node, self.key, line).error("a name must be plain text.")
            follows_comma = self.node.flow_style and node.value == ""  # as the end of {password: ab,cd} does
            shown = name if _PLAIN_KEY.fullmatch(name) and not follows_comma else "***"
            entry = Setting(self.file, node, f"{self.key}.{shown}" if self.key else shown, line)
            with self.file.collecting():
                if name == "<<":
                    for other in Setting(self.file, node, self.key, line).elements():
                        merged = other.entries((*merging, self.node)) | merged
                elif (first := entries.setdefault(name, entry)) is not entry:
                    raise entry.error(f"this is already on line {first.line}.")
        return merged | entries

    def read(self, readers: Readers, required: str) -> dict[str, Any]:
        """A mapping's values, each through the reader of its key. One with a mistake is left out."""
        if not self.is_mapping:
            raise self.error(f"this takes lines such as `{required}: VALUE`, with a space after each colon.")
        values, entries = {}, self.entries()
        guesses = []
        for name, entry in entries.items():
            with self.file.collecting(), entry.locating_errors():
                if name in readers:
                    values[name] = readers[name](entry)
                elif not name.startswith("x-"):  # as in Compose files, a home for anchors
                    guesses += (close := difflib.get_close_matches(name.lower(), readers, 1))
                    hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(readers)}."
                    raise entry.error(f"there is no such setting. {hint}")
        if required not in (*entries, *guesses):
            raise self.error(f"`{required}:` is missing.")
        return values
