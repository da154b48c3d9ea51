"""Image vectors to rows: the best labels, and whether any of them fits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import islice, repeat
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle.manifest import Manifest
from zsl_runtime.core.arrays import Reals, sigmoid
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.windows import box_around_best
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.options import LabelOptions
from zsl_runtime.pipeline.rows import Candidate, Row, Tag

Batch = Sequence[Part | Failure | EndOfVideo]

_Shares = TypeVar("_Shares", float, Reals)

DECIMALS = 6
# In logits and log-odds: a draft that is nearer than this to another answer is run again exactly.
CLOSE_CALL = 1.0


@dataclass(frozen=True)
class Policy:
    top_k: int = LabelOptions.top_k
    threshold: float = 0.5
    closed_set: bool = False
    min_confidence: float = 0.0

    @classmethod
    def of(cls, manifest: Manifest, options: LabelOptions) -> "Policy":
        """What the options leave open is as the bundle was exported, or else the default."""
        given = {
            own.name: value
            for source in (manifest, options)
            for own in fields(cls)
            if (value := getattr(source, own.name, None)) is not None
        }
        return cls(**given)

    @property
    def least_fit_of_a_tag(self) -> float:
        """A tag has no rivals, so its fit is all of its confidence."""
        return max(self.threshold, self.min_confidence)

    def accepts(self, scores: Reals, fits: Reals) -> NDArray[np.bool_]:
        is_confident = confidence(scores, fits) >= self.min_confidence
        accepted: NDArray[np.bool_] = ((fits >= self.threshold) & is_confident) | self.closed_set
        return accepted


def confidence(score: _Shares, fit: _Shares) -> _Shares:
    """It ranks rows by how often they are right far better than either alone."""
    return cast(_Shares, np.round(score * fit, DECIMALS))


@dataclass(frozen=True)
class Decider:
    head: Head
    policy: Policy

    def for_image(self, image: Part) -> "Decider":
        return self

    def scores(self, images: Sequence[Part]) -> Iterator[Scores]:
        return self.head.in_batches(*stacked(images), [image.windows for image in images])

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Whether each one's answer would stand if its logits and fits were off by `CLOSE_CALL`."""
        check = self._are_sure_of_tags if self.head.gives_tags else self._are_sure
        return np.concatenate(list(map(check, self.scores(drafts))))

    def _are_sure_of_tags(self, scores: Scores) -> NDArray[np.bool_]:
        ranked = np.sort(scores.fit_log_odds)
        least, most = (
            np.sum(sigmoid(ranked + off) >= self.policy.least_fit_of_a_tag, axis=1)
            for off in (-CLOSE_CALL, CLOSE_CALL)
        )
        has_leader = (ranked[:, :-1] <= ranked[:, -1:] - CLOSE_CALL).all(axis=1)
        sure: NDArray[np.bool_] = (least == most) & (has_leader | (most + self.policy.closed_set == 0))
        return sure

    def _are_sure(self, scores: Scores) -> NDArray[np.bool_]:
        ranked, best_fit = np.sort(scores.logits), scores.fit_log_odds.max(axis=1)
        rivals = ranked[:, :-1] - ranked[:, -1:]
        log_odds = np.array([-np.logaddexp.reduce(rivals, axis=1, initial=-np.inf), best_fit])
        at_worst, at_best = (
            self.policy.accepts(*sigmoid(log_odds + off)) for off in (-CLOSE_CALL, CLOSE_CALL)
        )
        sure: NDArray[np.bool_] = ~at_best | (at_worst & (rivals <= -CLOSE_CALL).all(axis=1))
        # A gate that routes hard hides from the logits how near it was to the other side.
        novelty, is_seen = scores.novelty_log_odds, self.head.is_seen
        if novelty is not None and is_seen.any() and not is_seen.all():
            sure &= abs(novelty) >= CLOSE_CALL
        # Nor do they show how near the leader is to being ruled out, and to falling behind a label that fits.
        leader_fit = scores.fit_log_odds[np.arange(len(sure)), scores.logits.argmax(axis=1)]
        sure &= (abs(leader_fit) >= CLOSE_CALL) | (best_fit < CLOSE_CALL)
        return sure

    def rows(self, batch: Batch) -> Iterator[Row | EndOfVideo]:
        rows = self.rows_of_images([item for item in batch if isinstance(item, Part)])
        for item in batch:
            if isinstance(item, Failure):
                yield Row(**vars(item.origin), status="error", error=item.cause)
            else:
                yield next(rows) if isinstance(item, Part) else item

    def rows_of_images(self, images: Sequence[Part]) -> Iterator[Row]:
        remaining = iter(images)
        for scores in self.scores(images):
            yield from self.rows_of(scores, list(islice(remaining, len(scores.logits))))

    def rows_of(self, scores: Scores, images: Sequence[Part]) -> Iterator[Row]:
        policy, labels, counts = self.policy, self.head.labels, np.zeros(len(images), int)
        # Rounded first, so that the printed figures and the status always agree.
        if self.head.gives_tags:  # they do not compete, so a tag's score is its fit
            logits, shares = scores.fit_log_odds, sigmoid(scores.fit_log_odds).round(DECIMALS)
            counts = np.sum(shares >= policy.least_fit_of_a_tag, axis=1).clip(min=int(policy.closed_set))
            best = best_first(logits, max(policy.top_k, counts.max()))
            shares = np.take_along_axis(shares, best, axis=1)
            fits, accepted = shares[:, 0], counts > 0
        else:
            logits = np.ascontiguousarray(scores.logits)
            best, odds = best_first(logits, policy.top_k), np.exp(logits - logits.max(axis=1, keepdims=True))
            shares = np.take_along_axis(odds, best, axis=1) / odds.sum(axis=1, keepdims=True)
            shares, fits = shares.astype(np.float64).round(DECIMALS), scores.fit.round(DECIMALS)
            accepted = policy.accepts(shares[:, 0], fits)
        novelty = scores.novelty_log_odds
        novelties = repeat(None) if novelty is None else sigmoid(novelty).round(DECIMALS).tolist()
        columns = best.tolist(), shares.tolist(), fits.tolist(), accepted.tolist(), novelties, counts
        for row, (image, indices, own_shares, fit, is_accepted, novel, count) in enumerate(
            zip(images, *columns, strict=False)
        ):
            top = tuple(map(Candidate, [labels[index].name for index in indices], own_shares))
            yield Row(
                **vars(image.origin),
                status="ok" if is_accepted else "unknown",
                label=top[0].label if is_accepted else None,
                score=top[0].score,
                fit=fit,
                novelty=novel,
                top=top[: policy.top_k],
                tags=_tags(scores, row, image, top[:count], indices) if self.head.gives_tags else None,
            )


