"""The everyday nouns that names are measured against. Row i of a bundle's noun vectors is noun i."""

from collections import defaultdict
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, unit_length

_LABELS_AT_ONCE = 4_096


class Nouns(NamedTuple):
    names: list[str]
    kinds: dict[str, list[int]]  # the rows that each broad word covers

    def rows(self, words: str) -> list[int]:
        """Of the nouns, and all nouns of the kinds, in a list with commas."""
        return [row for word in words.split(", ") for row in self.kinds.get(word) or [self.names.index(word)]]


@cache
def everyday_nouns() -> Nouns:
    names: list[str] = []
    kinds = defaultdict(list)
    for line in resources.files(__package__).joinpath("everyday_nouns.txt").read_text("utf-8").splitlines():
        if line.startswith("#"):
            continue
        line_kinds, _, line_names = line.rpartition(": ")
        for name in line_names.split(", "):
            for kind in filter(None, line_kinds.split(", ")):
                kinds[kind].append(len(names))
            names.append(name)
    return Nouns(names, dict(kinds))


def nearest_rows(labels: Floats, nouns: Floats, phrases: Floats) -> NDArray[np.intp]:
    """For each label's vector, the closest in meaning of the nouns and then the phrases, in any language."""
    centre = nouns.mean(axis=0)  # what all texts have in common
    directions = unit_length(np.vstack([nouns, phrases]) - centre).T
    parts = (labels[start : start + _LABELS_AT_ONCE] for start in range(0, len(labels), _LABELS_AT_ONCE))
    return np.concatenate([((part - centre) @ directions).argmax(axis=1) for part in parts])
