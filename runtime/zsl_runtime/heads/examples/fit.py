"""How well the labels that have examples fit an image."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.blank import LOGITS_A_COSINE
from zsl_runtime.heads.examples.class_means import Likeness
from zsl_runtime.heads.examples.name_margins import NameMargins

_COSINE_WEIGHT = 10  # in an image's closeness to a class, of its contrast and its cosine against its name's 1
_LEAST_DEVIATION = 1.0
# The bar is this many deviations below the examples' mean, and lower when few examples show them.
_DEVIATIONS, _DEVIATIONS_IN_DOUBT = 1.85, 5.0
# Nothing shows how a class varies around a lone example, or around near copies, as one camera gives them.
_LONE_COSINE, NEAR_COPIES = 0.7, 0.95


def lone_example_log_odds(cosines: Reals) -> Reals:
    return LOGITS_A_COSINE * (cosines - _LONE_COSINE)


def _bar_below(members: Reals, least_deviation: float = 0) -> float:
    deviation = max(members.std(ddof=1), least_deviation)
    return float(members.mean() - deviation * (_DEVIATIONS + _DEVIATIONS_IN_DOUBT / len(members)))


class ExampleFit:
    """A class's name margin counts only where the name describes its examples."""

    def __init__(
        self,
        held_out: Likeness,
        margins: Reals,
        targets: NDArray[np.int64],
        names: NameMargins,
        is_one_place: bool,
    ) -> None:
        counts = np.bincount(targets)
        is_member = targets[:, None] == np.arange(len(counts))
        self._is_described = is_described = names.is_described
        self._is_lone, self._name_weight = counts == 1, names.quality
        self._usual_margin = margins[is_member & is_described].mean() if is_described.any() else 0
        self._are_copies = is_one_place & (
            np.bincount(targets, held_out.cosine[is_member]) / counts >= NEAR_COPIES
        )
        self._bar, self._least_cosine = np.inf, _LONE_COSINE
        if (held := is_member & ~self._is_lone).any():
            self._bar = _bar_below(self._closeness(held_out, margins)[held], _LEAST_DEVIATION)
            # One odd example can pull the bar so low that unrelated pictures clear it. Their cosines do not.
            self._least_cosine = min(_bar_below(held_out.cosine[held]), _LONE_COSINE)

    def log_odds(self, likeness: Likeness, margins: Reals) -> Reals:
        """(images, classes)."""
        by_cosine = lone_example_log_odds(likeness.cosine)
        learnt = self._closeness(likeness, margins) - self._bar
        learnt = np.minimum(learnt, LOGITS_A_COSINE * (likeness.cosine - self._least_cosine))
        learnt = np.where(self._are_copies, np.maximum(learnt, by_cosine), learnt)
        return np.where(self._is_lone, np.where(self._is_described, margins, by_cosine), learnt)

    def _closeness(self, likeness: Likeness, margins: Reals) -> Reals:
        by_name = self._name_weight * np.where(self._is_described, margins - self._usual_margin, 0)
        closeness: Reals = by_name + _COSINE_WEIGHT * (likeness.contrast + likeness.cosine)
        return closeness
