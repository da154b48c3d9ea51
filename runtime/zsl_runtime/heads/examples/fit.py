"""How well the labels that have examples fit an image."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.examples.class_means import Likeness
from zsl_runtime.heads.examples.name_margins import NameMargins

# An image's closeness to a class is the sum of these many times its contrast, cosine and name's margin.
_CONTRAST_WEIGHT, _COSINE_WEIGHT = 10, 20
_NAME_WEIGHTS = (0.4, 1.0)  # for poor names, and for good ones
_LEAST_DEVIATION = 1.0  # so that near copies as examples do not make everything else unknown
# The bar is this many deviations below the examples' mean, and lower when few examples show them.
_DEVIATIONS, _DEVIATIONS_IN_DOUBT = 1.85, 5.0
_LOGITS_A_DEVIATION = 1.5
# Nothing shows how a class varies around a lone example. Without a name, its bar is this cosine.
_LONE_COSINE, _LOGITS_A_COSINE = 0.7, 40


def lone_example_log_odds(cosines: Reals) -> Reals:
    return _LOGITS_A_COSINE * (cosines - _LONE_COSINE)


class ExampleFit:
    """A class's name margin counts only where the name describes its examples."""

    def __init__(
        self, held_out: Likeness, margins: Reals, targets: NDArray[np.int64], names: NameMargins
    ) -> None:
        counts = np.bincount(targets)
        is_member = targets[:, None] == np.arange(len(counts))
        self._is_described = is_described = names.is_described
        self._is_lone, self._name_weight = counts == 1, names.between(_NAME_WEIGHTS)
        self._usual_margin = margins[is_member & is_described].mean() if is_described.any() else 0
        self._bar, self._deviation = 0.0, _LEAST_DEVIATION
        if len(members := self._closeness(held_out, margins)[is_member & ~self._is_lone]):
            self._deviation = max(members.std(ddof=1), _LEAST_DEVIATION)
            self._bar = members.mean() - self._deviation * (_DEVIATIONS + _DEVIATIONS_IN_DOUBT / len(members))

    def log_odds(self, likeness: Likeness, margins: Reals) -> Reals:
        """(images, classes)."""
        lone = np.where(self._is_described, margins, lone_example_log_odds(likeness.cosine))
        deviations = (self._closeness(likeness, margins) - self._bar) / self._deviation
        return np.where(self._is_lone, lone, _LOGITS_A_DEVIATION * deviations)

    def _closeness(self, likeness: Likeness, margins: Reals) -> Reals:
        by_name = self._name_weight * np.where(self._is_described, margins - self._usual_margin, 0)
        closeness: Reals = by_name + _CONTRAST_WEIGHT * likeness.contrast + _COSINE_WEIGHT * likeness.cosine
        return closeness
