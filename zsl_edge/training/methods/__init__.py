"""The zero-shot methods. Each is one module, named as `--model` names it, that defines `Method`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import Loss, adamw, descend
from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.options import METHODS, check_choice
from zsl_runtime.bundle.manifest import GAUSSIAN, MATCH, PAIR

Settings = dict[str, Any]  # a method's hyper-parameters, as JSON holds them
Grid = dict[str, Sequence[Any]]

_DEFAULT_PENALTY_SHARE = 0.1
_PAIRS_AT_ONCE = 10_000


class Model(nn.Module, ABC):
    """A scorer compares embed_images(features) with a class vector, as `zsl_runtime.heads.trained` does."""

    always_reads_names: ClassVar[bool] = False  # otherwise a table takes their place
    needs_unseen: ClassVar[bool] = False
    fewest_classes: ClassVar[int] = 2
    has_default_penalty: ClassVar[bool] = True  # else it is found on held-out classes, however few
    can_zoom: ClassVar[bool] = False
    default_gate: ClassVar[str | None] = None
    seen_scorer = unseen_scorer = MATCH
    offers_gate_space: ClassVar[bool] = False  # whether the Gaussian gate may work in its semantic space
    semantic_size: int  # if so, how many leading columns of its image and class vectors that is

    def __init__(self, shape: Shape, settings: Settings) -> None:
        """Allocates every tensor, so that a checkpoint can be loaded into it."""
        super().__init__()
        self.shape = shape
        self.settings = settings

    @classmethod
    @abstractmethod
    def defaults(cls, shape: Shape) -> Settings:
        """For when there are too few classes to validate."""

    @classmethod
    @abstractmethod
    def grid(cls, shape: Shape) -> Grid:
        """The values of each setting to validate. The last setting varies fastest."""

    @classmethod
    @abstractmethod
    def fit_each(cls, task: Task, candidates: Iterable[Settings]) -> Iterator["Model"]:
        """They come in the grid's order, and each model is used at once, so one can build on the last."""

    @classmethod
    def fit(cls, task: Task, settings: Settings) -> "Model":
        return next(cls.fit_each(task, [settings]))

    @abstractmethod
    def embed_images(self, features: Tensor) -> Tensor: ...

    @abstractmethod
    def embed_classes(self, descriptions: Tensor) -> Tensor:
        """A row for each class. It ends in its bias for `match`, and in its variance for `gaussian`."""

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        """The same for the classes that it was fitted on, of which a method may know more."""
        return self.embed_classes(descriptions)

    def compare(self, images: Tensor, classes: Tensor) -> Tensor:
        """The `pair` scorer, over the last axis of image and class vectors that broadcast together."""
        raise NotImplementedError

    def usual_lead(self, task: Task) -> float:
        """How far a training image's class typically scores above the mean of the others."""
        scores = self.scores(task.features, task.descriptions, task.descriptions[:0])
        true = scores.gather(1, task.targets[:, None])
        return float((true - (scores.sum(dim=1, keepdim=True) - true) / (scores.shape[1] - 1)).abs().median())

    def default_penalty(self, task: Task) -> float:
        """What seen labels give up when there are too few classes to validate it."""
        return _DEFAULT_PENALTY_SHARE * self.usual_lead(task)

    def scores(self, features: Tensor, seen: Tensor, unseen: Tensor) -> Tensor:
        """(images, seen + unseen), from the descriptions of both."""
        images = self.embed_images(features)
        groups = ((self.seen_scorer, self.embed_seen(seen)), (self.unseen_scorer, self.embed_classes(unseen)))
        return torch.cat([self._score(scorer, images, classes) for scorer, classes in groups], dim=1)

    def _score(self, scorer: str, images: Tensor, classes: Tensor) -> Tensor:
        if scorer == PAIR:
            batches = torch.split(images, _PAIRS_AT_ONCE // (len(classes) + 1) + 1)
            return torch.cat([self.compare(batch[:, None], classes) for batch in batches])
        vectors, last = classes[:, :-1], classes[:, -1]
        if scorer == GAUSSIAN:
            size = vectors.shape[1]
            squared = torch.cdist(images[:, :size], vectors).square()
            return -0.5 * (squared / last + size * torch.log(math.tau * last))
        return images @ vectors.T + last


class DescentModel(Model):
    """A small network. Validation chooses when to stop its gradient descent."""

    fewest_classes = 3  # two span a line, on which unseen labels cannot be told apart
    has_default_penalty = False
    batch_size: ClassVar[int]
    learning_rate: ClassVar[float]
    weight_decay: ClassVar[float] = 0
    stops: ClassVar[tuple[int, ...]] = (4, 8, 16, 32)  # in rounds

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.standardise = Standardiser(shape)

    @abstractmethod
    def prepare(self, task: Task) -> Loss:
        """Fits the parts that have a closed form."""

    def finish(self, task: Task) -> None:
        """Fits whatever depends on the trained weights."""

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"rounds": cls.stops[-1]}

    @classmethod
    def grid(cls, shape: Shape) -> Grid:
        return {"rounds": cls.stops}

    @classmethod
    def fit_each(cls, task: Task, candidates: Iterable[Settings]) -> Iterator[Model]:
        torch.manual_seed(task.seed)
        model = cls(task.shape, {"rounds": 0}).to(task.features.device)
        model.standardise.fit(task.descriptions)
        loss, optimiser = model.prepare(task), adamw(model, cls.learning_rate, cls.weight_decay)
        for settings in candidates:
            if rounds := settings["rounds"] - model.settings["rounds"]:
                descend(optimiser, loss, task, cls.batch_size, rounds)
                model.finish(task)
            model.settings = settings
            yield model


def method_named(name: str) -> type[Model]:
    check_choice("method", name, METHODS)
    method: type[Model] = import_module(f"{__name__}.{name}").Method
    return method
