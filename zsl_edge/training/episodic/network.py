"""Puts a method's comparer behind conv4, or behind a pretrained encoder's vectors."""

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import unit, whitening
from zsl_edge.training.episodic import SIAMESE, ImageKind
from zsl_edge.training.episodic.comparers import Comparer, MapRelation, Siamese, VectorRelation
from zsl_edge.training.episodic.conv4 import map_side, vector_size

_SHRINKAGE = 0.8
_SIAMESE_UNITS_FOR_MAPS, _SIAMESE_UNITS_FOR_VECTORS = 256, 1024


class Whitener(nn.Module):
    """Centres a pretrained encoder's vectors, and partly evens out the spread within classes."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("matrix", torch.eye(size))

    def fit(self, classes: list[Tensor]) -> None:
        self.centre = torch.stack([vectors.mean(dim=0) for vectors in classes]).mean(dim=0)
        self.matrix = whitening(torch.cat([vectors - vectors.mean(dim=0) for vectors in classes]), _SHRINKAGE)

    def forward(self, vectors: Tensor) -> Tensor:
        return unit((vectors - self.centre) @ self.matrix)


class EpisodicHead(nn.Module):
    """Reads unit vectors, as the runtime's image encoder gives them."""

    def __init__(self, method: str, reads: ImageKind | int) -> None:
        """`reads` conv4's maps for a kind of image, or a pretrained encoder's vectors of that size."""
        super().__init__()
        self.comparer: Comparer
        self.prepare: nn.Module
        if isinstance(reads, ImageKind):
            self.size, self.prepare = vector_size(reads), nn.Identity()
            self.comparer = (
                Siamese(self.size, _SIAMESE_UNITS_FOR_MAPS)
                if method == SIAMESE
                else MapRelation(map_side(reads))
            )
        else:
            self.size, self.prepare = reads, Whitener(reads)
            self.comparer = (
                Siamese(reads, _SIAMESE_UNITS_FOR_VECTORS) if method == SIAMESE else VectorRelation(reads)
            )

    def embed_images(self, vectors: Tensor) -> Tensor:
        return self.comparer.embed_images(self.prepare(vectors))

    def embed_examples(self, vectors: Tensor) -> Tensor:
        return self.comparer.embed_examples(self.prepare(vectors))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each vector as an image to classify, and as an example."""
        prepared = self.prepare(vectors)
        return self.comparer.embed_images(prepared), self.comparer.embed_examples(prepared)

    def scores(self, images: Tensor, examples: Tensor, supports: Tensor) -> Tensor:
        """(episodes, turns, queries, ways), from both forms of a `Batch`'s images.

        In each turn, every class's query meets every class's examples.
        """
        shape = (*supports.shape[:3], -1)
        queries, examples = images.view(shape).transpose(1, 2)[:, :, :, None], examples.view(shape)
        if self.comparer.pools_examples:
            return self.comparer.compare(queries, (supports @ examples).transpose(1, 2)[:, :, None]).float()
        scores = torch.zeros(*queries.shape[:3], shape[1], device=images.device)
        for _ in range(int(supports.count_nonzero(dim=3).max())):
            weights, chosen = supports.max(dim=3, keepdim=True)
            own = examples.take_along_dim(chosen, dim=2).transpose(1, 2)[:, :, None]
            scores = scores + weights.permute(0, 2, 3, 1) * self.comparer.compare(queries, own)
            supports = supports.scatter(3, chosen, 0)
        return scores
