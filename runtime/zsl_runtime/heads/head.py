"""What every kind of head is, once its labels are loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats
from zsl_runtime.labels.label import Label


class Scores(NamedTuple):
    logits: NDArray[np.float64]  # one for each label
    fit: float
    novel_log_odds: float | None = None


@dataclass(frozen=True)
class Head:
    labels: Sequence[Label]
    is_seen: NDArray[np.bool_]
    judge: Callable[[Floats], Scores]  # takes one image vector
