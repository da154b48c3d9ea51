"""The novelty gates. Each is one module, named as `--gate` names it, that defines `Method`."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import to_array
from zsl_edge.training.methods import Model
from zsl_edge.training.options import GATES, NO_GATE, check_choice
from zsl_runtime.bundle.manifest import HEAD
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.heads.gate import detector

_AXES = 48
_IMAGES_AN_AXIS = 20  # with more axes than that, training images would sit much closer than new ones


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


def gate_named(name: str) -> type[Gate]:
    check_choice("gate", name, [*GATES, NO_GATE])
    gate: type[Gate] = import_module(f"{__name__}.{name}").Method
    return gate


def fit_gate(kind: type[Gate], task: Task, model: Model) -> Gate:
    gate = kind(model).to(task.features.device)
    gate.fit(task, model)
    return gate
