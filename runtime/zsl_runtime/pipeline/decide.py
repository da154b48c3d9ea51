"""Image vectors to rows: the best labels, and whether any of them fits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, sigmoid
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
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

    def rows(self, batch: Batch) -> Iterator[Row | EndOfVideo]:
        images = [item for item in batch if isinstance(item, Embedded)]
        vectors, is_blank = np.array([image.vector for image in images]), [image.is_blank for image in images]
        rows = self.decide(vectors, [image.origin for image in images], np.array(is_blank))
        for item in batch:
            if isinstance(item, Failure):
                yield Row(**vars(item.origin), status="error", error=item.cause)
            else:
                yield next(rows) if isinstance(item, Embedded) else item

    def decide(
        self,
        vectors: Floats,
        origins: Iterable[Origin] | None = None,
        is_blank: NDArray[np.bool_] | None = None,
    ) -> Iterator[Row]:
        remaining = repeat(Origin(None)) if origins is None else iter(origins)
        for scores in self.head.in_batches(vectors, is_blank):
            novelty = scores.novelty_log_odds
            novelties = repeat(None) if novelty is None else sigmoid(novelty).tolist()
            for logits, fit, novel in zip(scores.logits, scores.fit.tolist(), novelties, strict=False):
                yield self._row(next(remaining), logits, fit, novel)

    def _row(self, origin: Origin, logits: Reals, fit: float, novelty: float | None) -> Row:
        best = _best_first(logits, self.policy.top_k)
        odds = np.exp(logits - logits[best[0]])
        top = tuple(
            Candidate(self.head.labels[index].name, round(score, _DECIMALS))
            for index, score in zip(best.tolist(), (odds[best] / odds.sum()).tolist(), strict=True)
        )
        fit = round(fit, _DECIMALS)  # first, so that the printed fit and the status always agree
        fits = self.policy.closed_set or fit >= self.policy.threshold
        return Row(
            **vars(origin),
            status="ok" if fits else "unknown",
            label=top[0].label if fits else None,
            score=top[0].score,
            fit=fit,
            novelty=None if novelty is None else round(novelty, _DECIMALS),
            top=top,
        )


def _best_first(logits: Reals, count: int) -> NDArray[np.intp]:
    """The start of a stable sort, without sorting the rest."""
    place = max(0, len(logits) - count)
    leaders: NDArray[np.intp] = (~(logits < np.partition(logits, place)[place])).nonzero()[0]
    return leaders.take((-logits[leaders]).argsort(kind="stable")[:count])
