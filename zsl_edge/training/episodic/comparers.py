"""The networks that compare an image's unit vector with a class's examples."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from zsl_edge.training.core.tensors import unit
from zsl_edge.training.episodic.conv4 import FILTERS, block

_MAP_HIDDEN, _VECTOR_HIDDEN = 32, 256
_SMALL_MAP = 5  # which is padded, or two blocks would leave nothing of it
_MOST_PAIRS_ARE_WRONG = -3  # left to learn that, a network would saturate its sigmoid and stall
_LOGITS_A_COSINE = 15
_LOGITS_A_DISTANCE, _USUAL_DISTANCE = 64, 0.17


class Comparer(nn.Module, ABC):
    """What depends on one image alone is computed once, so that a pair costs only `compare`."""

    # Whether a class is the mean of its examples' rows. If not, it scores the mean of their scores.
    pools_examples: ClassVar[bool]

    @abstractmethod
    def forward(self, vectors: Tensor, as_examples: bool) -> Tensor:
        """The rows that `compare` reads."""

    @abstractmethod
    def compare(self, images: Tensor, examples: Tensor) -> Tensor:
        """Before the sigmoid, over the last axis of rows that broadcast together."""


class MapRelation(Comparer):
    """The relation module of Sung et al. 2018, on conv4's maps.

    Its first convolution reads both maps side by side, so it is the sum of one convolution of each.
    """

    pools_examples = True

    def __init__(self, size: int) -> None:
        super().__init__()
        side = math.isqrt(size // FILTERS)
        self.side, self.padding = side, int(side <= _SMALL_MAP)
        self.kept = (side + 2 * self.padding - 2) // 2 * 2  # pooling would drop an odd last row
        self.image_part, self.example_part = (nn.Conv2d(FILTERS, FILTERS, 3, bias=False) for _ in range(2))
        # It starts from the maps' difference, which it would otherwise take long to discover.
        self.example_part.weight.data = -self.image_part.weight.data
        self.relate = nn.Sequential(
            nn.MaxPool2d(2),
            nn.BatchNorm2d(FILTERS),
            nn.ReLU(inplace=True),
            block(FILTERS, self.padding, pools=True),
            nn.Flatten(),
            nn.Linear(FILTERS * ((self.kept // 2 + 2 * self.padding - 2) // 2) ** 2, _MAP_HIDDEN),
            nn.ReLU(),
            last := nn.Linear(_MAP_HIDDEN, 1),
        )
        nn.init.constant_(last.bias, _MOST_PAIRS_ARE_WRONG)

    def forward(self, vectors: Tensor, as_examples: bool) -> Tensor:
        part = self.example_part if as_examples else self.image_part
        maps = _as_maps(vectors * math.sqrt(vectors.shape[1]), self.side)
        before, after = self.padding, self.kept + 2 - self.side - self.padding
        rows: Tensor = part(nn.functional.pad(maps, (before, after, before, after)))
        return rows.permute(0, 2, 3, 1).flatten(1)

    def compare(self, images: Tensor, examples: Tensor) -> Tensor:
        pairs = images + examples
        relations: Tensor = self.relate(_as_maps(pairs, self.kept))
        return relations.reshape(pairs.shape[:-1])


class VectorRelation(Comparer):
    """A relation module on a pretrained encoder's vectors.

    It starts as the cosine to the examples' mean, and its hidden layer learns what to add to that. Left to
    learn a distance from two vectors side by side, it would learn the training classes instead.
    """

    pools_examples = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.shared = nn.Linear(size, size, bias=False)
        self.image_part, self.example_part = (nn.Linear(size, _VECTOR_HIDDEN) for _ in range(2))
        self.relate = nn.Linear(_VECTOR_HIDDEN, 1)
        self.example_part.weight.data = -self.image_part.weight.data
        nn.init.zeros_(self.shared.weight)
        nn.init.zeros_(self.relate.weight)
        nn.init.zeros_(self.relate.bias)

    def forward(self, vectors: Tensor, as_examples: bool) -> Tensor:
        part = self.example_part if as_examples else self.image_part
        return torch.cat([unit(vectors + self.shared(vectors)), part(vectors * math.sqrt(self.size))], dim=1)

    def compare(self, images: Tensor, examples: Tensor) -> Tensor:
        cosines = (images[..., : self.size] * unit(examples[..., : self.size])).sum(dim=-1)
        learned: Tensor = self.relate((images[..., self.size :] + examples[..., self.size :]).relu())
        return _LOGITS_A_COSINE * (cosines - 0.5) + learned.squeeze(-1)


class Siamese(Comparer):
    """Koch et al. 2015: one layer of sigmoid units for both images, and a weighted L1 distance."""

    pools_examples = False

    def __init__(self, size: int, units: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(size, units, bias=False), nn.BatchNorm1d(units), nn.Sigmoid())
        self.weights, self.bias = nn.Parameter(torch.ones(units)), nn.Parameter(torch.zeros(()))
        nn.init.orthogonal_(self.embed.get_parameter("0.weight"))

    def forward(self, vectors: Tensor, as_examples: bool) -> Tensor:
        units: Tensor = self.embed(vectors)
        return units

    def compare(self, images: Tensor, examples: Tensor) -> Tensor:
        distances = ((images - examples).abs() * self.weights).mean(dim=-1)
        return _LOGITS_A_DISTANCE * (_USUAL_DISTANCE - distances) + self.bias


def _as_maps(rows: Tensor, side: int) -> Tensor:
    return rows.reshape(-1, side, side, FILTERS).permute(0, 3, 1, 2)
