"""Puts a method's comparer behind conv4, or behind a pretrained encoder's vectors."""

import torch
from torch import Tensor, nn

from zsl_edge.training.core.tensors import unit, whitening
from zsl_edge.training.episodic.comparers import Comparer, MapRelation, Siamese, VectorRelation
from zsl_edge.training.episodic.conv4 import vector_size
from zsl_edge.training.options import SIAMESE, ImageKind

_SHRINKAGE = 0.8
_UNITS_FOR_MAPS, _UNITS_FOR_VECTORS = 256, 1024  # of a Siamese network


class Whitener(nn.Module):
    """Centres a pretrained encoder's vectors, and partly evens out the spread within classes."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.centre: Tensor = nn.Buffer(torch.zeros(size))
        self.matrix: Tensor = nn.Buffer(torch.eye(size))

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
        on_maps = isinstance(reads, ImageKind)
        self.size = vector_size(reads) if isinstance(reads, ImageKind) else reads
        self.prepare = nn.Identity() if on_maps else Whitener(self.size)
        self.comparer: Comparer
        if method == SIAMESE:
            self.comparer = Siamese(self.size, _UNITS_FOR_MAPS if on_maps else _UNITS_FOR_VECTORS)
        else:
            self.comparer = MapRelation(self.size) if on_maps else VectorRelation(self.size)

    def embed_images(self, vectors: Tensor) -> Tensor:
        return self.comparer.forward(self.prepare(vectors), as_examples=False)

    def embed_classes(self, examples: Tensor) -> Tensor:
        return self.comparer.forward(self.prepare(examples), as_examples=True)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Each vector as an image to classify, and as an example."""
        prepared = self.prepare(vectors)
        return self.comparer(prepared, as_examples=False), self.comparer(prepared, as_examples=True)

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
            shot = examples.take_along_dim(chosen, dim=2).transpose(1, 2)[:, :, None]
            scores = scores + weights.permute(0, 2, 3, 1) * self.comparer.compare(queries, shot)
            supports = supports.scatter(3, chosen, 0)
        return scores
