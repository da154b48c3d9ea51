"""Weighs names against examples, by what predicts each example best when it is left out."""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.arrays import Reals
from zsl_runtime.examples.regression import Prior, most_probable_weights
from zsl_runtime.examples.space import HeldOut, evidence_of, trust_in

# Where a member's contrast ends and a stranger's begins, as quantiles of each; and with neither to go by.
_MEMBER_QUANTILE, _STRANGER_QUANTILE, _USUAL_BOUNDARY = 0.15, 0.7, 0.68
_LONE_CLASS_DEVIATIONS, _LEAST_DEVIATION = 1.8, 0.05
# Names are poor or good by their lead: how far an example's own name beats the average one.
_POOR_LEAD, _GOOD_LEAD = 2.3, 3.8
# Among labels with examples, the weights of name, name bias, evidence and votes: with poor names, and good.
_RANKING = np.array([[0.6, 0.4, 20.0, 0.0], [1.0, 0.1, 2.5, 0.0]])
# Votes take over much of the evidence if every class has a few examples. They favour a class that has many
# more, so they fade out as the smallest count falls to a quarter of the largest.
_WITH_VOTES = np.array([[-0.1, 0.0, -15.0, 10.0], [0.0, 0.0, 0.0, 1.5]])
_FEWEST_FOR_VOTES, _EVEN_COUNTS = 3, (0.25, 0.75)
_RANKING_SPREAD, _RANKING_LEAST = np.array([0.3, 0.2, 5.0, 3.0]), np.array([0.0, 0.0, 2.0, 0.0])
# Between those and the rest, the weights of the names' lead, evidence, the rival's bias and a constant.
_SIDES = np.array([[0.7, 6.0, 0.3, 0.0], [1.0, 1.5, 0.0, 0.0]])
_SIDES_SPREAD, _SIDES_LEAST = np.array([0.15, 2.0, 0.1, 0.2]), np.array([0.1, 0.0, 0.0, -np.inf])
_MISFIT_WEIGHT, _GOOD_MARGIN = 1.0, 1.0  # a label without examples loses so much for each logit below that
_MOST_FOR_NUMBERS = 0.8  # in logits, for the labels with examples where they are the majority
NAME_NOISE = 1.0  # by about so much, a name's margin differs between two images of a class
_NAMELESS_WEIGHT = 8.0  # the least weight of evidence for a label that has nothing else


