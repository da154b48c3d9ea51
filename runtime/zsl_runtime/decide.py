"""An image vector to a row: the best labels, and whether any of them fits."""

from dataclasses import dataclass, replace

import numpy as np

from zsl_runtime.arrays import Floats
from zsl_runtime.errors import ImageError, ZslError
from zsl_runtime.fit import sigmoid
from zsl_runtime.image_encoder import check_finite
from zsl_runtime.rows import Candidate, Embedded, Row, error_row
from zsl_runtime.verdict import Head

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

    def decide(self, image: Embedded) -> Row:
        return replace(self.row(image.source, image.vector), time=image.time, captured=image.captured)

    def row(self, source: str | None, image_vector: Floats) -> Row:
        try:
            logits, fit, novel = self.head.judge(check_finite(image_vector))
        except ImageError as error:
            return error_row(source, str(error))
        odds = np.exp(logits - logits.max())
        scores = odds / odds.sum()
        top = tuple(
            Candidate(self.head.labels[index].name, round(float(scores[index]), _DECIMALS))
            for index in np.argsort(-logits, kind="stable")[: self.policy.top_k]
        )
        # Rounded first, so that the printed fit and the status always agree.
        fit, novelty = round(fit, _DECIMALS), None if novel is None else round(sigmoid(novel), _DECIMALS)
        row = Row(source=source, status="unknown", score=top[0].score, fit=fit, novelty=novelty, top=top)
        if self.policy.closed_set or fit >= self.policy.threshold:
            return replace(row, status="ok", label=top[0].label)
        return row
