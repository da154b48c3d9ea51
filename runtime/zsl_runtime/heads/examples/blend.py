"""Names and examples to logits: first among the labels that have examples, then against the rest."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.examples.ranking import Ranking, Signs
from zsl_runtime.heads.examples.seen_unseen import SeenUnseenOdds
from zsl_runtime.heads.examples.space import HeldOut, evidence_of, trust_in

# Where a member's contrast ends and a stranger's begins, as quantiles of each; and with neither to go by.
_MEMBER_QUANTILE, _STRANGER_QUANTILE, _USUAL_BOUNDARY = 0.15, 0.7, 0.68
_LONE_CLASS_DEVIATIONS, _LEAST_DEVIATION = 1.8, 0.05


class Blend:
    def __init__(
        self,
        held_out: HeldOut,
        votes: Reals,
        targets: NDArray[np.int64],
        names: Reals,
        is_described: NDArray[np.bool_],
        goodness: float,
    ) -> None:
        """`votes` are held out too. `names` has each label's name margin for each example."""
        counts = np.bincount(targets)
        is_own = targets[:, None] == np.arange(len(counts))
        self._trust = trust_in(counts, held_out.noisy_count)
        trust_without = trust_in(counts - is_own, held_out.noisy_count)
        self._boundary = _boundary(held_out, is_own, self._trust, trust_without)
        self._bias, bias = _name_bias(names, targets)
        members = Signs(
            names, bias, evidence_of(held_out.member.contrast, trust_without, self._boundary), votes
        )
        self._ranking, self._seen_odds = Ranking(members, targets, goodness), None
        # Examples show the bias of other labels' names too, but it matters only if names are poor.
        self._bias_weight = self._ranking.bias_weight * (1 - goodness)
        if names.shape[1] > len(counts):
            evidence = evidence_of(held_out.stranger.contrast, self._trust, self._boundary)
            self._seen_odds = SeenUnseenOdds(names, targets, is_described, self._trust, goodness)
            self._seen_odds.learn(
                members, members._replace(evidence=evidence), self._ranking.logits(members), targets
            )
        self.held_out_logits = self._logits(members, np.zeros(len(names)))

    def logits(self, names: Reals, contrast: Reals, votes: Reals, fit_odds: Reals) -> Reals:
        """`fit_odds` is how well any label with examples fits each image."""
        evidence = evidence_of(contrast, self._trust, self._boundary)
        return self._logits(Signs(names, np.broadcast_to(self._bias, names.shape), evidence, votes), fit_odds)

    def _logits(self, signs: Signs, fit_odds: Reals) -> Reals:
        ranks = self._ranking.logits(signs)
        if self._seen_odds is None:
            return ranks
        odds = self._seen_odds.log_odds(signs, ranks, fit_odds)
        rest = (signs.names - self._bias_weight * signs.bias)[:, ranks.shape[1] :]
        ranks, rest = (side - side.max(axis=1, keepdims=True) for side in (ranks, rest))
        return np.hstack([ranks + odds[:, None], rest])


def _name_bias(names: Reals, targets: NDArray[np.int64]) -> tuple[Reals, Reals]:
    """How well each name matches the examples of other labels; and for each example, without it.

    A name that matches everything says little by matching an image.
    """
    if not targets.max():  # one class cannot show the bias of its own name
        return np.zeros(names.shape[1]), np.zeros_like(names)
    is_other = targets[:, None] != np.arange(names.shape[1])
    shares = (is_other / np.bincount(targets)[targets, None]).astype(np.float32)
    level = (names * shares).sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
    parts = (names - level) * shares
    total, weight = parts.sum(axis=0), shares.sum(axis=0) + 1  # drawn towards none, as if by one more class
    return total / weight, (total - parts) / (weight - shares)


def _boundary(held_out: HeldOut, is_own: NDArray[np.bool_], trust: Reals, trust_without: Reals) -> float:
    estimates = []
    if (tested := is_own & (trust_without > 0)).any():
        members = held_out.member.contrast[tested] / trust_without[tested]
        # With no strangers to be seen, it must keep nearly all members, and names guard the other labels.
        lowest = members.mean() - _LONE_CLASS_DEVIATIONS * max(members.std(), _LEAST_DEVIATION)
        estimates.append(np.quantile(members, _MEMBER_QUANTILE) if len(trust) > 1 else lowest)
    if len(trust) > 1:
        # Among few classes, a true stranger lies between one that helped to set the centre and not.
        contrast = (held_out.member.contrast + held_out.stranger.contrast) / 2
        rivals = np.where(is_own, -np.inf, contrast / trust).max(axis=1)
        estimates.append(np.quantile(rivals, _STRANGER_QUANTILE))
    return float(np.mean(estimates or [_USUAL_BOUNDARY / trust[0]]))
