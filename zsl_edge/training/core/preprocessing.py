"""Fixed linear maps of descriptions and features. They make networks quick to train, and steadier."""

import math

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import unit
from zsl_runtime.bundle.manifest import ATTRIBUTES

_MOST_WHITENING, _IMAGES_A_FEATURE = 0.5, 4


class Standardiser(nn.Module):
    """Centres descriptions on the seen classes, and gives each part of them a mean square length of 1.

    Attributes may be in any unit, so each is first divided by its range.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.centre: Tensor = nn.Buffer(torch.zeros(shape.description))
        self.gain: Tensor = nn.Buffer(torch.ones(shape.description))

    def fit(self, descriptions: Tensor) -> "Standardiser":
        self.centre, self.gain = descriptions.mean(dim=0), torch.ones_like(descriptions[0])
        for kind in self.shape.inputs:
            columns = self.shape.columns(kind)
            if kind == ATTRIBUTES:
                spans = descriptions[:, columns].amax(dim=0) - descriptions[:, columns].amin(dim=0)
                self.gain[columns] = torch.where(spans > 0, 1 / spans, 0)
            length = self(descriptions)[:, columns].square().sum(dim=1).mean().sqrt()
            self.gain[columns] *= torch.where(length > 1e-6, 1 / length, 0)
        return self

    def forward(self, descriptions: Tensor) -> Tensor:
        return (descriptions - self.centre) * self.gain

    def as_inputs(self, descriptions: Tensor) -> Tensor:
        """Each row with a mean square of 1, which suits a network's first layer."""
        return unit(self(descriptions)) * math.sqrt(self.shape.description)


class Compressor(nn.Module):
    """Whitens the spread within classes, and keeps the main axes. Those have a mean square of 1."""

    def __init__(self, features: int, most: int) -> None:
        super().__init__()
        self.size = min(features, most)
        self.centre: Tensor = nn.Buffer(torch.zeros(features))
        self.projection: Tensor = nn.Buffer(torch.zeros(features, self.size))

    def fit_transform(self, task: Task, axes_used: int | None = None) -> Tensor:
        """Columns beyond `axes_used` stay zero."""
        images, features = task.features.shape
        self.centre = task.class_means().mean(dim=0)
        # Whitening by a few images would fit those far better than new ones.
        whiten = task.class_whitening(1 - _MOST_WHITENING * min(1, images / (_IMAGES_A_FEATURE * features)))
        white = (task.features - self.centre) @ whiten
        variances, axes = torch.linalg.eigh((white.T @ white).double() / images)
        used = min(self.size, axes_used or self.size, max(1, int((variances > 1e-6 * variances[-1]).sum())))
        kept = axes[:, -used:] / variances[-used:].mean().clamp(min=1e-12).sqrt()
        self.projection = nn.functional.pad(whiten @ kept.float(), (self.size - used, 0))
        return self.forward(task.features)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.projection
