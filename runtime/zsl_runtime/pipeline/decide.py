"""The one decision: from a head's logits and margins to a label, or to the reason why there is none.

docs/design/unknown.md explains it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle.manifest import Manifest
from zsl_runtime.core.arrays import Reals, sigmoid
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.head import Head, Margin, Scores
from zsl_runtime.heads.windows import box_around_best
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.known_pictures import KnownPictures
from zsl_runtime.pipeline.options import LabelOptions
from zsl_runtime.pipeline.rows import Candidate, Reason, Row, Tag

Batch = Sequence[Part | Failure | EndOfVideo]

DECIMALS = 6
# In logits and log-odds: a draft that is nearer than this to another answer is run again exactly.
CLOSE_CALL = 1.0

# By the number of tests that some label has passed: the margins in their order, and then confidence.
_MARGINS = tuple(Margin)
REASONS: tuple[Reason | None, ...] = ("blank", "empty", "empty", "other", "unsure", None)


@dataclass(frozen=True)
class Policy:
    top_k: int = LabelOptions.top_k
    threshold: float = 0.5
    closed_set: bool = False
    min_confidence: float = 0.4

    @classmethod
    def of(cls, manifest: Manifest, options: LabelOptions) -> "Policy":
        """What the options leave open is as the bundle was exported, or else the default."""
        given = {
            own.name: value
            for source in (manifest, options)
            for own in fields(cls)
            if (value := getattr(source, own.name, None)) is not None
        }
        # Whoever lowers the threshold wants more labels, which the default confidence must not hold back.
        given.setdefault("min_confidence", min(cls.min_confidence, given.get("threshold", 1)))
        return cls(**given)


class Decision(NamedTuple):
    """A row for each image. Figures are rounded as they are printed, so that they agree with the status."""

    ranks: Reals  # (images, labels): the logits of the labels that take part, or the log-odds of tags
    best: NDArray[np.intp]
    score: Reals  # of the best label
    fit: Reals  # its fit, or the largest if no label fits
    passed: NDArray[np.intp]  # an index into `REASONS`
    given: NDArray[np.intp]  # how many labels the row gets

    @property
    def confidence(self) -> Reals:
        return (self.score * self.fit).round(DECIMALS)


def decide(scores: Scores, policy: Policy, as_tags: bool = False) -> Decision:
    """The best label among those that fit, or all of them as tags. Nothing here branches on the data."""
    bar, logits = _log_odds(policy.threshold), scores.logits
    fits, best_fit = np.full_like(logits, np.inf, np.result_type(*scores.margins.values())), np.inf
    passed = np.zeros(len(logits), np.intp, like=logits)
    for margin in _MARGINS:
        if margin in scores.margins:
            best_fit = np.minimum(fits, scores.margins[margin], out=fits).max(axis=1)
        # A raised threshold asks more of a label, and must not call more pictures blank or empty.
        passed += best_fit >= (bar if margin is Margin.MATCH else min(bar, _log_odds(Policy.threshold)))
    any_fits, rows = best_fit >= bar, np.arange(len(logits))
    if as_tags:  # they do not compete, so a tag's fit is its score and all of its confidence
        ranks, best = fits, fits.argmax(axis=1)
        score = fit = sigmoid(best_fit).round(DECIMALS)
        given = np.sum(fits >= max(bar, _log_odds(policy.min_confidence)), axis=1)
    else:
        is_ruled_out = fits < np.where(any_fits & (not policy.closed_set), bar, -np.inf)[:, None].astype(
            fits.dtype
        )
        best = np.where(is_ruled_out, -np.inf, logits).argmax(axis=1)
        ranks = np.subtract(logits, logits[rows, best, None], order="C")
        # A label that was ahead but does not fit leaves the race. Those behind stay, as rivals.
        np.copyto(ranks, -np.inf, where=is_ruled_out & (ranks >= 0))
        score = (1 / np.exp(ranks).sum(axis=1)).astype(np.float64).round(DECIMALS)
        fit = sigmoid(np.where(any_fits | policy.closed_set, fits[rows, best], best_fit)).round(DECIMALS)
        given = (any_fits & ((score * fit).round(DECIMALS) >= policy.min_confidence)).astype(np.intp)
    given = np.maximum(given, int(policy.closed_set))
    return Decision(ranks, best, score, fit, np.where(given > 0, len(REASONS) - 1, passed), given)


def _log_odds(share: float) -> float:
    """The least at which a fit is printed as `share` or more."""
    least = (math.ceil(round(share * 10**DECIMALS, 3)) - 0.5) / 10**DECIMALS
    return math.log(least / (1 - least)) if least > 0 else -math.inf


@dataclass(frozen=True)
class Decider:
    head: Head
    policy: Policy
    known: KnownPictures | None = field(default=None, kw_only=True)

    def for_image(self, image: Part) -> "Decider":
        return self

    def scores(self, images: Sequence[Part]) -> Iterator[Scores]:
        windows, closer = [image.windows for image in images], [image.closer for image in images]
        return self.head.in_batches(*stacked(images), windows, closer)

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Whether each one's answer would stand if its logits and margins were off by `CLOSE_CALL`."""
        sure = np.concatenate(list(map(self._are_sure, self.scores(drafts))))
        return sure & ~self.known.may_include(drafts) if self.known else sure

    def _are_sure(self, scores: Scores) -> NDArray[np.bool_]:
        as_tags = self.head.gives_tags
        is_best = np.arange(len(self.head.labels)) == decide(scores, self.policy, as_tags).best[:, None]

        def if_off_by(error: float) -> Decision:
            margins = {margin: log_odds + error for margin, log_odds in scores.margins.items()}
            return decide(Scores(scores.logits + error * is_best, margins), self.policy, as_tags)

        worst, best = if_off_by(-CLOSE_CALL), if_off_by(CLOSE_CALL)
        sure: NDArray[np.bool_] = (worst.passed == best.passed) & (worst.given == best.given)
        lead = best.ranks.max(axis=1) - np.where(is_best, -np.inf, best.ranks).max(axis=1)
        sure &= (best.given == 0) | ((worst.best == best.best) & (lead >= CLOSE_CALL * (1 if as_tags else 2)))
        # A gate that routes hard hides from the logits how near it was to the other side.
        novelty, is_seen = scores.novelty_log_odds, self.head.is_seen
        if novelty is not None and is_seen.any() and not is_seen.all():
            sure &= abs(novelty) >= CLOSE_CALL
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
            some = list(islice(remaining, len(scores.logits)))
            yield from self.rows_of(self.known.applied(scores, some) if self.known else scores, some)

    def rows_of(self, scores: Scores, images: Sequence[Part]) -> Iterator[Row]:
        policy, labels, as_tags = self.policy, self.head.labels, self.head.gives_tags
        found = decide(scores, policy, as_tags)
        best = best_first(found.ranks, max(policy.top_k, found.given.max()))
        ranks = found.ranks[np.arange(len(best))[:, None], best]
        shares = (sigmoid(ranks) if as_tags else found.score[:, None] * np.exp(ranks)).round(DECIMALS)
        novelty = scores.novelty_log_odds
        novelties = repeat(None) if novelty is None else sigmoid(novelty).round(DECIMALS).tolist()
        columns = (column.tolist() for column in (best, shares, found.fit, found.passed, found.given))
        for row, (image, novel, indices, own_shares, fit, passed, count) in enumerate(
            zip(images, novelties, *columns, strict=False)
        ):
            top = tuple(map(Candidate, [labels[index].name for index in indices], own_shares))
            yield Row(
                **vars(image.origin) | {"box": image.looks[-1].origin.box},
                status="ok" if count else "unknown",
                label=top[0].label if count else None,
                score=top[0].score,
                fit=fit,
                novelty=novel,
                top=top[: policy.top_k],
                tags=_tags(scores, row, image, top[:count], indices) if as_tags else None,
                reason=REASONS[passed],
            )


def _tags(
    scores: Scores, row: int, image: Part, given: Sequence[Candidate], columns: list[int]
) -> tuple[Tag, ...]:
    def box_of(column: int) -> UnitBox | None:
        if scores.by_window is None:
            return None
        if np.isposinf((log_odds := scores.by_window[row, :, column])[0]):
            return image.looks[-1].origin.box
        return box_around_best(log_odds, image.crop or image.origin.box)

    return tuple(Tag(one.label, one.score, box_of(at)) for one, at in zip(given, columns, strict=False))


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
