"""Turns a gate's scores on held-out images and classes into a probability of novelty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsl_edge.evaluation.metrics import auroc
from zsl_edge.training.validation.folds import Fold
from zsl_runtime.core.arrays import Reals
from zsl_runtime.heads.gate import log_odds

# Above the promised 95%, since a label's fit rejects a few images too.
_KEPT = 0.985
# With no novel images to learn from: the share of seen images below the threshold, and how far the usual
# one is from being unknown.
_ROUTED_AS_SEEN, _USUAL_LOG_ODDS = 0.85, 4


@dataclass(frozen=True)
class GateCalibration:
    slope: float
    threshold: float
    unknown_threshold: float
    auroc: float | None

    def log_odds(self, scores: Reals) -> Reals:
        odds: Reals = log_odds(scores, self.slope, self.threshold)
        return odds


def calibrate_gate(folds: Sequence[Fold], scores: Sequence[Reals]) -> GateCalibration:
    pooled = np.concatenate(scores)
    is_novel = np.concatenate([~fold.is_seen[fold.truth] for fold in folds])
    seen, novel = np.sort(pooled[~is_novel]), np.sort(pooled[is_novel])
    usual, doubtful, bound = np.quantile(seen, [0.5, _ROUTED_AS_SEEN, _KEPT]).tolist()
    reach = max(bound - usual, 1e-3)
    lenient = bound + reach * (2 / math.sqrt(len(seen)) + 10 / len(seen))  # wider if it rests on few images
    if not len(novel):
        return GateCalibration(_USUAL_LOG_ODDS / (lenient - usual), doubtful, lenient, None)
    threshold = _balanced_threshold(seen, novel)
    slope = _best_slope(seen - threshold, novel - threshold, reach)
    return GateCalibration(slope, threshold, max(threshold, lenient), auroc(pooled, is_novel))


def _balanced_threshold(seen: Reals, novel: Reals) -> float:
    """The middle of the range in which balanced accuracy is within half a point of its best."""
    pooled = np.sort(np.concatenate([seen, novel]))
    cuts = (pooled[1:] + pooled[:-1]) / 2
    accuracy = (np.searchsorted(seen, cuts) / len(seen) + 1 - np.searchsorted(novel, cuts) / len(novel)) / 2
    return float(np.median(cuts[accuracy >= accuracy.max() - 0.005]))


def _best_slope(seen: Reals, novel: Reals, reach: float) -> float:
    """The least log loss, with both kinds counting alike. Smoothed, so that it stays finite."""

    def loss(slope: float, margins: Reals) -> float:
        odds = log_odds(margins, slope, 0)
        return float(np.mean(np.logaddexp(0, -odds) + odds / (len(margins) + 2)))

    slopes = np.geomspace(0.01, 100, 80) / reach
    return float(min(slopes, key=lambda slope: loss(slope, -seen) + loss(slope, novel)))
