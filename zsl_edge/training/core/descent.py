"""Gradient descent for the small networks."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Task

Sample = TypeVar("Sample")
Loss = Callable[[Tensor], Tensor]  # of the images with these indices

# A round is about one pass over the images, within bounds that keep the time to train in check.
_IMAGES_A_STEP, _FEWEST_STEPS, _MOST_STEPS = 100, 6, 60


def adamw(module: nn.Module, learning_rate: float, weight_decay: float = 0) -> torch.optim.AdamW:
    return torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=weight_decay, fused=True)


@torch.enable_grad()
def take_step(optimiser: torch.optim.Optimizer, loss: Callable[[Sample], Tensor], batch: Sample) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss(batch))
    optimiser.step()


def descend(optimiser: torch.optim.Optimizer, loss: Loss, task: Task, batch_size: int, rounds: int) -> None:
    """Classes are drawn equally often."""
    steps = min(max(len(task.targets) // _IMAGES_A_STEP, _FEWEST_STEPS), _MOST_STEPS)
    chances = 1 / torch.bincount(task.targets)[task.targets]
    for _ in range(rounds):
        for batch in torch.multinomial(chances, steps * batch_size, replacement=True).view(steps, -1):
            take_step(optimiser, loss, batch)
