"""Which bundle and labels a run uses. `Classifier` and `evaluate` choose them alike."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from zsl_export.cached_encoders import load_pretrained
from zsl_export.options import Target
from zsl_runtime.backends.choice import export_command
from zsl_runtime.backends.devices import AUTO, CPU, Device, target_for
from zsl_runtime.backends.wheels import check_wheels
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import BundleError, LabelError
from zsl_runtime.core.progress import Progress
from zsl_runtime.labels.label import Label, parse_labels, read_labels

Loaded = TypeVar("Loaded")

DEFAULT_BUNDLE = Path("zsl-model")
PRETRAINED = "pretrained"


def choose_bundle(bundle: str | os.PathLike[str] | None) -> str | Path:
    """`PRETRAINED`, or a folder."""
    if bundle is None:
        return DEFAULT_BUNDLE if os.path.lexists(DEFAULT_BUNDLE) else PRETRAINED
    return PRETRAINED if bundle == PRETRAINED else Path(bundle)


def load_bundle(
    choice: str | Path,
    device: Device,
    load: Callable[[Bundle], Loaded],
    progress: Progress,
    fast: bool = False,
) -> Loaded:
    """The pretrained model is converted for `device` and `fast`. A folder is fast if it was exported so."""
    check_wheels()
    if isinstance(choice, Path):
        if device.kind != AUTO:
            target_for(device)  # refused at once if it is absent
        bundle = Bundle.open(choice)
        if fast and not bundle.manifest.fast:
            raise BundleError(
                f"The bundle {choice} was exported without --fast. If its encoder is a SigLIP, export it "
                f"again with its earlier options and --fast, as in `{export_command(bundle, '--fast')}`. "
                f"Or use --bundle {PRETRAINED}."
            )
        return load(bundle)
    return load_pretrained(load, progress, Target(target_for(device)), fast)


def describe_bundle(choice: str | Path, bundle: Bundle, runs_on: object = None) -> str:
    """`runs_on` gives the device and precision, where they are not simply the bundle's."""
    manifest = bundle.manifest
    runs_on = runs_on or f"{'' if manifest.target == CPU else 'for '}{manifest.target}, {manifest.precision}"
    training = (
        f"{manifest.method} trained on {len(manifest.head.seen):,} classes" if manifest.head else "untrained"
    )
    if manifest.episodic:
        training = f"{manifest.method} trained on episodes of {manifest.episodic.classes:,} classes"
    if manifest.head and manifest.head.gate:
        training += f", {manifest.head.gate.name} gate"
    if manifest.examples:
        training += f", with examples of {len(manifest.examples):,} classes"
    fast = ", fast (tokens merged)" if manifest.fast else ""
    return f"Bundle {choice} ({manifest.encoder.name}), {runs_on}{fast}, {training}"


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
