"""Image vectors to rows with tags: every label that fits, and not only the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import sigmoid
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.tags import Tagger, TagScores
from zsl_runtime.pipeline.decide import CLOSE_CALL, DECIMALS, Decider, best_first
from zsl_runtime.pipeline.rows import Candidate, Row, Tag

NOT_ADAPTED = "--adapt takes each image to have one label, so it cannot go with --multi-label."
_BOX_DECIMALS = 4


@dataclass(frozen=True)
class TagDecider(Decider):
    """Labels do not compete, so a label's score is its fit."""

    tagger: Tagger

    def rows_of_images(self, images: Sequence[Part]) -> Iterator[Row]:
        origins = (image.origin for image in images)
        return map(self.row_with_tags, origins, self.tagger.score(images), (image.crop for image in images))

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Whether each one's tags, and which of them is first, would stand."""
        return np.array(list(map(self._is_sure, self.tagger.score(drafts))))

    def _is_sure(self, scores: TagScores) -> bool:
        ranked = -np.sort(-scores.log_odds)
        least, most = (
            np.sum(sigmoid(ranked + off) >= self.policy.least_fit_of_a_tag)
            for off in (-CLOSE_CALL, CLOSE_CALL)
        )
        has_leader = (ranked[1:] <= ranked[0] - CLOSE_CALL).all()
        return bool(least == most and (has_leader or not (most or self.policy.closed_set)))

    def row_with_tags(self, origin: Origin, scores: TagScores, crop: UnitBox | None = None) -> Row:
        policy, fits = self.policy, sigmoid(scores.log_odds).round(DECIMALS)
        count = max(int(np.sum(fits >= policy.least_fit_of_a_tag)), policy.closed_set)
        (best,) = best_first(scores.log_odds[None], max(policy.top_k, count))
        ranked = [
            Candidate(self.head.labels[index].name, fit)
            for index, fit in zip(best.tolist(), fits[best].tolist(), strict=True)
        ]
        tags = tuple(
            Tag(found.label, found.score, _within(scores.box(index), crop or origin.box))
            for found, index in zip(ranked[:count], best, strict=False)
        )
        novelty = scores.novelty_log_odds
        return Row(
            **vars(origin),
            status="ok" if tags else "unknown",
            label=tags[0].label if tags else None,
            score=ranked[0].score,
            fit=ranked[0].score,
            novelty=None if novelty is None else round(float(sigmoid(novelty)), DECIMALS),
            top=tuple(ranked[: policy.top_k]),
            tags=tags,
        )


def _within(box: UnitBox | None, part: UnitBox | None) -> UnitBox | None:
    """From fractions of the `part` that the encoder saw, to fractions of the picture."""
    if box is None:
        return None
    (x, y, width, height), (left, top, across, down) = box, part or (0, 0, 1, 1)
    # By its edges, so that rounding cannot push it out of the picture.
    x, y, right, bottom = (
        round(edge, _BOX_DECIMALS)
        for edge in (
            left + x * across,
            top + y * down,
            left + (x + width) * across,
            top + (y + height) * down,
        )
    )
    return x, y, round(right - x, _BOX_DECIMALS), round(bottom - y, _BOX_DECIMALS)
