"""What every method implements, and what it is given to learn from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from zsl_runtime.backends.devices import CPU, Device
from zsl_runtime.bundle.manifest import ATTRIBUTES, GAUSSIAN, MATCH, NAMES, PAIR
from zsl_runtime.core.arrays import Floats

Settings = dict[str, Any]  # a method's hyper-parameters, as JSON holds them
Network = TypeVar("Network", bound=nn.Module)

_DEFAULT_PENALTY_SHARE = 0.1
# A stand-in for a name has this logit on its class's own images, and loses this much for each unit of cosine.
_STAND_IN_LOGIT, _STAND_IN_SLOPE = -3.0, 40.0
_USUAL_DISTANCE = 0.2  # between two images of a class, for when no class has two
_PAIRS_AT_ONCE = 10_000


@dataclass(frozen=True)
class Shape:
    features: int
    inputs: dict[str, int]  # the parts of a description, in order, and their sizes
    seen: int
    scales: int = 1  # with a zoom net, features hold the whole image's and then the zoomed one's
    gate_reads: str | None = None  # if there is a gate

    @property
    def description(self) -> int:
        return sum(self.inputs.values())

    def tables_only(self) -> "Shape":
        """Without the names, which come first, unless they are all that there is."""
        tables = {kind: size for kind, size in self.inputs.items() if kind != NAMES}
        return replace(self, inputs=tables or self.inputs)

    def columns(self, kind: str) -> slice:
        kinds = list(self.inputs)
        start = sum(self.inputs[earlier] for earlier in kinds[: kinds.index(kind)])
        return slice(start, start + self.inputs[kind])


@dataclass(frozen=True)
class Task:
    """Images of the seen classes, and those classes' descriptions."""

    features: Tensor  # (images, size), unit length
    targets: Tensor
    descriptions: Tensor  # (classes, size)
    inputs: dict[str, int]
    telling: Tensor  # for each class, whether its name describes its images; `sku_0412` does not
    name_scale: float  # the encoder's logit for a name is name_scale x cosine + name_bias
    name_bias: float
    seed: int
    unseen: Tensor | None = None  # descriptions of the unseen classes that are known in advance
    scales: int = 1
    gate_reads: str | None = None  # if there is a gate

    @property
    def shape(self) -> Shape:
        return Shape(
            self.features.shape[1], self.inputs, len(self.descriptions), self.scales, self.gate_reads
        )

    @property
    def described(self) -> Tensor:
        """The classes that could be recognised without their images."""
        return self.telling if list(self.inputs) == [NAMES] else torch.ones_like(self.telling)

    @property
    def names_tell(self) -> bool:
        return bool(self.telling.float().mean() >= 0.5)

    def tables_only(self) -> "Task":
        shape = self.shape.tables_only()
        return replace(self, descriptions=self.descriptions[:, -shape.description :], inputs=shape.inputs)

    def class_means(self) -> Tensor:
        members = nn.functional.one_hot(self.targets, len(self.descriptions)).T.to(self.features)
        return members @ self.features / members.sum(dim=1, keepdim=True)

    def distances_to_others(self) -> tuple[Tensor, Tensor]:
        """Each image's cosine distance to the mean of the rest of its class, and that class.

        Images that are alone in their class are left out.
        """
        sizes = torch.bincount(self.targets)
        has_company = sizes[self.targets] > 1
        features, targets = self.features[has_company], self.targets[has_company]
        others = (self.class_means() * sizes[:, None])[targets] - features
        return 1 - (features * unit(others)).sum(dim=1), targets

    def seen_names(self) -> Tensor:
        """Vectors, with the bias last, that give each seen class's name logit.

        A name that tells nothing is replaced by the class mean, scaled to behave like a name that does.
        """
        names = self.name_scale * self.descriptions[:, self.shape.columns(NAMES)]
        distances = self.distances_to_others()[0]
        own_cosine = 1 - (float(distances.mean()) if len(distances) else _USUAL_DISTANCE)
        stand_ins = _STAND_IN_SLOPE * unit(self.class_means())
        return torch.where(
            self.telling[:, None],
            with_bias(names, self.name_bias),
            with_bias(stand_ins, _STAND_IN_LOGIT - _STAND_IN_SLOPE * own_cosine),
        )

    def part(self, classes: Tensor, images: Tensor) -> "Task":
        """Only these images, which must belong to these classes. Both are masks."""
        return replace(
            self,
            features=self.features[images],
            targets=(classes.cumsum(0) - 1)[self.targets[images]],
            descriptions=self.descriptions[classes],
            telling=self.telling[classes],
        )


