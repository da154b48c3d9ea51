"""Names and examples as one scorer."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, softmax
from zsl_runtime.heads.examples.blend import Blend
from zsl_runtime.heads.examples.fit import ExampleFit
from zsl_runtime.heads.examples.kernel_ridge import KernelRidge
from zsl_runtime.heads.examples.seen_unseen import NAME_NOISE
from zsl_runtime.heads.examples.space import ExampleSpace, Likeness

# One example that its name does not describe may be mislabelled, so its label stays this far behind.
_LONE_LAG = 2.5
# An example looks mislabelled if, left out, its own label scores below this and another above that.
_OWN_SCORE, _RIVAL_SCORE = 0.03, 0.75
_WRONG_LAG = 5.0  # or, if it is alone, another name fits it by this much more
_POOR_AND_GOOD_LEAD, _USUAL_LEAD, _LONGEST_LEAD = (2.3, 3.8), 3.5, 8.0


class Suspect(NamedTuple):
    example: int
    looks_like: int  # a label


class Fusion:
    """Names come as margins: the log-odds that each fits, or -inf for a label that has no usable name.

    The labels that have examples come first, and are the classes that `targets` counts, in order.
    """

    def __init__(self, vectors: Floats, targets: NDArray[np.int64], names: Reals) -> None:
        self._space, self._targets = ExampleSpace(vectors, targets), targets
        counts, own = self._space.counts, names[np.arange(len(targets)), targets]
        self._classes = len(counts)
        is_described = np.bincount(targets, own > 0) >= counts / 2
        has_name = np.isfinite(names[0, : self._classes])
        self._lags = np.full(names.shape[1], np.inf)
        self._lags[: self._classes] = np.where(is_described, np.inf, _LONE_LAG * (has_name & (counts == 1)))
        self._ceilings = np.zeros(names.shape[1])
        self._ceilings[: self._classes] = np.bincount(targets, _best(names)[:, 0]) / counts + NAME_NOISE
        self._misnamed = _misnamed(names, own, (has_name & (counts == 1))[targets])
        held_out, floored = self._space.held_out(), self._floored(names)
        self._votes = KernelRidge(vectors, targets)
        goodness = float(np.interp(_lead(names, own), _POOR_AND_GOOD_LEAD, (0, 1)))
        self._blend = Blend(held_out, self._votes.held_out, targets, floored, is_described, goodness)
        self._fit = ExampleFit(held_out, targets, floored[:, : self._classes], is_described)

    def score(self, vectors: Floats, names: Reals) -> tuple[Reals, Reals]:
        """Every label's logits, and the log-odds that each label with examples fits."""
        apart = vectors[:, None]  # a product for each image, so that no last digit depends on the batch
        likeness, floored = (
            Likeness(*(part[:, 0] for part in self._space.likeness(apart))),
            self._floored(names),
        )
        odds = self._fit.log_odds(likeness, floored[:, : self._classes])
        votes = self._votes.of(apart)[:, 0]
        return self._blend.logits(floored, likeness.contrast, votes, odds.max(axis=1)), odds

    def suspects(self) -> list[Suspect]:
        """The most doubtful first."""
        scores = softmax(self._blend.held_out_logits)
        own = scores[np.arange(len(scores)), self._targets]
        is_doubtful = (own < _OWN_SCORE) & (scores.max(axis=1) > _RIVAL_SCORE)
        is_doubtful[[suspect.example for suspect in self._misnamed]] = False
        return self._misnamed + [
            Suspect(int(row), int(scores[row].argmax()))
            for row in np.argsort(own, kind="stable")
            if is_doubtful[row]
        ]

    def _floored(self, names: Reals) -> Reals:
        """A name that does not describe its examples counts as the best name, so that examples decide.

        But not if that name fits the image clearly better than any name fitted those examples.
        """
        floored: Reals = np.maximum(names, np.minimum(_best(names), self._ceilings) - self._lags)
        return floored


def _best(names: Reals) -> Reals:
    best: Reals = names.max(axis=-1, keepdims=True, initial=0)
    return best


def _misnamed(names: Reals, own: Reals, is_lone: NDArray[np.bool_]) -> list[Suspect]:
    """With no others to be compared with, a lone example can only be doubted by its name."""
    rows = np.flatnonzero(is_lone & (names.max(axis=1) > np.maximum(own + _WRONG_LAG, 0)))
    return [Suspect(int(row), int(names[row].argmax())) for row in rows]


def _lead(names: Reals, own: Reals) -> float:
    """By how much an example's own name typically beats the others. No name has no lead."""
    usable = names[:, np.isfinite(names[0])]
    if usable.shape[1] < 2:
        return _USUAL_LEAD if np.isfinite(own).all() else 0
    leads = (own - usable.mean(axis=1)) * usable.shape[1] / (usable.shape[1] - 1)
    return float(np.r_[np.clip(leads, 0, _LONGEST_LEAD), _USUAL_LEAD].mean())
