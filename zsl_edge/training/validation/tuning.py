"""Chooses a method's settings and calibration from the seen classes alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import product

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from zsl_edge.evaluation.metrics import Curve, Metrics, Outcomes, auroc
from zsl_edge.training.core.task import Task
from zsl_edge.training.gates import Gate, fit_gate
from zsl_edge.training.methods import Model, Settings
from zsl_edge.training.validation.folds import Fold, make_small_folds
from zsl_runtime.bundle.manifest import HEAD
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.progress import stage
from zsl_runtime.heads.gate import log_odds
from zsl_runtime.heads.routing import Routing, route

# Without validation, a class's usual lead over the others is worth this many logits.
_DEFAULT_LEAD_LOGITS = 8.0
_GATE_WEIGHTS, _DEFAULT_GATE_WEIGHT = (0.25, 0.5, 1.0, 2.0, 4.0), 0.5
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


@dataclass(frozen=True)
class Calibration:
    """A logit is `scale` x the model's score. Unseen labels gain `seen_penalty`, and a gate's log-odds."""

    scale: float
    seen_penalty: float
    gate: GateCalibration | None = None
    routing: Routing = Routing.JOINT
    gate_weight: float = 0


@dataclass(frozen=True)
class Validation:
    settings: Settings
    calibration: Calibration
    folds: int
    trained: Metrics
    names_only: Metrics | None


def validate(
    method: type[Model],
    gate: type[Gate] | None,
    routing: Routing,
    folds: Sequence[Fold],
    names: Floats | None,
) -> Validation:
    """The settings with the largest area under the seen-unseen curve, then the calibration."""
    shape = folds[0].task().shape
    grid = method.grid(shape)
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    with stage("Validating", 2 * len(folds)) as advance:
        areas = []
        for fold in folds:
            areas.append([_area(fold, fold.scores(fit)) for fit in method.fit_each(fold.task(), candidates)])
            advance()
        settings = _best_settings(candidates, np.array(areas), method.defaults(shape))
        scores, novelty = [], []
        for fold in folds:
            model = method.fit(task := fold.task(), settings)
            scores.append(fold.scores(model))
            if gate:
                novelty.append(fit_gate(gate, task, model).scores(fold.features, model))
            advance()
    held_out = _HeldOut(folds, scores)
    if gate:
        calibration, logits = held_out.with_gate(calibrate_gate(folds, novelty), novelty, routing)
    else:
        calibration, logits = held_out.plain()
    trained = _mean_metrics(folds, logits)
    names_only = None if names is None else _mean_metrics(folds, [fold.name_scores(names) for fold in folds])
    return Validation(settings, calibration, len(folds), trained, names_only)


def default_calibration(model: Model, gate: type[Gate] | None, routing: Routing, task: Task) -> Calibration:
    """For too few classes to validate. What has no default is still found on held-out images and classes."""
    method, scale = type(model), _default_scale(model, task)
    if gate and routing is Routing.JOINT and model.seen_scorer != model.unseen_scorer:
        routing = Routing.WEIGHTED  # only full validation could say how two kinds of scorer compare
    has_penalty = routing is Routing.JOINT
    finds_penalty = has_penalty and not method.has_default_penalty and torch.bincount(task.targets).min() > 1
    folds, scores, novelty = make_small_folds(task) if gate or finds_penalty else [], [], []
    with stage("Calibrating", len(folds)) as advance:
        for fold in folds:
            subset, refits = fold.task(), finds_penalty or task.gate_reads == HEAD
            refitted = method.fit(subset, model.settings) if refits else method(subset.shape, model.settings)
            if finds_penalty:
                scores.append(fold.scores(refitted) * _default_scale(refitted, subset))
            if gate:
                novelty.append(fit_gate(gate, subset, refitted).scores(fold.features, refitted))
            advance()
    calibrated = calibrate_gate(folds, novelty) if gate else None
    if not has_penalty:
        return Calibration(scale, 0, calibrated, routing, 1)
    penalty = _best_penalty(folds, scores) if scores else scale * model.default_penalty(task)
    return Calibration(scale, penalty, calibrated, routing, _DEFAULT_GATE_WEIGHT if gate else 0)


def _default_scale(model: Model, task: Task) -> float:
    return _DEFAULT_LEAD_LOGITS / max(model.usual_lead(task), 1e-6)


@dataclass(frozen=True)
class _HeldOut:
    """A model's scores on each fold. `plain` and `with_gate` give a calibration, and its logits."""

    folds: Sequence[Fold]
    scores: Sequence[Reals]

    def plain(self) -> tuple[Calibration, list[Reals]]:
        penalty = _best_penalty(self.folds, self.scores)
        logits = self._routed(Routing.JOINT, 1, [penalty] * len(self.folds))
        scale = self._best_scale(lambda scale: [scale * of_fold for of_fold in logits])
        return Calibration(scale, scale * penalty), logits

    def with_gate(
        self, gate: GateCalibration, novelty: Sequence[Reals], routing: Routing
    ) -> tuple[Calibration, list[Reals]]:
        odds = [gate.log_odds(scores)[:, None] for scores in novelty]
        scale = self._best_scale(lambda scale: self._routed(Routing.WEIGHTED, scale, odds))
        if routing is not Routing.JOINT:
            return Calibration(scale, 0, gate, routing, 1), self._routed(routing, scale, odds)
        tried = {weight: self._routed(routing, scale, [weight * x for x in odds]) for weight in _GATE_WEIGHTS}
        weight = max(tried, key=lambda weight: sum(map(_area, self.folds, tried[weight])))
        rest, logits = _HeldOut(self.folds, tried[weight]).plain()
        return Calibration(rest.scale * scale, rest.seen_penalty, gate, routing, rest.scale * weight), logits

    def _routed(self, routing: Routing, scale: float, shifts: Sequence[Reals | float]) -> list[Reals]:
        routed = []
        for fold, scores, shift in zip(self.folds, self.scores, shifts, strict=True):
            seen, unseen = scale * scores[:, fold.is_seen], scale * scores[:, ~fold.is_seen]
            routed.append(np.hstack(route(routing, seen, unseen, shift)))
        return routed

    def _best_scale(self, logits_at: Callable[[float], Sequence[Reals]]) -> float:
        """The temperature with the least log loss. Without smoothing, flawless folds would give infinity."""
        truth = torch.from_numpy(np.concatenate([fold.truth for fold in self.folds]))

        def loss(scale: float) -> float:
            logits = torch.from_numpy(np.concatenate(logits_at(scale)))
            return float(cross_entropy(logits, truth, label_smoothing=1 / (len(truth) + 2)))

        pairs = zip(self.folds, self.scores, strict=True)
        spread = float(np.mean([scores[:, fold.is_seen].std(axis=1).mean() for fold, scores in pairs]))
        return float(min((np.geomspace(0.1, 100, 70) / max(spread, 1e-9)).tolist(), key=loss))


