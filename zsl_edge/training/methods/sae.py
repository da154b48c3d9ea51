"""The semantic autoencoder (Kodirov et al. 2017): one linear map to descriptions, whose transpose decodes."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import unit, with_bias
from zsl_edge.training.methods import Grid, Model, Settings

_WEIGHTS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0, 1000.0)


def sylvester_solver(features: Tensor, descriptions: Tensor) -> Callable[[float], Tensor]:
    """For rows X and S, maps a weight w to the W that solves S'S W + W (w X'X) = (1 + w) S'X.

    Both Gram matrices are symmetric, so two eigendecompositions serve every weight.
    """
    features, descriptions = features.double(), descriptions.double()
    left_values, left = torch.linalg.eigh(descriptions.T @ descriptions)
    right_values, right = torch.linalg.eigh(features.T @ features)
    cross = left.T @ (descriptions.T @ features) @ right

    def solve(weight: float) -> Tensor:
        sums = left_values[:, None] + weight * right_values
        # With fewer classes and images than dimensions, some directions are free. They get zero.
        rotated = torch.where(sums > 1e-9 * sums.max(), (1 + weight) * cross / sums, 0)
        solution: Tensor = left @ rotated @ right.T
        return solution

    return solve


class Method(Model):
    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.standardise = Standardiser(shape)
        self.centre: Tensor = nn.Buffer(torch.zeros(shape.features))
        self.projection: Tensor = nn.Buffer(torch.zeros(shape.description, shape.features))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"weight": 0.1, "direction": "decoder"}

    @classmethod
    def grid(cls, shape: Shape) -> Grid:
        return {"weight": _WEIGHTS, "direction": ("decoder", "encoder")}

    @classmethod
    def fit_each(cls, task: Task, candidates: Iterable[Settings]) -> Iterator[Model]:
        model = cls(task.shape, {})
        model.standardise.fit(task.descriptions)
        model.centre = task.features.mean(dim=0)
        solve = sylvester_solver(
            unit(task.features - model.centre), unit(model.standardise(task.descriptions))[task.targets]
        )
        for settings in candidates:
            model.settings, model.projection = settings, solve(settings["weight"]).float()
            yield model

    def embed_images(self, features: Tensor) -> Tensor:
        centred = features - self.centre
        return unit(centred @ self.projection.T if self.settings["direction"] == "encoder" else centred)

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        standard = self.standardise(descriptions)
        return with_bias(
            unit(standard if self.settings["direction"] == "encoder" else standard @ self.projection)
        )
