"""A fixed linear map in front of the small networks. It makes them quick to train, and steadier."""

import torch
from torch import Tensor, nn

from zsl_edge.training.model import Task, whitening

_SHRINKAGE = 0.5


class Compressor(nn.Module):
    """Whitens the spread within classes, and keeps the main axes. Columns have a mean square of 1."""

    centre: Tensor
    projection: Tensor

    def __init__(self, features: int, most: int) -> None:
        super().__init__()
        self.size = min(features, most)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("projection", torch.zeros(features, self.size))

    def fit(self, task: Task) -> None:
        means = task.class_means()
        self.centre = means.mean(dim=0)
        whiten = whitening(torch.cat([task.features - means[task.targets], means - self.centre]), _SHRINKAGE)
        white = (task.features - self.centre) @ whiten
        variances, axes = torch.linalg.eigh((white.T @ white).double() / len(white))
        variances, axes = variances[-self.size :], axes[:, -self.size :]
        axes = axes * (variances > 1e-6 * variances[-1])  # a few images leave the other axes arbitrary
        self.projection = whiten @ (axes / variances.mean().clamp(min=1e-12).sqrt()).float()

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.projection
