"""Splits the seen classes and their images, to stand in for test data.

Each fold plays some seen classes as unseen, and holds out a fifth of the other classes' images.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from zsl_edge.evaluation.metrics import Indices, Outcomes
from zsl_edge.training.core.task import Task
from zsl_edge.training.methods import Model
from zsl_runtime.core.arrays import Floats, Reals

FEWEST_CLASSES, FEWEST_IMAGES = 6, 4
_MOST_FOLDS = 4
_PARTS = 5
_MOST_HELD_OUT_A_CLASS = 50


class Fold:
    def __init__(self, task: Task, classes: Indices, shuffled: Indices, turn: int = 0) -> None:
        """`classes` play unseen. `shuffled` is each image's place in its class; `turn` picks the fifth."""
        device, sizes = task.targets.device, torch.bincount(task.targets)[task.targets]
        played_unseen = torch.from_numpy(np.isin(np.arange(len(task.descriptions)), classes)).to(device)
        quota = (sizes / _PARTS).ceil().clamp(max=_MOST_HELD_OUT_A_CLASS)
        place = (torch.from_numpy(shuffled).to(device) - turn * quota) % sizes
        held_out, of_unseen = (place < quota) & (sizes > 1), played_unseen[task.targets]
        tested = held_out | (of_unseen & (place < 2 * quota))
        self._whole, self._seen, self._trained = task, ~played_unseen, ~of_unseen & ~held_out
        self._order: Tensor = torch.argsort(played_unseen.int(), stable=True)  # seen first, as models score
        self.features = task.features[tested]
        self.truth = torch.argsort(self._order)[task.targets[tested]].cpu().numpy()
        self.is_seen = self._seen[self._order].cpu().numpy()

    def task(self) -> Task:
        return replace(self._whole.subset(self._trained), unseen=self._whole.descriptions[~self._seen])

    def scores(self, model: Model) -> Reals:
        descriptions = self._whole.descriptions
        return model.scores(self.features, descriptions[self._seen], descriptions[~self._seen]).cpu().numpy()

    def name_scores(self, names: Floats) -> Reals:
        return (self.features @ torch.from_numpy(names).to(self.features)[self._order].T).cpu().numpy()

    def outcomes(self, scores: Reals) -> Outcomes:
        return Outcomes.of(scores, self.truth, self.is_seen)


def make_folds(task: Task) -> list[Fold]:
    """None at all if there are too few classes with a usable description and enough images."""
    usable = torch.nonzero(task.described & (torch.bincount(task.targets) >= FEWEST_IMAGES)).ravel()
    if len(usable) < FEWEST_CLASSES:
        return []
    random = np.random.default_rng(task.seed)
    shuffled = _shuffled(task, random)
    groups = np.array_split(random.permutation(usable.cpu().numpy()), min(_MOST_FOLDS, len(usable) // 2))
    return [Fold(task, group, shuffled) for group in groups]


def make_small_folds(task: Task) -> list[Fold]:
    """For where `make_folds` has none: as few as one class plays unseen, or none of two."""
    random, classes = np.random.default_rng(task.seed), len(task.descriptions)
    shuffled = _shuffled(task, random)
    groups = np.array_split(random.permutation(classes if classes > 2 else 0), min(_PARTS, classes))
    return [Fold(task, groups[turn % len(groups)], shuffled, turn) for turn in range(_PARTS)]


def _shuffled(task: Task, random: np.random.Generator) -> Indices:
    targets, place = task.targets.cpu().numpy(), np.zeros(len(task.targets), np.int64)
    for index, size in enumerate(np.bincount(targets)):
        place[targets == index] = random.permutation(size)
    return place