class Blend:
    """Ranks the labels that have examples, and then sets the best of them against the labels that have none.

    The second step starts from what names alone would say, so that no label is starved. Along an axis of
    labels, those with examples come first.
    """

    def __init__(
        self,
        held_out: HeldOut,
        votes: Reals,
        targets: NDArray[np.int64],
        names: Reals,
        is_described: NDArray[np.bool_],
        lead: float,
    ) -> None:
        """`names` has each label's name margin for each example, and `votes` are held out too."""
        counts, self._is_described = np.bincount(targets), is_described
        self._usual_names = np.stack([names[targets == own].mean(axis=0) for own in range(len(counts))])
        is_own, has_peers = targets[:, None] == np.arange(len(counts)), counts[targets] > 1
        self._trust, trust_without = (
            trust_in(own, held_out.noisy_count) for own in (counts, counts - is_own)
        )
        self._boundary = _boundary(held_out, is_own, self._trust, trust_without)
        self._bias, bias = _name_bias(names, targets)
        as_member = evidence_of(held_out.member.contrast, trust_without, self._boundary)
        goodness = np.interp(lead, (_POOR_LEAD, _GOOD_LEAD), (0, 1))
        mix = np.array([1 - goodness, goodness])

        terms = np.stack([names[:, : len(counts)], -bias[:, : len(counts)], as_member, votes], axis=-1)
        terms[~has_peers, :, 2:] = (
            0  # a lone example cannot test its class's examples, but it tests the names
        )
        voting = np.interp(counts.min() / counts.max(), _EVEN_COUNTS, (0, 1)) * (
            counts.min() >= _FEWEST_FOR_VOTES
        )
        terms[..., 3] *= bool(voting)
        spread = _RANKING_SPREAD * [1, 1, 1, voting or 1]
        prior = Prior(mix @ (_RANKING + voting * _WITH_VOTES), spread, _RANKING_LEAST)
        self._ranking, self._sides = most_probable_weights(terms, targets, prior), mix @ _SIDES
        self._rest_bias = self._ranking[1] * (1 - goodness)  # examples show it only for poor names
        ranks = self._ranks(names, bias, as_member, votes)
        if names.shape[1] > len(counts) > 1 and has_peers.any():
            # Each example plays an image of its own class, and then one of a class without examples.
            as_stranger = evidence_of(held_out.stranger.contrast, self._trust, self._boundary)
            plays = [
                self._side_terms(names, bias, ranks, as_member, np.zeros_like(is_own)),
                self._side_terms(names, bias, ranks, as_stranger, is_own),
            ]
            both = np.concatenate([play[has_peers] for play in plays])
            self._sides = most_probable_weights(
                np.stack([both, np.zeros_like(both)], axis=1),
                np.repeat([0, 1], has_peers.sum()),
                Prior(self._sides, _SIDES_SPREAD, _SIDES_LEAST),
            )
        self.held_out_logits = self._logits(names, bias, ranks, as_member, np.zeros(len(names)))

    def logits(self, names: Reals, contrast: Reals, votes: Reals, fit_odds: Reals) -> Reals:
        """For (images, labels) and (images, classes). `fit_odds` is how well any class fits each image."""
        evidence = evidence_of(contrast, self._trust, self._boundary)
        return self._logits(
            names, self._bias, self._ranks(names, self._bias, evidence, votes), evidence, fit_odds
        )

    def _ranks(self, names: Reals, bias: Reals, evidence: Reals, votes: Reals) -> Reals:
        name_weight, bias_weight, evidence_weight, vote_weight = self._ranking
        named = (name_weight * names - bias_weight * bias)[:, : evidence.shape[1]]
        ranks: Reals = named + evidence_weight * evidence + vote_weight * votes
        return ranks

    def _side_terms(
        self, names: Reals, bias: Reals, ranks: Reals, evidence: Reals, is_bare: NDArray[np.bool_]
    ) -> Reals:
        """Classes that are `is_bare` count as having no examples."""
        rows, has_examples = np.arange(len(names)), np.zeros(names.shape, bool)
        has_examples[:, : evidence.shape[1]] = ~is_bare
        best = np.where(is_bare, -np.inf, ranks).argmax(axis=1)
        ours, rival = (
            np.where(side, names, -np.inf).argmax(axis=1) for side in (has_examples, ~has_examples)
        )
        lead, rival_bias = (
            names[rows, ours] - names[rows, rival],
            np.broadcast_to(bias, names.shape)[rows, rival],
        )
        # With no name of its own, a class is behind by as much as the rival fits better than on its examples.
        stand_in = np.maximum(self._usual_names[best, rival], 0) + NAME_NOISE
        lead = np.where(
            self._is_described[best],
            lead,
            np.minimum(stand_in - names[rows, rival], np.maximum(lead, NAME_NOISE)),
        )
        return np.stack([lead, evidence[rows, best], rival_bias, np.ones(len(rows))], axis=-1)

    def _logits(self, names: Reals, bias: Reals, ranks: Reals, evidence: Reals, fit_odds: Reals) -> Reals:
        if names.shape == ranks.shape:
            return ranks
        terms = self._side_terms(names, bias, ranks, evidence, np.zeros(ranks.shape, bool))
        extra = max(_NAMELESS_WEIGHT - self._sides[1], 0) * ~self._is_described[ranks.argmax(axis=1)]
        odds = terms @ self._sides + extra * terms[:, 1]
        # Doubt about the examples is no reason to pick a name that does not fit either.
        rival = names[:, ranks.shape[1] :].max(axis=1)
        odds += _MISFIT_WEIGHT * np.maximum(_GOOD_MARGIN - rival, 0)
        # The weights were fitted as if both sides had as many labels.
        majority = np.log(ranks.shape[1] / (names.shape[1] - ranks.shape[1]))
        odds += np.clip(majority, 0, _MOST_FOR_NUMBERS) * np.mean(self._trust**2)
        # Where only one side fits at all, it wins: a row must not owe its status to a label that lost.
        odds = np.where((fit_odds < 0) & (rival >= 0), np.minimum(odds, fit_odds), odds)
        odds = np.where((rival < 0) & (fit_odds >= 0), np.maximum(odds, -rival), odds)
        rest = (names - self._rest_bias * bias)[:, ranks.shape[1] :]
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
