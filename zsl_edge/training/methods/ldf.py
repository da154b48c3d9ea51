"""Latent discriminative features (Li et al. 2018): images map to user-defined and to latent attributes.

The first learn by softmax against the class descriptions, and the second by a triplet loss. An unseen class's
latent prototype is mixed from the seen ones as its description is from theirs. With a zoom net, each of the
two scales has its own maps and losses.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import DescentModel, Loss, ridge_weights
from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Model, Settings, Shape, Standardiser, Task, unit, with_bias

_INPUTS, _LATENT = 256, 128
_MARGIN = 1.0
_LATENT_WEIGHTS = (0.5, 1.0, 2.0)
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
    sizes, own = torch.bincount(task.targets), task.targets[batch]
    places = (sizes.cumsum(0) - sizes)[own] + torch.randint_like(own, 2**31) % sizes[own]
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

    prototypes: Tensor
    to_prototype: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.standardise = Standardiser(shape)
        self.scales = [Scale(shape.features // shape.scales, shape.description) for _ in range(shape.scales)]
        self.maps = nn.ModuleList(self.scales)
        latent = sum(scale.latent.shape[1] for scale in self.scales)
        self.register_buffer("prototypes", torch.zeros(shape.seen, latent))
        self.register_buffer("to_prototype", torch.zeros(shape.description, latent))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return super().defaults(shape) | {"latent_weight": 1.0}

    @classmethod
    def candidates(cls, task: Task) -> Iterator[Model]:
        for model in super().candidates(task):
            for weight in _LATENT_WEIGHTS:
                model.settings = model.settings | {"latent_weight": weight}
                yield model

    def prepare(self, task: Task) -> Loss:
        self.standardise.fit(task.descriptions, task.shape)
        inputs = []
        for scale, features in zip(self.scales, task.features.chunk(len(self.scales), dim=1), strict=True):
            scale.compress.fit(replace(task, features=features))
            inputs.append(scale.compress(features))
        classes = self.defined(task.descriptions)

        def loss(batch: Tensor) -> Tensor:
            batch = with_classmates(batch, task)
            noisy = [own[batch] + _NOISE * torch.randn_like(own[batch]) for own in inputs]
            losses = [
                scale.loss(images, task.targets[batch], classes)
                for scale, images in zip(self.scales, noisy, strict=True)
            ]
            return torch.stack(losses).sum()

        return loss

    def finish(self, task: Task) -> None:
        latent = self.embed_images(task.features)[:, self.shape.description :]
        self.prototypes = replace(task, features=latent).class_means()
        # The ridge is linear in a description, so it is solved once, for each axis of that space.
        axes = torch.eye(self.shape.description, device=latent.device)
        self.to_prototype = ridge_weights(axes, self.defined(task.descriptions)) @ self.prototypes

    def defined(self, descriptions: Tensor) -> Tensor:
        return unit(self.standardise(descriptions))

    def embed_images(self, features: Tensor) -> Tensor:
        parts = zip(self.scales, features.chunk(len(self.scales), dim=1), strict=True)
        defined, latent = zip(*(scale(own) for scale, own in parts), strict=True)
        return torch.cat([unit(torch.stack(defined).sum(dim=0)), unit(torch.cat(latent, dim=1))], dim=1)

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        return self._classes(descriptions, self.defined(descriptions) @ self.to_prototype)

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        return self._classes(descriptions, self.prototypes)

    def _classes(self, descriptions: Tensor, prototypes: Tensor) -> Tensor:
        latent = self.settings["latent_weight"] * unit(prototypes)
        return with_bias(torch.cat([self.defined(descriptions), latent], dim=1))