def _best_settings(tried: Sequence[Settings], areas: Reals, defaults: Settings) -> Settings:
    """Of those within a standard error of the best, the one most like the defaults. Few classes mislead."""
    shortfalls = areas[:, [areas.mean(axis=0).argmax()]] - areas  # (folds, settings)
    is_close = shortfalls.mean(axis=0) <= shortfalls.std(axis=0, ddof=1) / np.sqrt(len(areas)) + 1e-6
    best = [tried[int(at)] for at in np.argsort(shortfalls.mean(axis=0), kind="stable") if is_close[at]]
    return max(best, key=lambda settings: sum(settings[key] == value for key, value in defaults.items()))


def _curve(outcomes: Outcomes) -> Curve:
    curve = outcomes.curve()
    assert curve, "every fold tests both kinds of class"
    return curve


def _area(fold: Fold, scores: Reals) -> float:
    return _curve(fold.outcomes(scores)).area


def _best_penalty(folds: Sequence[Fold], scores: Sequence[Reals]) -> float:
    """The middle of the range in which H is within a point of its best, which is steadier than the peak."""
    outcomes = list(map(Fold.outcomes, folds, scores))
    leads = np.concatenate([of_fold.lead for of_fold in outcomes])
    penalties = np.linspace(np.quantile(leads, 0.01), np.quantile(leads, 0.99), 1000)
    harmonic = np.mean([curve.harmonic_at(penalties) for curve in map(_curve, outcomes)], axis=0)
    return float(np.median(penalties[harmonic >= harmonic.max() - 1]))


def _mean_metrics(folds: Sequence[Fold], logits: Sequence[Reals]) -> Metrics:
    results = [astuple(outcomes.metrics()) for outcomes in map(Fold.outcomes, folds, logits)]
    return Metrics(*np.mean(results, axis=0).tolist())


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