def _tags(
    scores: Scores, row: int, image: Part, given: Sequence[Candidate], columns: list[int]
) -> tuple[Tag, ...]:
    by_window, part = scores.by_window, image.crop or image.origin.box
    return tuple(
        Tag(
            one.label,
            one.score,
            None if by_window is None else box_around_best(by_window[row, :, column], part),
        )
        for one, column in zip(given, columns, strict=False)
    )


@dataclass(frozen=True)
class DeciderByImage(Decider):
    """For images that need different heads, of the same labels."""

    choose: Callable[[Part], Decider]

    def for_image(self, image: Part) -> Decider:
        return self.choose(image)

    def rows_of_images(self, images: Sequence[Part]) -> Iterator[Row]:
        chosen = list(map(self.choose, images))
        rows = {
            key: decider.rows_of_images(
                [image for image, its in zip(images, chosen, strict=True) if its is decider]
            )
            for key, decider in {id(decider): decider for decider in chosen}.items()
        }
        return (next(rows[id(decider)]) for decider in chosen)


def best_first(logits: Reals, count: int) -> NDArray[np.intp]:
    """For each row the start of a stable sort, without sorting the rest."""
    count = min(count, logits.shape[1])
    rows, columns = (~(logits < np.partition(logits, -count)[:, -count, None])).nonzero()
    ranked = columns[np.lexsort((-logits[rows, columns], rows))]
    best: NDArray[np.intp] = ranked[np.searchsorted(rows, np.arange(len(logits)))[:, None] + np.arange(count)]
    return best
