"""An image vector to a row: the best labels, and whether any of them fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.heads.fit import sigmoid
from zsl_runtime.heads.head import Head
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.rows import Candidate, Row

Batch = Sequence[Embedded | Failure | EndOfVideo]

_DECIMALS = 6


@dataclass(frozen=True)
class Policy:
    top_k: int = 5
    threshold: float = 0.5
    closed_set: bool = False

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise ZslError(f"--top-k must be 1 or more, not {self.top_k}.")
        if not 0 <= self.threshold <= 1:
            raise ZslError(f"--threshold must be between 0 and 1, not {self.threshold}.")


@dataclass(frozen=True)
class Decider:
    head: Head
    policy: Policy

    def rows(self, batch: Batch) -> list[Row | EndOfVideo]:
        return [
            self.row(item.origin, item.vector)
            if isinstance(item, Embedded)
            else Row(**vars(item.origin), status="error", error=item.cause)
            if isinstance(item, Failure)
            else item
            for item in batch
        ]

    def row(self, origin: Origin, image_vector: Floats) -> Row:
        logits, fit, novel = self.head.judge(image_vector)
        best = _best_first(logits, self.policy.top_k)
        odds = np.exp(logits - logits[best[0]])
        top = tuple(
            Candidate(self.head.labels[index].name, round(score, _DECIMALS))
            for index, score in zip(best.tolist(), (odds[best] / odds.sum()).tolist(), strict=True)
        )
        # Rounded first, so that the printed fit and the status always agree.
        fit, novelty = round(fit, _DECIMALS), None if novel is None else round(sigmoid(novel), _DECIMALS)
        fits = self.policy.closed_set or fit >= self.policy.threshold
        return Row(
            **vars(origin),
            status="ok" if fits else "unknown",
            label=top[0].label if fits else None,
            score=top[0].score,
            fit=fit,
            novelty=novelty,
            top=top,
        )


def _best_first(logits: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The start of a stable sort, without sorting the rest."""
    place = max(0, len(logits) - count)
    leaders: NDArray[np.intp] = (~(logits < np.partition(logits, place)[place])).nonzero()[0]
    return leaders.take((-logits[leaders]).argsort(kind="stable")[:count])
