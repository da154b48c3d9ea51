"""Finds the vectors of a run's labels: through the bundle's text encoder, or among its baked labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zsl_runtime.arrays import Floats
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import LabelError
from zsl_runtime.labels import Label, refuse_twins
from zsl_runtime.manifest import LABEL_VECTORS
from zsl_runtime.progress import Progress
from zsl_runtime.text_encoder import TextEncoder
from zsl_runtime.wording import canonical

NO_LABELS = "No labels were given. Name them with --classes FILE or --label NAME."


def load_label_vectors(
    bundle: Bundle, labels: Sequence[Label], prompts: Sequence[str], progress: Progress
) -> tuple[list[Label], Floats]:
    """The labels to use and their vectors. Empty `labels` or `prompts` mean the bundle's own."""
    manifest = bundle.manifest
    if manifest.text:
        if not labels:
            raise LabelError(NO_LABELS)
        return list(labels), TextEncoder(bundle, manifest.text, progress).encode(
            labels, prompts or manifest.prompts
        )

    if prompts and list(prompts) != manifest.prompts:
        raise LabelError(
            f"The labels of {bundle.folder} were baked in with another prompt. Give --prompt to "
            "`zsl-edge export`, or use --bundle pretrained."
        )
    baked = [Label(label.name, label.description) for label in manifest.labels or []]
    vectors = np.load(bundle.verified(LABEL_VECTORS))
    if not labels:
        return baked, vectors
    rows = _find_baked(labels, baked, bundle)
    refuse_twins(labels, rows)
    return [replace(baked[row], name=label.name) for label, row in zip(labels, rows, strict=True)], vectors[
        rows
    ]


def _find_baked(labels: Sequence[Label], baked: Sequence[Label], bundle: Bundle) -> list[int]:
    namesakes = defaultdict(list)
    for row, label in enumerate(baked):
        namesakes[canonical(label.name)].append(row)
    rows = []
    for label in labels:
        matches = namesakes[canonical(label.name)]
        if len(matches) > 1:  # such as C++ and C#, baked with descriptions
            matches = [row for row in matches if baked[row].name == label.name]
        if not matches or (label.description and label.words != baked[matches[0]].words):
            fault = "has another description in" if matches else "is not among the labels baked into"
            raise label.error(f"{fault} {bundle.folder}. Export it again, or use --bundle pretrained.")
        rows.append(matches[0])
    return rows
