"""Gradient descent for the small networks, and the base of the methods that validate when to stop it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Model, Settings, Shape, Task

Loss = Callable[[Tensor], Tensor]  # of the images with these indices

# A round is about one pass over the images, within bounds that keep the time to train in check.
_IMAGES_A_STEP, _FEWEST_STEPS, _MOST_STEPS = 100, 6, 60


def descend(
    module: nn.Module, loss: Loss, task: Task, batch_size: int, learning_rate: float, weight_decay: float = 0
) -> Iterator[int]:
    """AdamW without end. Yields the count of rounds after each. Classes are drawn equally often."""
    optimiser = torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    steps = min(max(len(task.targets) // _IMAGES_A_STEP, _FEWEST_STEPS), _MOST_STEPS)
    chances = 1 / torch.bincount(task.targets)[task.targets]
    rounds = 0
    while True:
        for batch in torch.multinomial(chances, steps * batch_size, replacement=True).view(steps, -1):
            optimiser.zero_grad()
            with torch.enable_grad():
                torch.autograd.backward(loss(batch))
            optimiser.step()
        rounds += 1
        yield rounds


class DescentModel(Model):
    fewest_classes = 3  # two span a line, on which unseen labels cannot be told apart
    has_default_penalty = False
    batch_size: ClassVar[int]
    learning_rate: ClassVar[float]
    weight_decay: ClassVar[float] = 0
    stops: ClassVar[tuple[int, ...]] = (4, 8, 16, 32)  # in rounds

    @abstractmethod
    def prepare(self, task: Task) -> Loss:
        """Fits the parts that have a closed form."""

    def finish(self, task: Task) -> None:
        """Fits whatever depends on the trained weights."""

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"rounds": cls.stops[-1]}

    @classmethod
    def fit(cls, task: Task, settings: Settings) -> Model:
        return next(cls._stages(task, settings, (settings["rounds"],)))

    @classmethod
    def candidates(cls, task: Task) -> Iterator[Model]:
        return cls._stages(task, cls.defaults(task.shape), cls.stops)

    @classmethod
    def _stages(cls, task: Task, settings: Settings, stops: tuple[int, ...]) -> Iterator[Model]:
        torch.manual_seed(task.seed)
        model = cls(task.shape, settings).to(task.features.device)
        loss = model.prepare(task)
        for rounds in descend(model, loss, task, cls.batch_size, cls.learning_rate, cls.weight_decay):
            if rounds in stops:
                model.settings = settings | {"rounds": rounds}
                model.finish(task)
                yield model
            if rounds == stops[-1]:
                return


def ridge_weights(targets: Tensor, basis: Tensor) -> Tensor:
    """For each target row t, the w that minimises |t - w basis|^2 + |w|^2."""
    gram = (basis @ basis.T).double()
    gram.diagonal().add_(1)
    weights: Tensor = torch.linalg.solve(gram, (basis @ targets.T).double())
    return weights.T.float()
