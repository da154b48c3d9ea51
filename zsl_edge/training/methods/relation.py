"""The zero-shot Relation Network (Sung et al. 2018): a small network learns to compare image and class.

The relation module's first layer reads the two side by side, so it is the sum of an image part and a class
part. Each is computed once, and a pair costs only what comes after that sum.
"""

import math

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import Loss
from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import add_noise
from zsl_edge.training.methods import DescentModel, Settings
from zsl_runtime.bundle.manifest import PAIR

_INPUTS, _CLASS_HIDDEN, _RELATION_HIDDEN = 96, 512, 256
_NOISE, _CLASS_NOISE = 1.0, 0.7  # without noise, it learns the seen classes by heart


class Method(DescentModel):
    seen_scorer = unseen_scorer = PAIR
    batch_size, learning_rate, weight_decay = 64, 5e-4, 0.05

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.compress = Compressor(shape.features, _INPUTS)
        self.class_branch = nn.Sequential(
            nn.Linear(shape.description, _CLASS_HIDDEN),
            nn.ReLU(),
            nn.Linear(_CLASS_HIDDEN, _RELATION_HIDDEN),
            nn.ReLU(),
        )
        self.class_part = nn.Linear(_RELATION_HIDDEN, _RELATION_HIDDEN)
        self.image_part = nn.Linear(self.compress.size, _RELATION_HIDDEN, bias=False)
        self.relate = nn.Linear(_RELATION_HIDDEN, 1)
        # Most pairs are wrong. Left to learn that, the network would saturate its sigmoid and stall.
        nn.init.constant_(self.relate.bias, -math.log(min(shape.seen, self.batch_size)))

    def prepare(self, task: Task) -> Loss:
        inputs, classes = self.compress.fit_transform(task), self.standardise.as_inputs(task.descriptions)

        def loss(batch: Tensor) -> Tensor:
            """As in the paper: against the classes in the batch, by squared error."""
            present, targets = torch.unique(task.targets[batch], return_inverse=True)
            relations = self.compare(
                self.image_part(add_noise(inputs[batch], _NOISE))[:, None],
                self.class_part(self.class_branch(add_noise(classes[present], _CLASS_NOISE))),
            )
            return (relations.sigmoid() - nn.functional.one_hot(targets)).square().sum(dim=1).mean()

        return loss

    def embed_images(self, features: Tensor) -> Tensor:
        images: Tensor = self.image_part(self.compress(features))
        return images

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        classes: Tensor = self.class_part(self.class_branch(self.standardise.as_inputs(descriptions)))
        return classes

    def compare(self, images: Tensor, classes: Tensor) -> Tensor:
        """Before the sigmoid."""
        relations: Tensor = self.relate((images + classes).relu())
        return relations.squeeze(-1)
