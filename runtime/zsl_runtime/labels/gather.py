"""The labels that a caller gives, in any of the ways that it may."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.label import Label, checked_labels, parse_labels
from zsl_runtime.labels.label_lists import labels_in_list
from zsl_runtime.labels.label_maps import labels_in_mapping, labels_in_structure
from zsl_runtime.labels.spreadsheet import read_plain_text
from zsl_runtime.labels.structured_files import parse_structure

MAX_FILE_BYTES = 16_000_000

# Names; or a mapping from name to description, from name to class number, or from class number to name.
GivenLabels = Iterable[str] | Mapping[str, str] | Mapping[str, int] | Mapping[int, str]


def gather_labels(labels: GivenLabels | None, classes: str | os.PathLike[str] | None) -> list[Label]:
    if classes is not None:
        if labels is not None:
            raise LabelError("Give the labels in one way: `classes` or `labels`, not both.")
        return read_labels(Path(classes))
    if isinstance(labels, str | os.PathLike):
        raise LabelError('The labels must be a list of names. For a label file, write classes="labels.txt".')
    if isinstance(labels, Mapping) and (found := checked_labels(labels_in_mapping(labels))):
        return found
    names = [] if labels is None or isinstance(labels, Mapping) else list(labels)
    if not all(isinstance(name, str) for name in names):
        raise LabelError(
            "Each label must be a string. For descriptions, give a dict from name to description."
        )
    return [] if labels is None else parse_labels(names)


def read_labels(path: Path) -> list[Label]:
    text = read_plain_text(path, MAX_FILE_BYTES, LabelError)
    data = parse_structure(text, path)
    if isinstance(data, dict | list | tuple):
        labels = checked_labels(labels_in_structure(data, f"{path}, label", str(path)))
    else:
        labels = checked_labels(labels_in_list(text, path))
    if not labels:
        fault = "has only comments or headings, and no label" if text.strip() else "is empty"
        raise LabelError(f"{path}, line 1: the file {fault}. Write one label a line.")
    return labels
