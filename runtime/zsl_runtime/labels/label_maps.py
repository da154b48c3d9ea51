"""Labels in lists and dicts, in the layouts that other tools write."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.columns import (
    DESCRIPTION_HEADINGS,
    LABEL_HEADINGS,
    columns_headed,
    heading,
    is_id_heading,
    is_number,
    name_column,
)
from zsl_runtime.labels.label import MAX_LABELS, Label, label_of, too_many_labels
from zsl_runtime.labels.numbering import are_descriptions, count_classes

# The keys under which a file with other settings has its labels, as `heading` spells them.
_SECTIONS = (
    *("id2label", "names", "classnames", "labelnames", "classes", "categories", "labels"),
    *("idxtoclass", "label2id", "classtoidx"),
)
_WORDNET_ID = re.compile(r"n\d{8}")


def labels_in_mapping(mapping: Mapping[Any, Any]) -> list[Label]:
    """A caller's dict: from name to description, unless it plainly numbers the classes."""
    keys, values = list(mapping), list(mapping.values())
    is_text = all(isinstance(item, str | None) for item in keys + values)
    has_numbered_keys = keys and all(map(_is_index, keys)) and count_classes(list(map(int, keys)))
    if is_text and not has_numbered_keys and not all(map(_is_numeric, values)):
        return _described(mapping, "label")
    return labels_in_structure(mapping, "label", "The dict of labels")


def labels_in_structure(data: Any, place: str, source: str, is_section: bool = False) -> list[Label]:
    """`data` is a list or a dict. `place`, with a number after it, is each label's origin."""
    if len(data) > MAX_LABELS:
        raise too_many_labels(f"{place} {MAX_LABELS + 1}")
    if not isinstance(data, Mapping):
        return _listed(data, place)
    keys, values = [heading(str(key)) for key in data], list(data.values())
    for column in () if is_section else columns_headed(keys, _SECTIONS):
        if isinstance(values[column], Mapping | list | tuple):
            return labels_in_structure(values[column], place, source, is_section=True)
    if len(data) == 1 and isinstance(values[0], Mapping) and any(map(_is_section, values[0].items())):
        return labels_in_structure(values[0], place, source)  # all of the settings are under one key
    is_described = not is_section and are_descriptions([value for value in values if isinstance(value, str)])
    if all(map(_is_index, data)) and any(values) and not is_described:
        return _listed([data[key] for key in sorted(data, key=int)], place)
    if all(map(_is_numeric, values)):
        return _listed(sorted(data, key=lambda name: float(str(data[name]).replace(",", "."))), place)
    if all(map(_is_record, values)):
        return _listed([{"label": name, **record} for name, record in data.items()], place)
    is_partly_numbered = not is_described and 2 * sum(map(_is_index, data)) > len(data) and any(values)
    is_settings = {"train", "val"} <= set(keys) or not set(keys).isdisjoint(("names", "id2label"))
    is_text = all(isinstance(value, str | None) and not _is_numeric(value) for value in values)
    if is_settings or is_partly_numbered or not is_text:
        raise LabelError(
            f'{source} has no list of labels under "names", "id2label", "categories" or "labels", and does '
            "not give every label a description, or every label a number."
        )
    return _described({key: None if text in ("~", "null") else text for key, text in data.items()}, place)


def _is_index(key: object) -> bool:
    return bool(re.fullmatch(r"-?\d{1,18}", str(key)))


def _is_numeric(value: object) -> bool:
    return isinstance(value, str | Real) and is_number(str(value))


def _is_section(item: tuple[object, object]) -> bool:
    return heading(str(item[0])) in _SECTIONS and isinstance(item[1], Mapping | list | tuple)


def _is_field(key: object) -> bool:
    return heading(str(key)) in LABEL_HEADINGS + DESCRIPTION_HEADINGS or is_id_heading(str(key))


def _is_record(value: object) -> bool:
    return (
        isinstance(value, Mapping) and any(map(_is_field, value)) and not any(map(_is_section, value.items()))
    )


def _described(descriptions: Mapping[Any, str | None], place: str) -> list[Label]:
    return _labels([[name, description or ""] for name, description in descriptions.items()], place)


def _listed(items: Sequence[Any], place: str) -> list[Label]:
    """Each is a name, a pair such as `["n02123045", "tabby"]`, or a record such as COCO's."""
    if all(isinstance(item, Mapping) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        if fields := [keys[column] for column in columns_headed(list(map(str, keys)), LABEL_HEADINGS)]:
            rows = [[_text(item.get(field)) or "" for field in fields] for item in items]
            name = fields[name_column(fields, rows) or 0]
            wanted = [name, *(keys[c] for c in columns_headed(list(map(str, keys)), DESCRIPTION_HEADINGS))]
            return _labels([[item.get(key) or "" for key in wanted[:2]] for item in items], place)
    return _labels(list(map(_cells, items)), place)


def _cells(item: object) -> Sequence[object]:
    if isinstance(item, Mapping) and len(item) == 1:
        [item] = item.items()
    if not isinstance(item, list | tuple):
        return [item]
    if len(item) == 2 and are_descriptions([_text(item[1]) or ""]):
        return item
    return [cell for cell in item if not (_is_numeric(cell) or _WORDNET_ID.fullmatch(_text(cell) or ""))]


def _labels(rows: Sequence[Sequence[object]], place: str) -> list[Label]:
    labels = []
    for number, row in enumerate(rows, start=1):
        cells = list(map(_text, row))
        if None in cells or not (cells and cells[0]):
            raise LabelError(f'{place} {number} is neither a name nor a record with a "name".')
        labels.append(label_of(map(str, cells), f"{place} {number}"))
    return labels


def _text(value: object) -> str | None:
    return re.sub(r"[\t\r\n]+", " ", str(value)).strip() if isinstance(value, str | Real) else None
