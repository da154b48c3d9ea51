"""The Transferable Contrastive Network (Jiang et al. 2019).

A contrast net scores the product of an image and a class. Seen images also teach it about the unseen classes
that resemble theirs, so those must be known in training.
"""

import math

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import Loss
from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import add_noise, ridge_weights, unit
from zsl_edge.training.methods import DescentModel, Settings
from zsl_runtime.bundle.manifest import PAIR

_INPUTS, _CLASS_HIDDEN, _CONTRAST_HIDDEN = 96, 512, 32
_TRANSFER_WEIGHT = 0.01
_LEAST_SIMILARITY = 1e-3
_MOST_CLASSES_A_STEP = 200
_NOISE, _CLASS_NOISE = 1.0, 1.0  # without noise, it learns the seen classes by heart


def class_similarity(seen: Tensor, unseen: Tensor) -> Tensor:
    """(seen, unseen): each seen class rebuilt from the unseen ones. A row sums to 1, or is all zero."""
    weights = ridge_weights(seen, unseen)
    weights = weights * (weights >= _LEAST_SIMILARITY)
    return weights / weights.sum(dim=1, keepdim=True).clamp(min=_LEAST_SIMILARITY)


class Method(DescentModel):
    needs_unseen = True
    seen_scorer = unseen_scorer = PAIR
    batch_size, learning_rate, weight_decay = 64, 5e-4, 0.05

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.compress = Compressor(shape.features, _INPUTS)
        size = self.compress.size
        self.class_branch = nn.Sequential(
            nn.Linear(shape.description, _CLASS_HIDDEN),
            nn.LeakyReLU(),
            nn.Linear(_CLASS_HIDDEN, size),
        )
        output = nn.Linear(_CONTRAST_HIDDEN, 1)
        nn.init.constant_(output.bias, -math.log(shape.seen))  # the odds that a random pair is right
        self.contrast = nn.Sequential(nn.Linear(size, _CONTRAST_HIDDEN), nn.ReLU(), output)

    def prepare(self, task: Task) -> Loss:
        assert task.unseen is not None
        inputs = self.compress.fit_transform(task)
        seen, unseen = task.descriptions, task.unseen
        one_hot = torch.eye(len(seen), device=seen.device)
        similarity = class_similarity(unit(self.standardise(seen)), unit(self.standardise(unseen)))

        def cross_entropy(images: Tensor, classes: Tensor, wanted: Tensor) -> Tensor:
            if len(classes) > _MOST_CLASSES_A_STEP:  # those that the batch resembles, and others at random
                priority = wanted.amax(dim=0) + _LEAST_SIMILARITY * torch.rand_like(wanted[0])
                chosen = priority.topk(_MOST_CLASSES_A_STEP).indices
                classes, wanted = classes[chosen], wanted[:, chosen]
            vectors = self.class_branch(add_noise(self.standardise.as_inputs(classes), _CLASS_NOISE))
            return nn.functional.binary_cross_entropy_with_logits(self.compare(images, vectors), wanted)

        def loss(batch: Tensor) -> Tensor:
            images, targets = add_noise(inputs[batch, None], _NOISE), task.targets[batch]
            discriminative = cross_entropy(images, seen, one_hot[targets])
            return discriminative + _TRANSFER_WEIGHT * cross_entropy(images, unseen, similarity[targets])

        return loss

    def embed_images(self, features: Tensor) -> Tensor:
        images: Tensor = self.compress(features)
        return images

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        classes: Tensor = self.class_branch(self.standardise.as_inputs(descriptions))
        return classes

    def compare(self, images: Tensor, classes: Tensor) -> Tensor:
        """Before the sigmoid."""
        contrasts: Tensor = self.contrast(images * classes)
        return contrasts.squeeze(-1)
