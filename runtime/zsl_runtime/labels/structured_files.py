"""Parses label files that are JSON, YAML, a Python literal or TensorFlow's label map."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.label import MAX_LABELS, too_many_labels

_YAML_LIST = re.compile(
    r"^(names|class_names|classes|labels|categories|id2label): *([\[{]|(#.*)?\n\s*(- |\S+: ))", re.MULTILINE
)
_LITERAL = re.compile(
    r"""
    \s* (\#.*\n\s*)* (\w+\ *=\ *)?
    (?= [\[{(] \s* ([\[\]{}"']|\d+\s*[,:])  # but `[blank]` and `(1) cat` are lines of a list
      | [\[{] [^\]},:]* [,:] [^\]}]* [\]}] \s* \Z )
    """,
    re.VERBOSE,
)
_OTHER_SETTINGS, _SETTING = (".toml", ".ini", ".cfg", ".data"), re.compile(r"^\w+ *=", re.MULTILINE)
_TENSORFLOW_ITEM = re.compile(r"^ *item\s*\{([^{}]*)", re.MULTILINE)


def parse_structure(text: str, path: Path) -> object:
    """A list, tuple or dict if the file is one. Numbers stay as they were typed."""
    ending = path.suffix.lower()
    if ending in _OTHER_SETTINGS and _SETTING.search(text) and not _LITERAL.match(text):
        raise LabelError(f"{path} holds settings in a format that is not read. Write one label a line.")
    try:
        if ending == ".json" and re.search(r"[\[{]", text):
            return _parse_json(text, path)
        if ending in (".jsonl", ".ndjson"):
            return _parse_json("[" + re.sub(r"(?<=\S)(?=[ \t]*\n\s*\S)", ",", text) + "]", path)
        if ending in (".yaml", ".yml") or _YAML_LIST.search(text):
            return _parse_yaml(text, path)
        if items := _TENSORFLOW_ITEM.findall(text):
            fields = (re.findall(r"""\b(\w+) *: *(["'])(.*?)\2""", item) for item in items)
            return [{key: value for key, _, value in item} for item in fields]
        if lead_in := _LITERAL.match(text):
            return _parse_literal("\n" * lead_in[0].count("\n") + text[lead_in.end() :], path)
    except json.JSONDecodeError as error:
        raise LabelError(f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise LabelError(f"{path} is nested too deeply to be a list of labels.") from None
    return None


def _parse_literal(text: str, path: Path) -> object:
    with suppress(json.JSONDecodeError):
        return _parse_json(text, path)
    _check_size(text, path)
    with suppress(SyntaxError, ValueError, TypeError, MemoryError):
        return ast.literal_eval(text)
    return _parse_yaml(text, path)  # which needs no quotes


def _parse_json(text: str, path: Path) -> object:
    return json.loads(
        text, parse_int=str, parse_float=str, object_pairs_hook=lambda pairs: _unique_keys(pairs, path)
    )


def _parse_yaml(text: str, path: Path) -> object:
    import yaml

    from zsl_runtime.core.yaml_aliases import AliasError, check_aliases

    class Loader(yaml.BaseLoader):
        """It makes only text, lists and dicts, so `no` and `007` stay as they are."""

    Loader.add_constructor(
        Loader.DEFAULT_MAPPING_TAG, lambda loader, node: _unique_keys(loader.construct_pairs(node), path)
    )
    _check_size(text, path)
    try:
        if (root := yaml.compose(text, Loader)) is None:
            return None
        check_aliases(root)
        return Loader("").construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        kind = "" if isinstance(error, AliasError) else "this is not valid YAML: "
        raise LabelError(f"{path}, line {line}: {kind}{error.problem}.") from None
    except (yaml.YAMLError, ValueError, TypeError, OverflowError):
        raise LabelError(f"{path} is not valid YAML.") from None


def _check_size(text: str, path: Path) -> None:
    """Refuses a file with far too many labels before a slow parser reads it. A label may take a few lines."""
    if text.count("\n") + text.count(",") > 5 * MAX_LABELS:
        raise too_many_labels(str(path))


def _unique_keys(pairs: Sequence[tuple[Any, Any]], path: Path) -> dict[Any, Any]:
    """Parsers keep the last value of a repeated key, which would lose a label."""
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) is not value and mapping[key] != value:
            raise LabelError(f'{path}: the key "{key}" is there twice, with different values.')
    return mapping
