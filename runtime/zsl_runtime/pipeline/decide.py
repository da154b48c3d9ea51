"""Image vectors to rows: the best labels, and whether any of them fits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle.manifest import Manifest
from zsl_runtime.core.arrays import Floats, Reals, sigmoid
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.rows import Candidate, Row

Batch = Sequence[Embedded | Failure | EndOfVideo]

DECIMALS = 6
# In logits and log-odds: a draft that is nearer than this to another answer is run again exactly.
CLOSE_CALL = 1.0


@dataclass(frozen=True)
class Policy:
    top_k: int = 5
    threshold: float = 0.5
    closed_set: bool = False
    min_confidence: float = 0.0

    @classmethod
    def of(
        cls,
        manifest: Manifest | None,
        threshold: float | None,
        min_confidence: float | None,
        top_k: int = top_k,
        closed_set: bool = False,
    ) -> "Policy":
        """A threshold that is not given is the bundle's, else the default. With no bundle it only checks."""
        if threshold is None:
            threshold = manifest.threshold if manifest and manifest.threshold is not None else cls.threshold
        if min_confidence is None:
            min_confidence = (manifest and manifest.min_confidence) or 0
        return cls(top_k, threshold, closed_set, min_confidence)

    def __post_init__(self) -> None:
        if self.top_k < 1:
            raise ZslError(f"--top-k must be 1 or more, not {self.top_k}.")
        for name, share in (("threshold", self.threshold), ("min-confidence", self.min_confidence)):
            if not 0 <= share <= 1:
                raise ZslError(f"--{name} must be between 0 and 1, not {share}.")

    @property
    def least_fit_of_a_tag(self) -> float:
        """A tag has no rivals, so its fit is all of its confidence."""
        return max(self.threshold, self.min_confidence)

    def accepts(self, score: float, fit: float) -> bool:
        return self.closed_set or (fit >= self.threshold and confidence(score, fit) >= self.min_confidence)


def confidence(score: float, fit: float) -> float:
    """It ranks rows by how often they are right far better than either alone."""
    return round(score * fit, DECIMALS)


@dataclass(frozen=True)
class Decider:
    head: Head
    policy: Policy

    def for_image(self, image: Embedded) -> "Decider":
        return self

    def is_sure(self, draft: Embedded) -> bool:
        """Whether its status and label would stand if its logits and fit were off by `CLOSE_CALL`."""
        (scores,) = self.head.in_batches(draft.vector[None], np.array([draft.is_blank]))
        novelty, is_seen = scores.novelty_log_odds, self.head.is_seen
        # A gate that routes hard hides from the logits how near it was to the other side.
        if novelty is not None and abs(novelty[0]) < CLOSE_CALL and is_seen.any() and not is_seen.all():
            return False
        # Nor do they show how near the leader is to being ruled out, and to falling behind a label that fits.
        leader_fit, best_fit = scores.fit_log_odds[0, scores.logits[0].argmax()], scores.fit_log_odds.max()
        if abs(leader_fit) < CLOSE_CALL <= best_fit:
            return False
        rivals = np.sort(scores.logits[0])
        rivals = rivals[:-1] - rivals[-1]
        log_odds = np.array([-np.logaddexp.reduce(rivals, initial=-np.inf), best_fit])
        at_worst, at_best = (
            self.policy.accepts(*sigmoid(log_odds + off)) for off in (-CLOSE_CALL, CLOSE_CALL)
        )
        return not at_best or bool(at_worst and (rivals <= -CLOSE_CALL).all())

    def rows(self, batch: Batch) -> Iterator[Row | EndOfVideo]:
        rows = self.rows_of_images([item for item in batch if isinstance(item, Embedded)])
        for item in batch:
            if isinstance(item, Failure):
                yield Row(**vars(item.origin), status="error", error=item.cause)
            else:
                yield next(rows) if isinstance(item, Embedded) else item

    def rows_of_images(self, images: Sequence[Embedded]) -> Iterator[Row]:
        vectors, is_blank = np.array([image.vector for image in images]), [image.is_blank for image in images]
        return self.decide(vectors, [image.origin for image in images], np.array(is_blank))

    def decide(
        self,
        vectors: Floats,
        origins: Iterable[Origin] | None = None,
        is_blank: NDArray[np.bool_] | None = None,
    ) -> Iterator[Row]:
        remaining = repeat(Origin(None)) if origins is None else iter(origins)
        for scores in self.head.in_batches(vectors, is_blank):
            yield from self.rows_of(scores, remaining)

    def rows_of(self, scores: Scores, origins: Iterator[Origin]) -> Iterator[Row]:
        novelty = scores.novelty_log_odds
        novelties = repeat(None) if novelty is None else sigmoid(novelty).tolist()
        for logits, fit, novel in zip(scores.logits, scores.fit.tolist(), novelties, strict=False):
            yield self._row(next(origins), logits, fit, novel)

    def _row(self, origin: Origin, logits: Reals, fit: float, novelty: float | None) -> Row:
        best = best_first(logits, self.policy.top_k)
        odds = np.exp(logits - logits[best[0]])
        top = tuple(
            Candidate(self.head.labels[index].name, round(score, DECIMALS))
            for index, score in zip(best.tolist(), (odds[best] / odds.sum()).tolist(), strict=True)
        )
        fit = round(fit, DECIMALS)  # first, so that the printed fit and the status always agree
        fits = self.policy.accepts(top[0].score, fit)
        return Row(
            **vars(origin),
            status="ok" if fits else "unknown",
            label=top[0].label if fits else None,
            score=top[0].score,
            fit=fit,
            novelty=None if novelty is None else round(novelty, DECIMALS),
            top=top,
        )


@dataclass(frozen=True)
class DeciderByImage(Decider):
    """For images that need different heads, of the same labels."""

    choose: Callable[[Embedded], Decider]

    def for_image(self, image: Embedded) -> Decider:
        return self.choose(image)

    def rows_of_images(self, images: Sequence[Embedded]) -> Iterator[Row]:
        chosen = list(map(self.choose, images))
        rows = {
            key: decider.rows_of_images(
                [image for image, its in zip(images, chosen, strict=True) if its is decider]
            )
            for key, decider in {id(decider): decider for decider in chosen}.items()
        }
        return (next(rows[id(decider)]) for decider in chosen)


def best_first(logits: Reals, count: int) -> NDArray[np.intp]:
    """The start of a stable sort, without sorting the rest."""
    place = max(0, len(logits) - count)
    leaders: NDArray[np.intp] = (~(logits < np.partition(logits, place)[place])).nonzero()[0]
    return leaders.take((-logits[leaders]).argsort(kind="stable")[:count])
