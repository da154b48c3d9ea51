"""How well the labels that have examples fit an image. docs/examples.md has the method and figures."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.examples.space import HeldOut, Likeness

# Three signs are summed: contrast, plain cosine and name. These are their usual weights, and the least
# spread of each, so that near copies as examples do not make everything else unknown.
_USUAL_WEIGHTS = np.array([0.4, 0.2, 0.4])
_LEAST_SPREAD = np.array([0.05, 0.015, 1.0])
_RIDGE = 0.3
# A class's own level counts half at most, and a quarter with this many examples.
_PRIOR_EXAMPLES = 3
# The bar is this many deviations below the members' mean, and lower when few examples show them.
_DEVIATIONS, _DEVIATIONS_IN_DOUBT = 2.0, 6.0
_LOGITS_A_DEVIATION = 1.5
# A few examples give a wide bar, so a name that describes them must fit too: by this much less for each.
_NAME_SLACK = 0.2
# Nothing shows how a class varies around a lone example. Its bar is a plain cosine a little above that
# between classes, within the range in which photos of one thing lie.
_LONE_LEAD, _LONE_RANGE, _LOGITS_A_COSINE = 0.12, (0.62, 0.75), 40


class ExampleFit:
    def __init__(
        self, held_out: HeldOut, targets: NDArray[np.int64], names: Reals, is_described: NDArray[np.bool_]
    ) -> None:
        """`names` has each class's name margin for each example. It counts where the name `is_described`."""
        counts = np.bincount(targets)
        self._is_described, self._is_lone = is_described, counts == 1
        is_other = targets[:, None] != np.arange(len(counts))
        between = held_out.member.plain[is_other].mean() if len(counts) > 1 else 0
        self._lone_bar = np.clip(between + _LONE_LEAD, *_LONE_RANGE)
        self._counted = np.ones((len(counts), 3))
        self._counted[:, 2] = is_described
        own_names = np.where(is_other, np.inf, names).min(axis=0)
        bars = np.minimum(own_names - 1, 0) - _NAME_SLACK * (counts - 1)
        self._name_bars = np.where(is_described, bars, -np.inf)
        rows = np.flatnonzero(~self._is_lone[targets])
        if not len(rows):
            return
        classes = targets[rows]
        members, counted = _signs(held_out.member, names)[rows, classes], self._counted[classes]
        usual = (members * counted).sum(axis=0) / np.maximum(counted.sum(axis=0), 1)
        totals = np.zeros((len(counts), 3))
        np.add.at(totals, classes, members - usual)
        self._levels = usual + 0.5 * totals / (counts[:, None] + _PRIOR_EXAMPLES)
        # Each example against the level of the others.
        own = 0.5 * (totals[classes] - members + usual) / (counts[classes, None] - 1 + _PRIOR_EXAMPLES)
        offsets = (members - usual - own) * counted
        spreads = np.sqrt((offsets**2).sum(axis=0) / np.maximum(counted.sum(axis=0) - 1, 1))
        self._spreads = np.maximum(spreads, _LEAST_SPREAD)
        offsets /= self._spreads

        weights = _USUAL_WEIGHTS
        if len(counts) > 1:
            strangers = self._standard(held_out.stranger, names)
            nearness = np.where(is_other, strangers.sum(axis=2), -np.inf)
            weights = (
                weights + _telling(offsets, strangers[np.arange(len(targets)), nearness.argmax(1)])
            ) / 2
        self._weights = self._counted * weights
        self._weights /= np.sqrt(np.sum(self._weights @ _correlations(offsets) * self._weights, axis=1))[
            :, None
        ]
        self._bar = -_DEVIATIONS - _DEVIATIONS_IN_DOUBT / len(rows)

    def log_odds(self, likeness: Likeness, names: Reals) -> Reals:
        """(images, classes)."""
        lone = np.where(self._is_described, names, _LOGITS_A_COSINE * (likeness.plain - self._lone_bar))
        if self._is_lone.all():
            return lone
        standard = self._standard(likeness, names)
        # Weights that suit look-alikes must not let in what is plainly something else.
        depths = (
            np.minimum(np.sum(standard * self._weights, axis=-1), standard[..., 1] - self._bar) - self._bar
        )
        odds = np.minimum(_LOGITS_A_DEVIATION * depths, names - self._name_bars)
        return np.where(self._is_lone, lone, odds)

    def _standard(self, likeness: Likeness, names: Reals) -> Reals:
        standard: Reals = (_signs(likeness, names) - self._levels) / self._spreads * self._counted
        return standard


def _signs(likeness: Likeness, names: Reals) -> Reals:
    return np.stack([*likeness, names], axis=-1)


def _correlations(offsets: Reals) -> Reals:
    """Few examples show them badly, so they are drawn towards signs that mostly agree."""
    agreeing = 0.5 + 0.5 * np.eye(3)
    correlations: Reals = (offsets.T @ offsets + 10 * agreeing) / (len(offsets) + 10)
    np.fill_diagonal(correlations, 1)
    return correlations


def _telling(members: Reals, strangers: Reals) -> Reals:
    """Fisher's weights for telling the two apart, none negative, with a sum of 1."""
    spread = (np.cov(members.T) + np.cov(strangers.T)) / 2 + _RIDGE * np.eye(3)
    weights = np.maximum(np.linalg.solve(spread, members.mean(axis=0) - strangers.mean(axis=0)), 0.05)
    shares: Reals = weights / weights.sum()
    return shares
