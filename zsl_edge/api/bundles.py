"""Chooses, opens and describes a bundle, alike for `Encoder`, `evaluate` and `doctor`."""

import os
from dataclasses import dataclass
from pathlib import Path

from zsl_export.cached_encoders import cached_embedder, find_encoder, with_windows
from zsl_export.options import DEFAULT_ENCODER, ExportOptions, Target, refuse_image_only
from zsl_runtime.backends.choice import export_command
from zsl_runtime.backends.devices import AUTO, CPU, Device, target_for
from zsl_runtime.backends.wheels import check_wheels
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NONE_EXAMPLES, Manifest
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import BundleError, ZslError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.labels.label import NONE_LABEL

DEFAULT_BUNDLE = Path("zsl-model")
PRETRAINED = "pretrained"


@dataclass(frozen=True)
class Pretrained:
    """An encoder as it was published, converted into the cache."""

    encoder: str = DEFAULT_ENCODER

    def __str__(self) -> str:
        return PRETRAINED


def choose_bundle(
    bundle: str | os.PathLike[str] | None, encoder: str | os.PathLike[str] | None = None
) -> Pretrained | Path:
    """A named `encoder` wins over ./zsl-model."""
    if bundle is not None and bundle != PRETRAINED:
        if encoder:
            raise ZslError(
                f"The bundle {Path(bundle)} holds its encoder. Give `bundle` or `encoder`, not both."
            )
        return Path(bundle)
    if encoder:  # a folder may be opened again, from another working folder
        is_hub_id = isinstance(encoder, str) and not os.path.isdir(encoder)
        return Pretrained(os.fspath(encoder) if is_hub_id else os.path.abspath(encoder))
    return DEFAULT_BUNDLE if bundle is None and os.path.lexists(DEFAULT_BUNDLE) else Pretrained()


def revision_of(choice: Pretrained) -> str | None:
    """The encoder's revision on the hub, or None for a folder. Raises if it is missing or reads no names."""
    found = find_encoder(choice.encoder)
    refuse_image_only(found.family, choice.encoder)
    return found.revision


def open_embedder(
    choice: Pretrained | Path,
    device: Device,
    fast: bool = False,
    use_cache: bool = True,
    windows: bool = False,
) -> Embedder:
    """A pretrained model is converted for `device` and `fast`. A folder is fast if it was exported so."""
    check_wheels()
    if isinstance(choice, Pretrained):
        target = Target(target_for(device))
        options = ExportOptions(choice.encoder, target=target, fast=fast, revision=revision_of(choice))
        return cached_embedder(options, device, use_cache, windows)
    if device.kind != AUTO:
        target_for(device)  # refused at once if it is absent
    bundle = Bundle.open(choice)
    if fast and not bundle.manifest.was_exported_fast:
        raise BundleError(
            f"The bundle {choice} was exported without `fast`. If its encoder is a SigLIP, export it "
            f"again with its earlier options, as in `{export_command(bundle, '--fast')}`. "
            f"Or use `bundle='{PRETRAINED}'`."
        )
    return Embedder(with_windows(bundle) if windows else bundle, device, use_cache)


def describe_bundle(choice: object, bundle: Bundle, runs_on: object = None) -> str:
    """`runs_on` gives the device and precision, where they are not simply the bundle's."""
    manifest = bundle.manifest
    runs_on = runs_on or f"{'' if manifest.target == CPU else 'for '}{manifest.target}, {manifest.precision}"
    parts = [
        f"Bundle {choice} ({manifest.encoder.name})",
        str(runs_on),
        "fast (tokens merged)" if manifest.fast else "",
        "fast (close calls run twice)" if manifest.has_draft else "",
        describe_training(manifest),
        f"with examples of {counted(len(manifest.examples), 'class')}" if manifest.examples else "",
        f"with {NONE_LABEL} examples" if NONE_EXAMPLES in manifest.files else "",
        describe_thresholds(manifest),
    ]
    return ", ".join(filter(None, parts))


def describe_training(manifest: Manifest) -> str:
    """How the bundle was trained, in words. It is empty for the pretrained model."""
    if manifest.episodic:
        return f"{manifest.method} trained on episodes of {manifest.episodic.classes:,} classes"
    if not manifest.head:
        return ""
    gate = f", {manifest.head.gate.name} gate" if manifest.head.gate else ""
    return f"{manifest.method} trained on {len(manifest.head.seen):,} classes{gate}"


def describe_thresholds(manifest: Manifest) -> str:
    """The thresholds that export was given, if any, in words."""
    given = {"threshold": manifest.threshold, "least confidence": manifest.min_confidence}
    return ", ".join(f"{option} {value:g}" for option, value in given.items() if value is not None)
