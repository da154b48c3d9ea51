"""Which bundle and labels a run uses. `Classifier` and `evaluate` choose them alike."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from zsl_export.cached_encoders import load_pretrained
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import LabelError
from zsl_runtime.labels import Label, parse_labels, read_labels
from zsl_runtime.progress import Progress
from zsl_runtime.wheels import check_wheels

Loaded = TypeVar("Loaded")

DEFAULT_BUNDLE = Path("zsl-model")
PRETRAINED = "pretrained"


def choose_bundle(bundle: str | os.PathLike[str] | None) -> str | Path:
    """`PRETRAINED`, or a folder."""
    if bundle is None:
        return DEFAULT_BUNDLE if os.path.lexists(DEFAULT_BUNDLE) else PRETRAINED
    return PRETRAINED if bundle == PRETRAINED else Path(bundle)


def load_bundle(choice: str | Path, load: Callable[[Bundle], Loaded], progress: Progress) -> Loaded:
    check_wheels()
    return load(Bundle.open(choice)) if isinstance(choice, Path) else load_pretrained(load, progress)


def describe_bundle(choice: str | Path, bundle: Bundle) -> str:
    manifest = bundle.manifest
    training = (
        f"{manifest.method} trained on {len(manifest.head.seen):,} classes" if manifest.head else "untrained"
    )
    if manifest.head and manifest.head.gate:
        training += f", {manifest.head.gate.name} gate"
    return f"Bundle {choice} ({manifest.encoder.name}), {manifest.target}, {manifest.precision}, {training}"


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
