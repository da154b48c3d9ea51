"""The novelty gates, which tell whether an image is of a class that training saw."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import adamw, descend
from zsl_edge.training.core.preprocessing import Compressor, Standardiser
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import shrunk_means, to_array, unit
from zsl_edge.training.methods import Model
from zsl_edge.training.options import GATES, NO_GATE, check_choice
from zsl_runtime.bundle.manifest import GAUSSIAN, GRAPH, HEAD, LOOP
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.heads.gate import detector
from zsl_runtime.heads.loop import fit_loop

_AXES = 48
_IMAGES_AN_AXIS = 20  # with more axes than that, training images would sit much closer than new ones
_PRIOR_IMAGES = 30  # a class's variance counts as much as the common one once it has this many images
_NEIGHBOURS, _FEWEST_NEIGHBOURS = 20, 3
_CODE, _HIDDEN = 4, 256  # a wider code would let the decoder ignore the description
_ROUNDS, _BATCH_SIZE, _LEARNING_RATE = 16, 128, 3e-3
_PAIRS_AT_ONCE = 50_000
_MARGIN = 0.1  # the paper has this one constant, and does not say whether it is the margin or its weight


class Gate(nn.Module, ABC):
    """`forward` is exported as the gate's graph. The runtime's `detector` turns its output into a score."""

    detector: ClassVar[str]
    can_read_head: ClassVar[bool] = False
    arrays: dict[str, Floats]  # the detector's, after `fit`

    def __init__(self, model: Model) -> None:
        """Allocates every tensor, so that a checkpoint can be loaded into it."""
        super().__init__()

    @abstractmethod
    def fit(self, task: Task, model: Model) -> None: ...

    def vectors(self, features: Tensor, model: Model) -> Tensor:
        vectors: Tensor = self(model.embed_images(features) if model.shape.gate_reads == HEAD else features)
        return vectors

    def scores(self, features: Tensor, model: Model) -> Reals:
        """They grow with novelty."""
        return np.array(
            list(map(detector(self.detector, self.arrays), to_array(self.vectors(features, model))))
        )


class GateSpace(nn.Module):
    """The main axes of the whitened features, and how far an image lies outside them.

    Few axes tell look-alikes apart best. Without the last column, an unrelated image could land anywhere.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.compress = Compressor(shape.features, min(_AXES, max(1, shape.features // 2)))
        self.size = self.compress.size + 1
        self.basis: Tensor = nn.Buffer(torch.zeros(shape.features, self.compress.size))
        self.outside_gain: Tensor = nn.Buffer(torch.ones(1))

    def fit(self, task: Task) -> None:
        axes = max(len(task.descriptions), len(task.targets) // _IMAGES_AN_AXIS)
        inside = self.compress.fit_transform(task, axes)
        centred = task.features - self.compress.centre
        # Least squares, which is this simple because the columns are uncorrelated.
        self.basis = centred.T @ inside / inside.square().sum(dim=0).clamp(min=1e-9)
        self.outside_gain = (inside.norm() / centred.norm().clamp(min=1e-9))[None]  # to the same unit

    def forward(self, features: Tensor) -> Tensor:
        inside = self.compress(features)
        rest = features - self.compress.centre - inside @ self.basis.T
        return torch.cat([inside, self.outside_gain * rest.square().sum(dim=1, keepdim=True).sqrt()], dim=1)


class GaussianGate(Gate):
    """An image is novel where no seen class's Gaussian is dense (Socher et al. 2013).

    It measures in the method's semantic space if that offers one, as cross-modal transfer does.
    """

    detector, can_read_head = GAUSSIAN, True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.columns = model.semantic_size if model.shape.gate_reads == HEAD else 0
        self.space = None if self.columns else GateSpace(model.shape)

    def forward(self, vectors: Tensor) -> Tensor:
        placed: Tensor = self.space(vectors) if self.space else vectors[:, : self.columns]
        return placed

    def fit(self, task: Task, model: Model) -> None:
        if self.space:
            self.space.fit(task)
        points = self.vectors(task.features, model)
        # In the semantic space they lie around the word vectors, as in the paper.
        means = task.class_means(points) if self.space else self(model.embed_classes(task.descriptions))
        squared = (points - means[task.targets]).square().mean(dim=1)
        variances = shrunk_means(squared, task.targets, len(means), _PRIOR_IMAGES)
        self.arrays = {"means": to_array(means), "variances": to_array(variances)}


class LoopGate(Gate):
    """An image is novel if it is farther from its neighbours than they are from theirs."""

    detector = LOOP

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.space = GateSpace(model.shape)

    def forward(self, features: Tensor) -> Tensor:
        placed: Tensor = self.space(features)
        return placed

    def fit(self, task: Task, model: Model) -> None:
        self.space.fit(task)
        # More neighbours than a class has images would measure the distance to other classes.
        classmates = len(task.targets) // len(task.descriptions) - 1
        neighbours = min(_NEIGHBOURS, max(classmates, _FEWEST_NEIGHBOURS))
        self.arrays = fit_loop(to_array(self(task.features)), neighbours)


class AutoencoderGate(Gate):
    """An image is decoded once with each seen class's description. It is novel if no decoding resembles it.

    Both kinds follow Bhattacharjee et al. 2019, with reconstructed equations.
    """

    detector = GRAPH

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        shape = model.shape
        self.space = GateSpace(shape)
        self.encode = nn.Sequential(nn.Linear(self.space.size, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _CODE))
        # The decoder's first layer reads code and description side by side: a sum of these two parts.
        self.code_part = nn.Linear(_CODE, _HIDDEN)
        self.class_part = nn.Linear(shape.description, _HIDDEN, bias=False)
        self.output = nn.Linear(_HIDDEN, self.space.size)
        self.descriptions: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.description))

    @abstractmethod
    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        """For each unit-length image."""

    def fit(self, task: Task, model: Model) -> None:
        self.descriptions = Standardiser(task.shape).fit(task.descriptions).as_inputs(task.descriptions)
        self.space.fit(task)
        images = unit(self.space(task.features))

        def mean_loss(batch: Tensor) -> Tensor:
            return self.loss(images[batch], task.targets[batch]).mean()

        descend(adamw(self, _LEARNING_RATE), mean_loss, task, _BATCH_SIZE, _ROUNDS)
        self.arrays = {}

    def decode(self, codes: Tensor, descriptions: Tensor) -> Tensor:
        decoded: Tensor = self.output((self.code_part(codes) + self.class_part(descriptions)).relu())
        return decoded

    def vectors(self, features: Tensor, model: Model) -> Tensor:
        return torch.cat(list(map(self, torch.split(features, _PAIRS_AT_ONCE // len(self.descriptions) + 1))))

    def forward(self, features: Tensor) -> Tensor:
        images = unit(self.space(features))[:, None]
        return -_cosine(images, self.decode(self.encode(images), self.descriptions)).amax(dim=1, keepdim=True)


class AutoencoderM1(AutoencoderGate):
    """Decoding with the right description must beat decoding from the code alone."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.decode_plainly = nn.Sequential(
            nn.Linear(_CODE, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, self.space.size)
        )

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        codes = self.encode(images)
        plain, described = self.decode_plainly(codes), self.decode(codes, self.descriptions[targets])
        shortfall = (_MARGIN + _cosine(images, plain) - _cosine(images, described)).relu()
        return _squared_error(images, plain) + _squared_error(images, described) + shortfall


class AutoencoderM2(AutoencoderGate):
    """Decoding with the right description must resemble the image, and with a wrong one not."""

    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        classes, codes = len(self.descriptions), self.encode(images)
        others = (targets + torch.randint_like(targets, 1, classes)) % classes
        right, wrong = (self.decode(codes, self.descriptions[rows]) for rows in (targets, others))
        likeness = _cosine(images, wrong).relu()
        return _squared_error(images, right) + 1 - _cosine(images, right) + likeness


def _cosine(images: Tensor, decoded: Tensor) -> Tensor:
    return (images * unit(decoded)).sum(dim=-1)


def _squared_error(images: Tensor, decoded: Tensor) -> Tensor:
    return (images - decoded).square().sum(dim=-1)


def gate_named(name: str) -> type[Gate]:
    check_choice("gate", name, [*GATES, NO_GATE])
    gates: dict[str, type[Gate]] = {
        "ae1": AutoencoderM1,
        "ae2": AutoencoderM2,
        "gaussian": GaussianGate,
        "loop": LoopGate,
    }
    return gates[name]


def fit_gate(kind: type[Gate], task: Task, model: Model) -> Gate:
    gate = kind(model).to(task.features.device)
    gate.fit(task, model)
    return gate