class Model(nn.Module, ABC):
    """A scorer compares embed_images(features) with a class vector, as `zsl_runtime.heads.trained` does."""

    always_reads_names: ClassVar[bool] = False  # otherwise a table takes their place
    needs_unseen: ClassVar[bool] = False
    fewest_classes: ClassVar[int] = 2
    has_default_penalty: ClassVar[bool] = True  # else it is found on held-out classes, however few
    can_zoom: ClassVar[bool] = False
    default_gate: ClassVar[str | None] = None
    seen_scorer = unseen_scorer = MATCH
    # Whether the Gaussian gate may work in the leading columns of its image and class vectors.
    offers_gate_space: ClassVar[bool] = False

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
    def fit(cls, task: Task, settings: Settings) -> "Model": ...

    @classmethod
    @abstractmethod
    def candidates(cls, task: Task) -> Iterator["Model"]:
        """One fitted model for each setting to validate, always in the same order. Each is used at once."""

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
        """How far a training image's own class typically scores above the mean of the others."""
        scores = self.scores(task.features, task.descriptions, task.descriptions[:0])
        own = scores.gather(1, task.targets[:, None])
        return float((own - (scores.sum(dim=1, keepdim=True) - own) / (scores.shape[1] - 1)).abs().median())

    def default_penalty(self, task: Task) -> float:
        """What seen labels give up when there are too few classes to validate it."""
        return _DEFAULT_PENALTY_SHARE * self.usual_lead(task)

    def scores(self, features: Tensor, seen: Tensor, unseen: Tensor) -> Tensor:
        """(images, seen + unseen), from the descriptions of both."""
        images = self.embed_images(features)
        sides = ((self.seen_scorer, self.embed_seen(seen)), (self.unseen_scorer, self.embed_classes(unseen)))
        return torch.cat([self._score(scorer, images, classes) for scorer, classes in sides], dim=1)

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


class MethodGraph(nn.Module, Generic[Network]):
    """One of a model's functions, as a module of its own for export."""

    def __init__(self, model: Network, function: Callable[[Network, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(self.model, inputs)


def to_array(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().cpu().numpy())


def module_weights(module: nn.Module) -> dict[str, Floats]:
    return {name: to_array(tensor) for name, tensor in module.state_dict().items()}


def torch_device(device: Device) -> str:
    return f"cuda:{device.index}" if device.kind != CPU and torch.cuda.is_available() else CPU


def with_bias(vectors: Tensor, bias: float | Tensor = 0) -> Tensor:
    return torch.cat([vectors, torch.zeros_like(vectors[:, :1]) + bias], dim=1)


def unit(vectors: Tensor) -> Tensor:
    return nn.functional.normalize(vectors, dim=-1)


def whitening(deviations: Tensor, shrinkage: float) -> Tensor:
    """The symmetric matrix that whitens these rows, with their covariance shrunk toward a sphere."""
    variances, axes = torch.linalg.eigh((deviations.T @ deviations).double() / len(deviations))
    variances = (1 - shrinkage) * variances.clamp(min=0) + shrinkage * variances.mean() + 1e-12
    matrix: Tensor = (axes * variances.rsqrt()) @ axes.T
    return matrix.float()


class Standardiser(nn.Module):
    """Centres descriptions on the seen classes, and gives each part of them a mean square length of 1.

    Attributes may be in any unit, so each is first divided by its range.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(shape.description))
        self.register_buffer("gain", torch.ones(shape.description))

    def fit(self, descriptions: Tensor, shape: Shape) -> None:
        self.centre, self.gain = descriptions.mean(dim=0), torch.ones_like(descriptions[0])
        for kind in shape.inputs:
            columns = shape.columns(kind)
            if kind == ATTRIBUTES:
                spans = descriptions[:, columns].amax(dim=0) - descriptions[:, columns].amin(dim=0)
                self.gain[columns] = torch.where(spans > 0, 1 / spans, 0)
            length = self(descriptions)[:, columns].square().sum(dim=1).mean().sqrt()
            self.gain[columns] *= torch.where(length > 1e-6, 1 / length, 0)

    def forward(self, descriptions: Tensor) -> Tensor:
        return (descriptions - self.centre) * self.gain
