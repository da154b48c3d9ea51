"""Encoders as untrained bundles, converted once into the user's cache. The default one is "pretrained"."""

import filecmp
import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from zsl_export.model_files import ModelFiles
from zsl_export.options import (
    DEFAULT_ENCODER,
    DEFAULT_REVISION,
    SIGLIP,
    ExportOptions,
    Precision,
    Target,
    choose_precision,
)
from zsl_runtime.backends.devices import ON_CPU, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import BUNDLE, IMAGE_GRAPH, WINDOW_GRAPHS, Manifest
from zsl_runtime.cache.file_content import change_time_ns
from zsl_runtime.cache.folder import cache_folder, one_run_at_a_time
from zsl_runtime.core.errors import BundleError, DamagedBundleError, PassedOverGpuError, cause_of
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.text import text_files

# Raise this when export changes what it writes, so that caches are converted again.
CONVERSION = 3

_BUNDLE_NAME = re.compile(r"(pretrained|encoder)-[0-9a-f]{8,}(-\w+)+-(?P<conversion>[0-9]+)")


@dataclass(frozen=True)
class FoundEncoder:
    family: str
    revision: str | None  # None for a folder
    cache_prefix: str  # of its bundles' names


def find_encoder(encoder: str, revision: str | None = None) -> FoundEncoder:
    """The default needs no look at the hub. Nor does a converted SigLIP, which keeps its revision."""
    if encoder == DEFAULT_ENCODER and revision in (None, DEFAULT_REVISION):
        return FoundEncoder(SIGLIP, DEFAULT_REVISION, f"pretrained-{DEFAULT_REVISION[:8]}")
    if not Path(encoder).is_dir():
        for folder in sorted(cache_folder().glob("bundles/encoder-*/")):
            with suppress(BundleError, OSError):
                manifest = BUNDLE.read(folder, Manifest)
                origin = manifest.encoder
                is_wanted = origin.name == encoder and revision in (None, origin.revision)
                if is_wanted and origin.revision and manifest.names:
                    return FoundEncoder(SIGLIP, origin.revision, "-".join(folder.name.split("-")[:2]))
    files = ModelFiles(encoder, revision)
    digest = hashlib.sha256(files.fingerprint().encode()).hexdigest()
    return FoundEncoder(files.family, files.origin.revision, f"encoder-{digest[:12]}")


def cached_embedder(
    options: ExportOptions, device: Device, use_cache: bool = True, windows: bool = False
) -> Embedder:
    """On `device`, or with the CPU's bundle if it turns out that no GPU can run this one."""

    def embedder(bundle: Bundle, device: Device) -> Embedder:
        return Embedder(with_windows(bundle) if windows else bundle, device, use_cache)

    try:
        return embedder(cached_bundle(options), device)
    except PassedOverGpuError:
        for_cpu = replace(options, target=Target.CPU, precision=Precision.FP32 if options.precision else None)
        return embedder(cached_bundle(for_cpu), ON_CPU)


def cached_bundle(options: ExportOptions) -> Bundle:
    """Converts it if it is absent, and again whenever one of its files is found damaged."""
    name, options = _cache_entry(options)
    folder = cache_folder() / "bundles" / name
    seen = _identity(folder)

    def convert() -> None:
        nonlocal seen
        if seen:
            log.warning(f"The cached bundle {folder} is damaged, so it is converted again.")
        _convert(folder, seen, options)
        seen = _identity(folder)
        if manifest:  # in use by now, and the last bits of a conversion depend on the machine's threads
            manifest.files.update(BUNDLE.read(folder, Manifest).files)

    try:
        manifest = BUNDLE.read(folder, Manifest) if seen else None
    except DamagedBundleError:
        manifest = None
    if manifest is None:
        convert()
        manifest = BUNDLE.read(folder, Manifest)
    return Bundle(folder, manifest, repair=convert)


def with_windows(bundle: Bundle) -> Bundle:
    """To be run with windows, if it can be: a SigLIP in format 3."""
    return replace(bundle, gives_windows=WINDOW_GRAPHS[IMAGE_GRAPH] in bundle.manifest.files)


def _cache_entry(options: ExportOptions) -> tuple[str, ExportOptions]:
    """Its folder's name, and the options that fill it."""
    found = find_encoder(options.encoder, options.revision)
    precision = choose_precision(found.family, options)
    # Both GPU targets get the same files.
    target = Target.CPU if options.target is Target.CPU else Target.TENSORRT
    name = (
        f"{found.cache_prefix}-{target.value}-{precision.value}{'-fast' if options.fast else ''}-{CONVERSION}"
    )
    return name, ExportOptions(
        options.encoder, precision, revision=found.revision, target=target, fast=options.fast
    )


def _convert(folder: Path, seen: int | None, options: ExportOptions) -> None:
    # Imported here so that a warm start does not pay for onnx and the hub client.
    from zsl_export.exporter import export_untrained

    with _writing(folder):
        if _identity(folder) in (seen, None):  # else another run has just done it
            model = "the pretrained model" if options.encoder == DEFAULT_ENCODER else options.encoder
            log.info(f"Converting {model} for {'`fast`' if options.fast else 'this machine'}, once.")
            shutil.rmtree(folder, ignore_errors=True)
            _share_text_encoder(export_untrained(folder, options, for_training=True))
            _delete_earlier_conversions(folder.parent)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        with one_run_at_a_time(Path(f"{folder}.lock"), "converting the model"):
            yield
    except OSError as error:
        raise BundleError(
            f"Cannot write the cache {folder.parent}: {cause_of(error)}. Point XDG_CACHE_HOME elsewhere."
        ) from error


def _delete_earlier_conversions(bundles: Path) -> None:
    """Each takes most of a gigabyte, and this release never reads it. An earlier one would convert again."""
    for folder in bundles.iterdir():
        if (name := _BUNDLE_NAME.fullmatch(folder.name)) and int(name["conversion"]) < CONVERSION:
            with suppress(OSError):  # a link, in use on Windows, or another run was quicker
                shutil.rmtree(folder)
                log.info(f"Deleted {folder}, which an earlier release had converted.")


def _share_text_encoder(bundle: Bundle) -> None:
    """One model's bundles have the same text encoder, of 0.6 GB. Hard links keep it once, where they can."""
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
    """It changes with each conversion, even of a folder that has lost its manifest."""
    for path in (folder / BUNDLE.record_name, folder):
        with suppress(OSError):
            return change_time_ns(path.stat())
    return None
