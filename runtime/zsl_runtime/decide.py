"""An image vector to a row: the best labels, and whether any of them fits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zsl_runtime.arrays import Floats
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import ZslError
from zsl_runtime.fit import NameFit
from zsl_runtime.labels import Label
from zsl_runtime.match import MatchScorer
from zsl_runtime.rows import Candidate, Row, error_row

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


class Decider:
    def __init__(self, bundle: Bundle, labels: Sequence[Label], vectors: Floats, policy: Policy) -> None:
        self._names = [label.name for label in labels]
        self._scorer = MatchScorer(vectors, bundle.manifest.head)
        self._fit = NameFit(bundle, labels)
        self._policy = policy

    def row(self, source: str | None, image_vector: Floats) -> Row:
        if not np.isfinite(image_vector).all():
            return error_row(source, "the encoder gave a non-finite embedding")
        logits, order = self._scorer.rank(image_vector)
        odds = np.exp(logits - logits[0])
        scores = odds[: self._policy.top_k] / odds.sum()
        top = tuple(
            Candidate(self._names[index], round(float(score), _DECIMALS))
            for index, score in zip(order, scores, strict=False)
        )
        # Rounded first, so that the printed fit and the status always agree.
        fit = round(self._fit.of(image_vector, logits[0]), _DECIMALS)
        if self._policy.closed_set or fit >= self._policy.threshold:
            return Row(source=source, status="ok", label=top[0].label, score=top[0].score, fit=fit, top=top)
        return Row(source=source, status="unknown", score=top[0].score, fit=fit, top=top)
