"""The semantic autoencoder (Kodirov et al. 2017): one linear map to descriptions, whose transpose decodes."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from zsl_edge.training.core.task import Model, Settings, Shape, Standardiser, Task, unit, with_bias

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
    centre: Tensor
    projection: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.standardise = Standardiser(shape)
        self.register_buffer("centre", torch.zeros(shape.features))
        self.register_buffer("projection", torch.zeros(shape.description, shape.features))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"weight": 0.1, "direction": "decoder"}

    @classmethod
    def fit(cls, task: Task, settings: Settings) -> Model:
        return next(cls._solutions(task, [settings]))

    @classmethod
    def candidates(cls, task: Task) -> Iterator[Model]:
        grid = [{"weight": weight, "direction": way} for weight in _WEIGHTS for way in ("decoder", "encoder")]
        return cls._solutions(task, grid)

    @classmethod
    def _solutions(cls, task: Task, grid: list[Settings]) -> Iterator[Model]:
        model = cls(task.shape, grid[0])
        model.standardise.fit(task.descriptions, task.shape)
        model.centre = task.features.mean(dim=0)
        solve = sylvester_solver(
            unit(task.features - model.centre), unit(model.standardise(task.descriptions))[task.targets]
        )
        for settings in grid:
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
