"""What the autoencoder gates share. They follow Bhattacharjee et al. 2019, with reconstructed equations.

An image is decoded once with each seen class's description. It is novel if no decoding resembles it.
"""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import adamw, descend
from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.gates import Gate, GateSpace
from zsl_edge.training.methods import Model
from zsl_runtime.bundle.manifest import GRAPH

CODE, HIDDEN = 4, 256  # a wider code would let the decoder ignore the description
_ROUNDS, _BATCH_SIZE, _LEARNING_RATE = 16, 128, 3e-3
_PAIRS_AT_ONCE = 50_000


def cosine(images: Tensor, decoded: Tensor) -> Tensor:
    return (images * unit(decoded)).sum(dim=-1)


def squared_error(images: Tensor, decoded: Tensor) -> Tensor:
    return (images - decoded).square().sum(dim=-1)


class AutoencoderGate(Gate):
    detector = GRAPH

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        shape = model.shape
        self.space = GateSpace(shape)
        self.encode = nn.Sequential(nn.Linear(self.space.size, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CODE))
        # The decoder's first layer reads code and description side by side: a sum of these two parts.
        self.code_part = nn.Linear(CODE, HIDDEN)
        self.class_part = nn.Linear(shape.description, HIDDEN, bias=False)
        self.output = nn.Linear(HIDDEN, self.space.size)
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
        return -cosine(images, self.decode(self.encode(images), self.descriptions)).amax(dim=1, keepdim=True)
