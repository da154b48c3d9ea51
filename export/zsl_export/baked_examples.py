"""Bakes examples into a bundle of any kind."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE, EXAMPLES, NONE_EXAMPLES
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import to_stored
from zsl_runtime.heads.examples.baked import gather_examples, write_examples
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest


def export_with_examples(
    target: Path, export: Callable[[Path], Bundle], embed: Callable[[Bundle], Features]
) -> Bundle:
    """`export` writes the bundle without them. Nothing is put in place until both have succeeded."""
    with staged_folder(target, BUNDLE) as folder:
        plain = export(folder)
        given = embed(plain)
        classes = [label for label in given.classes if not label.is_none]
        if classes:  # points out doubtful examples while their paths are still known
            load_head(plain, LabelRequest(examples=given))
        write_examples(folder, *gather_examples(plain, given, classes))
        written = {
            name: record_of(folder / name) for name in (EXAMPLES, NONE_EXAMPLES) if (folder / name).exists()
        }
        manifest = replace(
            plain.manifest, examples=to_stored(classes) or None, files=plain.manifest.files | written
        )
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)
