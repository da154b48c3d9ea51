"""What every gate implements, and the space in which gates measure."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.evaluation.metrics import Reals
from zsl_edge.training.compressor import Compressor
from zsl_edge.training.model import Model, Shape, Task, to_array
from zsl_runtime.arrays import Floats
from zsl_runtime.gate import detector
from zsl_runtime.manifest import FEATURES, HEAD

_AXES = 48
_OUTSIDE_SPREAD = 0.5  # about that of another column within a class


class Gate(nn.Module, ABC):
    """`forward` is exported as the gate's graph. The runtime's `detector` turns its output into a score."""

    detector: ClassVar[str]
    reads = FEATURES
    arrays: dict[str, Floats]  # the detector's, after `fit`

    def __init__(self, model: Model) -> None:
        """Allocates every tensor, so that a checkpoint can be loaded into it."""
        super().__init__()

    @abstractmethod
    def fit(self, task: Task, model: Model) -> None: ...

    def vectors(self, features: Tensor, model: Model) -> Tensor:
        vectors: Tensor = self(features if self.reads == FEATURES else model.embed_images(features))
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

    basis: Tensor
    outside_gain: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.compress = Compressor(shape.features, min(_AXES, max(1, shape.features // 2)))
        self.size = self.compress.size + 1
        self.register_buffer("basis", torch.zeros(shape.features, self.compress.size))
        self.register_buffer("outside_gain", torch.ones(1))

    def fit(self, task: Task) -> None:
        self.compress.fit(task)
        inside = self.compress(task.features)
        # Least squares, which is this simple because the columns are uncorrelated.
        self.basis = (
            (task.features - self.compress.centre).T @ inside / inside.square().sum(dim=0).clamp(min=1e-9)
        )
        self.outside_gain = _OUTSIDE_SPREAD / self._outside(task.features, inside).std().clamp(min=1e-2)[None]

    def _outside(self, features: Tensor, inside: Tensor) -> Tensor:
        rest = features - self.compress.centre - inside @ self.basis.T
        return rest.square().sum(dim=1, keepdim=True).sqrt()

    def forward(self, features: Tensor) -> Tensor:
        inside = self.compress(features)
        return torch.cat([inside, self.outside_gain * self._outside(features, inside)], dim=1)


class DistanceGate(Gate):
    """Measures in the method's own space if it offers one, as cross-modal transfer does."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.columns = model.gate_columns
        self.reads = HEAD if self.columns else FEATURES
        self.space = None if self.columns else GateSpace(model.shape)

    def points(self, task: Task, model: Model) -> Tensor:
        """Fits the space, and gives the training images in it."""
        if self.space:
            self.space.fit(task)
        return self.vectors(task.features, model)

    def forward(self, vectors: Tensor) -> Tensor:
        placed: Tensor = self.space(vectors) if self.space else vectors[:, : self.columns]
        return placed
