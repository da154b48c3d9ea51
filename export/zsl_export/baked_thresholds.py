"""Gives a bundle of any kind its default thresholds."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import BUNDLE


def export_with_thresholds(
    target: Path, export: Callable[[Path], Bundle], threshold: float | None, min_confidence: float | None
) -> Bundle:
    """`export` writes the bundle without them."""
    with staged_folder(target, BUNDLE) as folder:
        manifest = replace(export(folder).manifest, threshold=threshold, min_confidence=min_confidence)
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)
