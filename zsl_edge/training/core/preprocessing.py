"""A fixed linear map in front of the small networks. It makes them quick to train, and steadier."""

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Task, whitening

_MOST_WHITENING, _IMAGES_A_FEATURE = 0.5, 4


class Compressor(nn.Module):
    """Whitens the spread within classes, and keeps the main axes. Those have a mean square of 1."""

    centre: Tensor
    projection: Tensor

    def __init__(self, features: int, most: int) -> None:
        super().__init__()
        self.size = min(features, most)
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("projection", torch.zeros(features, self.size))

    def fit(self, task: Task, axes_used: int | None = None) -> None:
        """Columns beyond `axes_used` stay zero."""
        means, (images, features) = task.class_means(), task.features.shape
        self.centre = means.mean(dim=0)
        # Whitening by a few images would fit those far better than new ones.
        shrinkage = 1 - _MOST_WHITENING * min(1, images / (_IMAGES_A_FEATURE * features))
        whiten = whitening(torch.cat([task.features - means[task.targets], means - self.centre]), shrinkage)
        white = (task.features - self.centre) @ whiten
        variances, axes = torch.linalg.eigh((white.T @ white).double() / images)
        used = min(self.size, axes_used or self.size, max(1, int((variances > 1e-6 * variances[-1]).sum())))
        kept = axes[:, -used:] / variances[-used:].mean().clamp(min=1e-12).sqrt()
        self.projection = nn.functional.pad(whiten @ kept.float(), (self.size - used, 0))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) @ self.projection
