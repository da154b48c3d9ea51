"""The zero-shot metrics of Xian et al. 2018 and Chao et al. 2016. All are means over classes, in percent."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Metrics:
    """None where the data has no images of the kind that a metric needs."""

    accuracy: float
    zsl: float | None
    unseen: float | None
    seen: float | None
    harmonic: float | None
    ausuc: float | None


@dataclass(frozen=True)
class Curve:
    """Seen and unseen accuracy as a penalty on seen labels grows. Point i holds from `penalties[i]` on."""

    penalties: Reals
    seen: Reals
    unseen: Reals

    @property
    def area(self) -> float:
        return float(np.sum(np.diff(self.unseen) * (self.seen[1:] + self.seen[:-1]) / 2) / 100)

    def harmonic_at(self, penalties: Reals) -> Reals:
        points = np.searchsorted(self.penalties, penalties, side="left") - 1
        harmonic: Reals = harmonic_mean(self.seen[points], self.unseen[points])
        return harmonic


def harmonic_mean(seen: Any, unseen: Any) -> Any:
    return 2 * seen * unseen / np.maximum(seen + unseen, 1e-12)


def percent_of(flags: Flags) -> float | None:
    return 100 * float(flags.mean()) if len(flags) else None


def auroc(scores: Reals, is_positive: Flags) -> float | None:
    """The chance, from 0 to 1, that a positive outscores a negative. A tie counts half."""
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    if not (len(positives) and len(negatives)):
        return None
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / (2 * len(negatives)))


@dataclass(frozen=True)
class Outcomes:
    """What the metrics need of each image: its best seen and unseen labels, and the former's lead."""

    is_seen: Flags  # for each label
    truth: Indices
    best_seen: Indices
    best_unseen: Indices
    lead: Reals

    @classmethod
    def of(cls, logits: Reals, truth: Indices, is_seen: Flags) -> "Outcomes":
        seen, unseen = np.where(is_seen, logits, -np.inf), np.where(is_seen, -np.inf, logits)
        return cls(
            is_seen, truth, seen.argmax(axis=1), unseen.argmax(axis=1), seen.max(axis=1) - unseen.max(axis=1)
        )

    @classmethod
    def joined(cls, parts: "list[Outcomes]") -> "Outcomes":
        columns = zip(
            *((part.truth, part.best_seen, part.best_unseen, part.lead) for part in parts), strict=True
        )
        return cls(parts[0].is_seen, *map(np.concatenate, columns))

    def subset(self, kept: Flags) -> "Outcomes":
        return Outcomes(
            self.is_seen, self.truth[kept], self.best_seen[kept], self.best_unseen[kept], self.lead[kept]
        )

    def predictions(self) -> Indices:
        return np.where(self.lead >= 0, self.best_seen, self.best_unseen)

    def metrics(self) -> Metrics:
        right, of_seen = self.predictions() == self.truth, self.is_seen[self.truth]
        seen, unseen = self._mean(right, of_seen), self._mean(right, ~of_seen)
        curve = self.curve()
        return Metrics(
            accuracy=float(self._weights(np.ones_like(of_seen)) @ right),
            zsl=self._mean(self.best_unseen == self.truth, ~of_seen),
            unseen=unseen,
            seen=seen,
            harmonic=float(harmonic_mean(seen, unseen)) if curve else None,
            ausuc=curve.area if curve else None,
        )

    def curve(self) -> Curve | None:
        """Exact: images change sides in the order of their leads, ties together."""
        of_seen = self.is_seen[self.truth]
        if of_seen.all() or not of_seen.any():
            return None
        leads, group = np.unique(self.lead, return_inverse=True)
        lost = np.bincount(group, self._weights(of_seen) * (self.best_seen == self.truth))
        gained = np.bincount(group, self._weights(~of_seen) * (self.best_unseen == self.truth))
        return Curve(
            np.r_[-np.inf, leads], np.r_[np.cumsum(lost[::-1])[::-1], 0], np.r_[0, np.cumsum(gained)]
        )

    def _weights(self, counted: Flags) -> Reals:
        """Each counted class gets an equal share of 100, split among its images."""
        shares = counted / np.bincount(self.truth)[self.truth]
        weights: Reals = 100 * shares / shares.sum()
        return weights

    def _mean(self, right: Flags, counted: Flags) -> float | None:
        return float(self._weights(counted) @ right) if counted.any() else None
