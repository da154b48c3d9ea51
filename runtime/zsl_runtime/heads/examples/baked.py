"""A run's examples: those baked into its bundle, and those given with it."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import EXAMPLES
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import example_labels
from zsl_runtime.labels.label import Label


def write_examples(folder: Path, examples: Features) -> None:
    """Vectors alone: neither the photos nor their paths go into a bundle."""
    save_file({"vectors": examples.vectors, "targets": examples.targets}, folder / EXAMPLES)


def gather_examples(bundle: Bundle, given: Features | None, labels: Sequence[Label]) -> Features | None:
    """Those of `labels`, with copies counted once. Classes are in that order, and baked paths are empty."""
    parts = [given] if given else []
    if bundle.manifest.examples:
        stored = bundle.load(EXAMPLES, load_file)
        parts.append(Features(example_labels(bundle), stored["vectors"], stored["targets"]))
    found: dict[str, dict[bytes, str]] = {label.key: {} for label in labels}
    first: dict[bytes, tuple[Label, str]] = {}
    for part in parts:
        for vector, target, path in zip(part.vectors, part.targets, part.paths or repeat(""), strict=False):
            label, content = part.classes[target], vector.tobytes()
            earlier, earlier_path = first.setdefault(content, (label, path))
            if earlier.key == label.key:
                found.get(label.key, {}).setdefault(content, path)
            elif path:  # else a given example corrects a baked one
                raise DataError(
                    f'{earlier_path} and {path} are the same picture, as examples of "{earlier.name}" and of '
                    f'"{label.name}". Remove one.'
                )
    classes = [label for label in labels if found[label.key]]
    if not classes:
        return None
    groups = [found[label.key] for label in classes]
    return Features(
        classes,
        np.stack([np.frombuffer(vector, np.float32) for group in groups for vector in group]),
        np.repeat(np.arange(len(classes)), list(map(len, groups))),
        [path for group in groups for path in group.values()],
    )
