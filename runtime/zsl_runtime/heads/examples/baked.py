"""A run's examples: those baked into its bundle, and those given with it."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import EXAMPLES, NONE_EXAMPLES
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import example_labels
from zsl_runtime.labels.label import NONE_LABEL, Label


def write_examples(folder: Path, examples: Features | None, none: Floats | None) -> None:
    """Vectors alone: neither the photos nor their paths go into a bundle."""
    if examples:
        (folder / EXAMPLES).write_bytes(save({"vectors": examples.vectors, "targets": examples.targets}))
    if none is not None:
        (folder / NONE_EXAMPLES).write_bytes(save({"vectors": none}))


def gather_examples(
    bundle: Bundle, given: Features | None, labels: Sequence[Label], as_tags: bool = False
) -> tuple[Features | None, Floats | None]:
    """Those of `labels`, in that order, and those of none. Copies count once, and baked paths are empty.

    With `as_tags`, a picture may be an example of several labels.
    """
    parts = [given] if given else []
    if bundle.manifest.examples:
        stored = bundle.arrays(EXAMPLES)
        parts.append(Features(example_labels(bundle), stored["vectors"], stored["targets"]))
    if NONE_EXAMPLES in bundle.manifest.files:
        vectors = bundle.arrays(NONE_EXAMPLES)["vectors"]
        parts.append(Features([Label(NONE_LABEL)], vectors, np.zeros(len(vectors), np.int64)))
    found: dict[str, dict[bytes, str]] = {}
    first: dict[bytes, tuple[Label, str]] = {}
    for part in parts:
        for vector, target, path in zip(part.vectors, part.targets, part.paths or repeat(""), strict=False):
            label, content = part.classes[target], vector.tobytes()
            earlier, earlier_path = first.setdefault(content, (label, path))
            is_further_tag = as_tags and path and not (earlier.is_none or label.is_none)
            if earlier.key == label.key or is_further_tag:
                found.setdefault(label.key, {}).setdefault(content, path)
            elif path:  # else a given example corrects a baked one
                raise DataError(
                    f'{earlier_path} and {path} are the same picture, as examples of "{earlier.name}" and of '
                    f'"{label.name}". Remove one.'
                )

    def examples_of(classes: list[Label]) -> Features | None:
        if not (classes := [label for label in classes if label.key in found]):
            return None
        groups = [found[label.key] for label in classes]
        return Features(
            classes,
            np.stack([np.frombuffer(vector, np.float32) for group in groups for vector in group]),
            np.repeat(np.arange(len(classes)), list(map(len, groups))),
            [path for group in groups for path in group.values()],
        )

    none = examples_of([Label(NONE_LABEL)])
    return examples_of(list(labels)), none.vectors if none else None
