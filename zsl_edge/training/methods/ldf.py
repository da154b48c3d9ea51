"""Latent discriminative features (Li et al. 2018): images map to user-defined and to latent attributes.

The first learn by softmax against the class descriptions, and the second by a triplet loss. An unseen class's
latent prototype is mixed from the seen ones as its description is from theirs. With a zoom net, each of the
two scales has separate maps and losses.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import Loss
from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import add_noise, ridge_weights, unit, with_bias
from zsl_edge.training.methods import DescentModel, Grid, Settings

_INPUTS, _LATENT = 256, 128
_MARGIN = 1.0
_NOISE = 0.5


def triplet_loss(latent: Tensor, targets: Tensor) -> Tensor:
    """The hinge on squared distances, from each image's classmates to its nearest image of another class."""
    lengths = latent.square().sum(dim=1)
    squared, same = lengths[:, None] + lengths - 2 * latent @ latent.T, targets[:, None] == targets
    nearest_other = squared.masked_fill(same, torch.inf).amin(dim=1, keepdim=True)
    pairs = same & ~torch.eye(len(targets), dtype=torch.bool, device=targets.device)
    return (_MARGIN + squared - nearest_other).relu()[pairs].sum() / pairs.sum().clamp(min=1)


def with_classmates(batch: Tensor, task: Task) -> Tensor:
    """These images, and for each a random one of its class, so that every triplet has its pair."""
    sizes, targets = torch.bincount(task.targets), task.targets[batch]
    places = (sizes.cumsum(0) - sizes)[targets] + torch.randint_like(targets, 2**31) % sizes[targets]
    return torch.cat([batch, torch.argsort(task.targets, stable=True)[places]])


class Scale(nn.Module):
    """The maps of one scale."""

    def __init__(self, features: int, description: int) -> None:
        super().__init__()
        self.compress = Compressor(features, _INPUTS)
        size = self.compress.size
        self.defined = nn.Parameter(torch.zeros(size, description))
        self.latent = nn.Parameter(torch.eye(size)[:, -_LATENT:] / size**0.5)

    def loss(self, inputs: Tensor, targets: Tensor, classes: Tensor) -> Tensor:
        """From compressed features, and unit descriptions."""
        softmax = nn.functional.cross_entropy(inputs @ self.defined @ classes.T, targets)
        return softmax + triplet_loss(unit(inputs @ self.latent), targets)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.compress(features)
        return inputs @ self.defined, unit(inputs @ self.latent)


class Method(DescentModel):
    can_zoom = True
    batch_size, learning_rate, weight_decay = 64, 2e-3, 0.1

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.scales = [Scale(shape.features // shape.scales, shape.description) for _ in range(shape.scales)]
        self.maps = nn.ModuleList(self.scales)
        latent = sum(scale.latent.shape[1] for scale in self.scales)
        self.prototypes: Tensor = nn.Buffer(torch.zeros(shape.seen, latent))
        self.to_prototype: Tensor = nn.Buffer(torch.zeros(shape.description, latent))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return super().defaults(shape) | {"latent_weight": 1.0}

    @classmethod
    def grid(cls, shape: Shape) -> Grid:
        return super().grid(shape) | {"latent_weight": (0.5, 1.0, 2.0)}

    def prepare(self, task: Task) -> Loss:
        inputs = {
            scale: scale.compress.fit_transform(replace(task, features=features))
            for scale, features in self._by_scale(task.features)
        }
        classes = self.defined(task.descriptions)

        def loss(batch: Tensor) -> Tensor:
            batch = with_classmates(batch, task)
            noisy = {scale: add_noise(images[batch], _NOISE) for scale, images in inputs.items()}
            losses = [scale.loss(images, task.targets[batch], classes) for scale, images in noisy.items()]
            return torch.stack(losses).sum()

        return loss

    def finish(self, task: Task) -> None:
        latent = self.embed_images(task.features)[:, self.shape.description :]
        self.prototypes = task.class_means(latent)
        # The ridge is linear in a description, so it is solved once, for each axis of that space.
        axes = torch.eye(self.shape.description, device=latent.device)
        self.to_prototype = ridge_weights(axes, self.defined(task.descriptions)) @ self.prototypes

    def _by_scale(self, features: Tensor) -> Iterator[tuple[Scale, Tensor]]:
        return zip(self.scales, features.chunk(len(self.scales), dim=1), strict=True)

    def defined(self, descriptions: Tensor) -> Tensor:
        return unit(self.standardise(descriptions))

    def embed_images(self, features: Tensor) -> Tensor:
        defined, latent = zip(*(scale(part) for scale, part in self._by_scale(features)), strict=True)
        return torch.cat([unit(torch.stack(defined).sum(dim=0)), unit(torch.cat(latent, dim=1))], dim=1)

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        return self._classes(descriptions, self.defined(descriptions) @ self.to_prototype)

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        return self._classes(descriptions, self.prototypes)

    def _classes(self, descriptions: Tensor, prototypes: Tensor) -> Tensor:
        latent = self.settings["latent_weight"] * unit(prototypes)
        return with_bias(torch.cat([self.defined(descriptions), latent], dim=1))
