"""What every kind of head is, once its labels are loaded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, sigmoid
from zsl_runtime.labels.label import Label

_MOST_IMAGES_AT_ONCE, _MOST_LOGITS_AT_ONCE = 256, 1 << 21


class Scores(NamedTuple):
    """A row for each image, and a column for each label."""

    logits: Reals  # which label is best
    fit_log_odds: Reals  # whether each label fits at all
    novelty_log_odds: Reals | None = None  # from a gate: that each image is of no seen class

    @property
    def fit(self) -> Reals:
        """Of each image's best-fitting label, from 0 to 1."""
        return sigmoid(self.fit_log_odds.max(axis=1))


@dataclass(frozen=True)
class Head:
    labels: Sequence[Label]
    is_seen: NDArray[np.bool_]
    score: Callable[[Floats], Scores]  # takes (images, dimensions). No image's row depends on another's

    def in_batches(self, vectors: Floats) -> Iterator[Scores]:
        """For any number of images, in bounded memory."""
        size = min(_MOST_IMAGES_AT_ONCE, 1 + _MOST_LOGITS_AT_ONCE // len(self.labels))
        return (self.score(vectors[start : start + size]) for start in range(0, len(vectors), size))
