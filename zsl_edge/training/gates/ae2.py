"""Autoencoder M-2: decoding with the right description must resemble the image, and with a wrong one not."""

import torch
from torch import Tensor

from zsl_edge.training.gates._autoencoder import AutoencoderGate, cosine, squared_error

_MOST_WRONG_COSINE = 0.0


class Method(AutoencoderGate):
    def loss(self, images: Tensor, targets: Tensor) -> Tensor:
        classes, codes = len(self.descriptions), self.encode(images)
        others = (targets + torch.randint_like(targets, 1, classes)) % classes
        right, wrong = (self.decode(codes, self.descriptions[rows]) for rows in (targets, others))
        likeness = (cosine(images, wrong) - _MOST_WRONG_COSINE).relu()
        return squared_error(images, right) + 1 - cosine(images, right) + likeness
