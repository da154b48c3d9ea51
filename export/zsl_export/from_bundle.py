"""Exports a bundle from another, which needs no network and no PyTorch."""

import shutil
from dataclasses import replace
from pathlib import Path

from zsl_export.exporter import bake_labels
from zsl_export.options import ExportChanges
from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.bundle.manifest import BUNDLE
from zsl_runtime.core.errors import BundleError
from zsl_runtime.encoders.label_vectors import choose_labels, default_prompts
from zsl_runtime.encoders.text import text_files
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import check_encodable, refuse_same_class


def export_bundle(source: Bundle, target: Path, changes: ExportChanges) -> Bundle:
    """A copy of `source`, with the labels and thresholds of `changes`. Its encoder stays as it is."""
    manifest, labels = source.manifest, changes.labels
    copied = set(manifest.files)
    if labels:
        if not manifest.text:
            raise BundleError(
                f"{source.folder} has no text encoder, so it cannot read labels. Leave out `classes` and "
                "`labels`: each folder of `examples` becomes a label, beside those that it has."
            )
        check_encodable(labels)
        refuse_same_class(labels)
        copied -= {*text_files(manifest.text)}
    with staged_folder(target, BUNDLE, source) as folder:
        for path in map(source.verified, copied):
            shutil.copyfile(path, folder / path.name)
        if labels:
            staged = Bundle(folder, replace(manifest, prompts=list(default_prompts(source, labels))))
            manifest = bake_labels(staged, choose_labels(source, labels), source)
            manifest = replace(manifest, files=records_of(folder, known=manifest.files))
            load_head(Bundle(folder, manifest), LabelRequest())  # every label must have its description
        if changes.threshold is not None:
            manifest = replace(manifest, threshold=changes.threshold)
        if changes.min_confidence is not None:
            manifest = replace(manifest, min_confidence=changes.min_confidence)
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)
