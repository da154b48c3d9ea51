"""Chooses a bundle and opens it, alike for `Encoder`, `evaluate` and `doctor`."""

import os
from pathlib import Path

from zsl_export.cached_encoders import cached_embedder, with_windows
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends.choice import export_command
from zsl_runtime.backends.devices import AUTO, Device, target_for
from zsl_runtime.backends.wheels import check_wheels
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.errors import BundleError
from zsl_runtime.encoders.embedding import Embedder

DEFAULT_BUNDLE = Path("zsl-model")
PRETRAINED = "pretrained"


def choose_bundle(bundle: str | os.PathLike[str] | None) -> str | Path:
    """`PRETRAINED`, or a folder."""
    if bundle is None:
        return DEFAULT_BUNDLE if os.path.lexists(DEFAULT_BUNDLE) else PRETRAINED
    return PRETRAINED if bundle == PRETRAINED else Path(bundle)


def open_embedder(
    choice: str | Path, device: Device, fast: bool = False, use_cache: bool = True, windows: bool = False
) -> Embedder:
    """The pretrained model is converted for `device` and `fast`. A folder is fast if it was exported so."""
    check_wheels()
    if not isinstance(choice, Path):
        options = ExportOptions(target=Target(target_for(device)), fast=fast)
        return cached_embedder(options, device, use_cache, windows)
    if device.kind != AUTO:
        target_for(device)  # refused at once if it is absent
    bundle = Bundle.open(choice)
    if fast and not bundle.manifest.fast:
        raise BundleError(
            f"The bundle {choice} was exported without --fast. If its encoder is a SigLIP, export it "
            f"again with its earlier options and --fast, as in `{export_command(bundle, '--fast')}`. "
            f"Or use --bundle {PRETRAINED}."
        )
    return Embedder(with_windows(bundle) if windows else bundle, device, use_cache)
