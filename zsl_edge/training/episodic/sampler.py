"""Draws episodes in which each image takes a turn as its class's query, so that none is encoded in vain."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import torch
from torch import Tensor

from zsl_edge.evaluation.metrics import Indices

_IMAGES_A_STEP = 120


class Counts(Enum):
    """How many examples a class has in a turn."""

    ONE = auto()
    MOST = auto()
    MIXED = auto()  # from one to the most, the fewer the likelier


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (episodes, ways, turns): rows of the data
    supports: Tensor  # (episodes, ways, turns, turns): in each turn, each image's weight as an example

    @property
    def counts(self) -> Tensor:
        """Of examples, in a shape that broadcasts with the scores."""
        return self.supports.count_nonzero(dim=3).transpose(1, 2)[:, :, None]


@dataclass(frozen=True)
class Sampler:
    classes: list[Indices]  # the rows of each, two or more
    ways: int
    shots: int

    @property
    def episodes_a_step(self) -> int:
        return max(1, _IMAGES_A_STEP // (self.ways * (self.shots + 1)))

    @property
    def images_a_step(self) -> int:
        return self.episodes_a_step * self.ways * (self.shots + 1)

    def draw(self, random: np.random.Generator, counts: Counts) -> Batch:
        """A class with too few images repeats them as queries, and never has its query as an example."""
        turns = self.shots + 1
        chosen = [
            random.choice(self.classes[index], min(turns, len(self.classes[index])), replace=False)
            for _ in range(self.episodes_a_step)
            for index in random.choice(len(self.classes), self.ways, replace=False)
        ]
        sizes = np.array([len(rows) for rows in chosen])[:, None, None]
        count = {
            Counts.ONE: np.ones_like(sizes),
            Counts.MOST: sizes - 1,
            Counts.MIXED: np.floor(sizes ** random.random((len(chosen), turns, 1))),
        }[counts]
        places = np.arange(turns)
        ahead = (places - places[:, None]) % sizes
        supports = ((places < sizes) & (ahead > 0) & (ahead <= count)) / count
        shape = (self.episodes_a_step, self.ways, turns)
        return Batch(
            torch.from_numpy(np.stack([np.resize(rows, turns) for rows in chosen])).view(shape),
            torch.from_numpy(supports).float().view(*shape, turns),
        )
