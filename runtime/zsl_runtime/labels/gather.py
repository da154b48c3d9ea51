"""The labels that a caller gives, in any of the ways that it may."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.label import Label, parse_labels, read_labels


def gather_labels(
    labels: Iterable[str] | Mapping[str, str] | None, classes: str | os.PathLike[str] | None
) -> list[Label]:
    if classes is not None:
        if labels is not None:
            raise LabelError("Give the labels in one way: --classes FILE or --label NAME, not both.")
        return read_labels(Path(classes))
    if isinstance(labels, str | os.PathLike):
        raise LabelError('`labels` takes a list of names. For a label file, write classes="labels.txt".')
    if isinstance(labels, Mapping):
        return parse_labels(f"{name}\t{description or ''}" for name, description in labels.items())
    return [] if labels is None else parse_labels(labels)
