"""Encoders as untrained bundles, converted once into the user's cache. The default one is "pretrained"."""

import filecmp
import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from zsl_export.options import DEFAULT_ENCODER, DEFAULT_REVISION, ExportOptions, Precision, Target
from zsl_runtime.bundle import Bundle
from zsl_runtime.cache.folder import cache_folder, one_run_at_a_time
from zsl_runtime.core.errors import BundleError, DamagedBundleError, PassedOverGpuError, cause_of
from zsl_runtime.core.progress import Progress
from zsl_runtime.encoders.text import text_files

Loaded = TypeVar("Loaded")

# Raise this when export changes what it writes, so that caches are converted again.
CONVERSION = 2


def load_pretrained(
    load: Callable[[Bundle], Loaded], progress: Progress, target: Target = Target.CPU, fast: bool = False
) -> Loaded:
    return load_encoder(ExportOptions(target=target, fast=fast), load, progress)


def load_encoder(options: ExportOptions, load: Callable[[Bundle], Loaded], progress: Progress) -> Loaded:
    """`load` the bundle, or the CPU's if it turns out that no GPU can run it."""
    try:
        return _load_or_convert(options, load, progress)
    except PassedOverGpuError:
        precision = Precision.FP32 if options.precision else None
        return _load_or_convert(replace(options, target=Target.CPU, precision=precision), load, progress)


def _load_or_convert(options: ExportOptions, load: Callable[[Bundle], Loaded], progress: Progress) -> Loaded:
    """Converts it first if it is absent, or if loading finds it damaged."""
    name, options = _cache_entry(options, progress)
    folder = cache_folder() / "bundles" / name
    seen = _identity(folder)
    if seen:
        try:
            return load(Bundle.open(folder))
        except DamagedBundleError:
            progress.note(f"The cached bundle {folder} is damaged, so it is converted again.")
    try:
        _convert(folder, seen, options, progress)
    except OSError as error:
        raise BundleError(
            f"Cannot write the cache {folder.parent}: {cause_of(error)}. Point XDG_CACHE_HOME elsewhere."
        ) from error
    return load(Bundle.open(folder))


def _cache_entry(options: ExportOptions, progress: Progress) -> tuple[str, ExportOptions]:
    """Its folder's name, and the options that fill it. The default needs no look at the hub."""
    if options.encoder == DEFAULT_ENCODER and options.revision in (None, DEFAULT_REVISION):
        source = f"pretrained-{DEFAULT_REVISION[:8]}"
        precision = options.precision_for(Precision.INT8)
    else:
        from zsl_export.exporter import choose_precision
        from zsl_export.model_files import ModelFiles

        files = ModelFiles(options.encoder, progress, options.revision)
        source = f"encoder-{hashlib.sha256(repr(files.fingerprint()).encode()).hexdigest()[:12]}"
        precision = choose_precision(files, options)
        options = replace(options, revision=files.origin.revision)
    # Both GPU targets get the same files.
    target = Target.CPU if options.target is Target.CPU else Target.TENSORRT
    name = f"{source}-{target.value}-{precision.value}{'-fast' if options.fast else ''}-{CONVERSION}"
    return name, ExportOptions(
        options.encoder, precision, revision=options.revision, target=target, fast=options.fast
    )


def _convert(folder: Path, seen: int | None, options: ExportOptions, progress: Progress) -> None:
    # Imported here so that a warm start does not pay for onnx and the hub client.
    from zsl_export.exporter import export_untrained

    with one_run_at_a_time(Path(f"{folder}.lock"), "converting the model", progress):
        if _identity(folder) == seen:  # else another run has just done it
            progress.note(
                f"Converting the pretrained model for {'--fast' if options.fast else 'this machine'}, once."
            )
            shutil.rmtree(folder, ignore_errors=True)
            _share_text_encoder(export_untrained(folder, options, progress, for_training=True))


def _share_text_encoder(bundle: Bundle) -> None:
    """One model's bundles have the same text encoder, of 0.7 GB. Hard links keep it once, where they can."""
    link = Path(f"{bundle.folder}.link")
    for name in text_files(bundle.manifest.text) if bundle.manifest.text else ():
        for twin in bundle.folder.parent.glob(f"*/{name}"):
            with suppress(OSError):
                if not twin.samefile(bundle.folder / name) and filecmp.cmp(
                    twin, bundle.folder / name, shallow=False
                ):
                    link.unlink(missing_ok=True)
                    link.hardlink_to(twin)
                    link.replace(bundle.folder / name)
                    break


def _identity(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_ctime_ns
    return None
