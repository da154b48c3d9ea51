"""Bakes examples into a bundle of any kind, beside those that it has."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE, EXAMPLES, NONE_EXAMPLES
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.encoders.label_vectors import example_labels, to_stored
from zsl_runtime.heads.examples.baked import gather_examples, write_examples
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import with_missing


def export_with_examples(
    target: Path,
    export: Callable[[Path], Bundle],
    embed: Callable[[Bundle], Features],
    source: Bundle | None = None,
) -> Bundle:
    """`export` writes the bundle without them. Nothing is put in place until both have succeeded.

    `source` is the bundle that `export` starts from, if any.
    """
    if source:
        image_recipe(source)  # refuses one that cannot read photos
    with staged_folder(target, BUNDLE, source) as folder:
        plain = export(folder)
        if source and _hides_banners(source):  # it must go on, or its old labels would get other answers
            plain = replace(plain, manifest=replace(plain.manifest, hides_banners=True))
        given = embed(plain)
        classes = [label for label in given.classes if not label.is_none]
        if classes:  # points out doubtful examples while their paths are still known
            load_head(plain, LabelRequest(examples=given))
        # A given picture corrects its baked copy, which may leave a class, or a whole file, with none.
        examples, none = gather_examples(plain, given, with_missing(example_labels(plain), classes))
        files = dict(plain.manifest.files)
        for name in files.keys() & {EXAMPLES, NONE_EXAMPLES}:
            del files[name]
            (folder / name).unlink()
        write_examples(folder, examples, none)
        files |= {
            name: record_of(folder / name) for name in (EXAMPLES, NONE_EXAMPLES) if (folder / name).exists()
        }
        stored = to_stored(examples.classes) if examples else None
        manifest = replace(plain.manifest, examples=stored, files=files)
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)


def _hides_banners(bundle: Bundle) -> bool:
    has_names = bundle.manifest.labels and bundle.manifest.names
    return bool(has_names) and load_head(bundle, LabelRequest()).ignores_banners
