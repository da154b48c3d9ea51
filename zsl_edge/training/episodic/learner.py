"""Gradient descent on episodes, which keeps the weights that did best on held-out classes."""

import copy
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import adamw, take_step
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.episodic.conv4 import Conv4
from zsl_edge.training.episodic.network import EpisodicHead
from zsl_edge.training.episodic.pictures import vary
from zsl_edge.training.episodic.sampler import Batch, Counts, Sampler
from zsl_edge.training.episodic.validation import HeldOutEpisodes
from zsl_edge.training.options import ImageKind
from zsl_runtime.core.progress import stage

_VALIDATIONS = 10
_WARM_UP = 0.1
_WEIGHT_DECAY = 0.05
_IMAGES_AT_ONCE = 128


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    passes: int  # over the images, within the next two
    fewest_steps: int
    most_steps: int

    def steps(self, sampler: Sampler) -> int:
        wanted = self.passes * sum(map(len, sampler.classes)) // sampler.images_a_step
        return min(max(wanted, self.fewest_steps), self.most_steps)


SCHEDULES = {
    None: Schedule(2e-4, 10, 100, 2_000),
    ImageKind.DRAWINGS: Schedule(4e-3, 100, 300, 15_000),
    ImageKind.PHOTOS: Schedule(2e-3, 50, 100, 4_000),
}


@dataclass(frozen=True)
class Best:
    episodes: int  # that it had trained on
    one_shot: float
    most_shots: float


class Learner(nn.Module):
    """Its inputs are pixels of a `kind`, or with none a pretrained encoder's vectors."""

    def __init__(self, head: EpisodicHead, kind: ImageKind | None, device: str) -> None:
        super().__init__()
        self.head, self.kind, self.device = head, kind, torch.device(device)
        self.encoder = Conv4(kind) if kind else nn.Identity()
        self.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def vectors(self, inputs: Tensor) -> Tensor:
        parts = torch.split(inputs, _IMAGES_AT_ONCE)
        return torch.cat([unit(self.encoder(part.to(self.device))) for part in parts])

    def loss(self, inputs: Tensor, batch: Batch) -> Tensor:
        chosen = inputs[batch.images.flatten(1)].to(self.device)
        chosen = vary(chosen, self.kind) if self.kind else chosen.flatten(0, 1)
        with torch.autocast(self.device.type, torch.bfloat16, bool(self.kind) and _has_bf16(self.device)):
            images, examples = self.head(unit(self.encoder(chosen)))
            scores = self.head.scores(images, examples, batch.supports.to(self.device))
        ways = scores.shape[3]
        same = torch.eye(ways, device=self.device).expand_as(scores)
        if self.head.comparer.pools_examples:
            return (scores.sigmoid() - same).square().sum(dim=3).mean()
        balance = same + (1 - same) / (ways - 1)
        return nn.functional.binary_cross_entropy_with_logits(scores, same, ways * balance)

    def learn(self, inputs: Tensor, sampler: Sampler, steps: int, held_out: HeldOutEpisodes) -> Best:
        rate, random = SCHEDULES[self.kind].learning_rate, np.random.default_rng(torch.initial_seed())
        optimiser = adamw(self, rate, _WEIGHT_DECAY)
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: _one_cycle((step + 0.5) / steps)
        )
        counts = Counts.MIXED if self.head.comparer.pools_examples else Counts.ONE
        stops = {math.ceil(steps * (number + 1) / _VALIDATIONS) for number in range(_VALIDATIONS)}
        best, weights = Best(0, -1, -1), self.state_dict()
        with stage("Training on episodes", steps) as advance:
            for step in range(1, steps + 1):
                take_step(optimiser, partial(self.train().loss, inputs), sampler.draw(random, counts))
                scheduler.step()
                if step in stops:
                    vectors = self.eval().vectors(held_out.inputs)
                    one, most = (held_out.accuracy(self.head, vectors, n) for n in (Counts.ONE, Counts.MOST))
                    if one + most >= best.one_shot + best.most_shots:
                        best = Best(step * sampler.episodes_a_step, one, most)
                        weights = copy.deepcopy(self.state_dict())
                advance()
        self.load_state_dict(weights)
        return best


def _one_cycle(done: float) -> float:
    return min(done / _WARM_UP, (1 + math.cos(math.pi * max(0, done - _WARM_UP) / (1 - _WARM_UP))) / 2)


def _has_bf16(device: torch.device) -> bool:
    """Where it is only emulated, it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
