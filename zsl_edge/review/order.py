"""Which rows to show first, so that a few corrections teach the most."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats
from zsl_runtime.pipeline.rows import Row

Sketch = NDArray[np.float16]

# A row with more doubt is marked as doubtful.
MOST_DOUBT_OF_SURE = 0.2
# These three only bound memory and time.
_SKETCH_SIZE, _CANDIDATES, _PICKS = 256, 2000, 100


def sketch_of(vector: Floats) -> Sketch:
    """A shorter vector with about the same cosines."""
    return np.bincount(np.arange(len(vector)) % _SKETCH_SIZE, vector).astype(np.float16)


def doubt_of(row: Row) -> float:
    """The chance that the row is wrong."""
    fit = row.fit or 0
    if row.tags:
        return 1 - math.prod(tag.fit for tag in row.tags)
    return fit if row.label is None else 1 - (row.score or 0) * fit


def review_order(doubts: Floats, sketches: Sequence[Sketch], is_example: NDArray[np.bool_]) -> list[int]:
    """First the rows that stand for the most doubtful look-alikes, then the rest by doubt, then examples.

    Doubt alone would ask about twenty frames of one burst, and never about another label.
    """
    ranked = np.lexsort((-doubts, is_example))
    rows, examples = ranked[~is_example[ranked]], ranked[is_example[ranked]]
    if not len(rows):
        return list(ranked.tolist())
    # Priority sampling (Duffield, Lund and Thorup, 2007): the sample's weights stand for the whole run's.
    priorities = doubts[rows] / (1 - np.random.default_rng(0).random(len(rows)))
    cut = np.sort(priorities)[-_CANDIDATES - 1] if len(rows) > _CANDIDATES else 0
    candidates = rows[np.sort(np.argsort(-priorities, kind="stable")[:_CANDIDATES])]
    vectors = np.array([sketches[row] for row in (*candidates, *examples[:_CANDIDATES])], np.float32)
    vectors -= vectors.mean(axis=0)  # what all share, such as a background, tells none apart
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
    cosines = vectors @ vectors[: len(candidates)].T
    covered = cosines[len(candidates) :].max(axis=0, initial=0)
    picks = _facility_location(cosines[: len(candidates)], np.maximum(doubts[candidates], cut), covered)
    return list(dict.fromkeys([*candidates[picks].tolist(), *ranked.tolist()]))


def _facility_location(cosines: Floats, weights: Floats, covered: Floats) -> list[int]:
    """Greedily, the rows that most raise the weighted sum of each row's cosine to its nearest pick."""
    picks, weights = [], weights.astype(cosines.dtype)
    for _ in range(min(_PICKS, len(cosines))):
        picks.append(int((np.maximum(cosines - covered, 0) @ weights).argmax()))
        covered = np.maximum(covered, cosines[picks[-1]])
    return picks
