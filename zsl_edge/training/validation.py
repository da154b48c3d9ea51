"""Chooses a method's settings, seen-class penalty and temperature from the seen classes alone.

Each fold plays some seen classes as unseen, and holds out a fifth of the other classes' images.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor

from zsl_edge.evaluation.metrics import Curve, Metrics, Outcomes, Reals
from zsl_edge.training.model import Model, Settings, Task
from zsl_runtime.arrays import Floats
from zsl_runtime.progress import Progress

FEWEST_CLASSES, FEWEST_IMAGES = 6, 4
_MOST_FOLDS = 4
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT_A_CLASS = 50
# Without validation, a class's usual lead over the others is worth this many logits.
_DEFAULT_LEAD_LOGITS = 8.0


@dataclass(frozen=True)
class Calibration:
    """A logit is `scale` x the model's score, less `seen_penalty` for a seen label."""

    scale: float
    seen_penalty: float


@dataclass(frozen=True)
class Validation:
    settings: Settings
    calibration: Calibration
    folds: int
    trained: Metrics
    names_only: Metrics | None


class Fold:
    def __init__(self, task: Task, played_unseen: Tensor, place: Tensor) -> None:
        """`place` is each image's position in its class, in a shuffled order."""
        sizes = torch.bincount(task.targets)[task.targets]
        quota = (sizes * _HELD_OUT_SHARE).ceil().clamp(max=_MOST_HELD_OUT_A_CLASS)
        held_out, of_unseen = (place < quota) & (sizes > 1), played_unseen[task.targets]
        tested = held_out | (of_unseen & (place < 2 * quota))
        self._whole, self._seen, self._trained = task, ~played_unseen, ~of_unseen & ~held_out
        self._order = torch.argsort(played_unseen.int(), stable=True)  # seen first, as models score them
        self.features = task.features[tested]
        self.truth = torch.argsort(self._order)[task.targets[tested]].cpu().numpy()
        self.is_seen = self._seen[self._order].cpu().numpy()

    def task(self) -> Task:
        return self._whole.part(self._seen, self._trained)

    def scores(self, model: Model) -> Reals:
        descriptions = self._whole.descriptions
        return model.scores(self.features, descriptions[self._seen], descriptions[~self._seen]).cpu().numpy()

    def name_scores(self, names: Floats) -> Reals:
        return (self.features @ torch.from_numpy(names).to(self.features)[self._order].T).cpu().numpy()

    def outcomes(self, scores: Reals) -> Outcomes:
        return Outcomes.of(scores, self.truth, self.is_seen)


def make_folds(task: Task) -> list[Fold]:
    """None at all if there are too few classes with a usable description and enough images."""
    sizes = torch.bincount(task.targets)
    usable = torch.nonzero(task.described & (sizes >= FEWEST_IMAGES)).ravel()
    if len(usable) < FEWEST_CLASSES:
        return []
    random = np.random.default_rng(task.seed)
    targets, place = task.targets.cpu().numpy(), np.zeros(len(task.targets), np.int64)
    for index, size in enumerate(sizes.tolist()):
        place[targets == index] = random.permutation(size)
    groups = np.array_split(random.permutation(usable.cpu().numpy()), min(_MOST_FOLDS, len(usable) // 2))
    masks = [np.isin(np.arange(len(sizes)), group) for group in groups]
    return [
        Fold(task, *(torch.from_numpy(array).to(sizes.device) for array in (mask, place))) for mask in masks
    ]


def validate(
    method: type[Model], folds: Sequence[Fold], names: Floats | None, progress: Progress
) -> Validation:
    """The settings with the largest area under the seen-unseen curve, then the penalty with the best H."""
    with progress.stage("Validating", 2 * len(folds)) as advance:
        areas = []
        for fold in folds:
            tried = [
                (model.settings, _curve(fold.outcomes(fold.scores(model))).area)
                for model in method.candidates(fold.task())
            ]
            areas.append([area for _, area in tried])
            advance()
        settings = _best_settings(
            [own for own, _ in tried], np.array(areas), method.defaults(folds[0].task().shape)
        )
        scores = []
        for fold in folds:
            scores.append(fold.scores(method.fit(fold.task(), settings)))
            advance()
    outcomes = [fold.outcomes(own) for fold, own in zip(folds, scores, strict=True)]
    penalty = _best_penalty(outcomes)
    scale = _best_scale(
        [own - penalty * fold.is_seen for fold, own in zip(folds, scores, strict=True)], folds
    )
    names_only = (
        None if names is None else _mean([fold.outcomes(fold.name_scores(names)).metrics() for fold in folds])
    )
    trained = _mean([own.metrics(penalty) for own in outcomes])
    return Validation(settings, Calibration(scale, scale * penalty), len(folds), trained, names_only)


def default_calibration(model: Model, task: Task) -> Calibration:
    scale = _DEFAULT_LEAD_LOGITS / max(model.usual_lead(task), 1e-6)
    return Calibration(scale, scale * model.default_penalty(task))


def _best_settings(tried: list[Settings], areas: Reals, defaults: Settings) -> Settings:
    """Of those within a standard error of the best, the one most like the defaults. Few classes mislead."""
    shortfalls = areas[:, [areas.mean(axis=0).argmax()]] - areas  # (folds, settings)
    is_close = shortfalls.mean(axis=0) <= shortfalls.std(axis=0, ddof=1) / np.sqrt(len(areas)) + 1e-6
    best: list[Settings] = [
        tried[index] for index in np.argsort(shortfalls.mean(axis=0), kind="stable") if is_close[index]
    ]
    return max(best, key=lambda settings: sum(settings[key] == value for key, value in defaults.items()))


def _curve(outcomes: Outcomes) -> Curve:
    curve = outcomes.curve()
    assert curve, "every fold tests both kinds of class"
    return curve


def _best_penalty(outcomes: Sequence[Outcomes]) -> float:
    """The middle of the range in which H is within a point of its best, which is steadier than the peak."""
    leads = np.concatenate([own.lead for own in outcomes])
    penalties = np.linspace(np.quantile(leads, 0.01), np.quantile(leads, 0.99), 1000)
    harmonic = np.mean([_curve(own).harmonic_at(penalties) for own in outcomes], axis=0)
    return float(np.median(penalties[harmonic >= harmonic.max() - 1]))


def _best_scale(scores: Sequence[Reals], folds: Sequence[Fold]) -> float:
    """The temperature with the least log loss. Without smoothing, flawless folds would give infinity."""
    pooled = torch.from_numpy(np.concatenate(scores)).float()
    truth = torch.from_numpy(np.concatenate([fold.truth for fold in folds]))
    scales = np.geomspace(0.1, 100, 70) / max(float(pooled.std(dim=1).mean()), 1e-9)
    smoothing = 1 / (len(truth) + 2)
    losses = [
        torch.nn.functional.cross_entropy(pooled * scale, truth, label_smoothing=smoothing)
        for scale in scales
    ]
    return float(scales[np.argmin(losses)])


def _mean(results: Sequence[Metrics]) -> Metrics:
    return Metrics(*np.mean([astuple(metrics) for metrics in results], axis=0).tolist())
