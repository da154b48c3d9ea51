"""Precision against coverage as `--min-confidence` falls, and the value that keeps a promised precision."""

from dataclasses import dataclass

import numpy as np

from zsl_edge.evaluation.metrics import Flags, Indices
from zsl_runtime.core.arrays import Reals

_DEVIATIONS = 1.645  # of a one-sided 95% bound


@dataclass(frozen=True)
class OperatingPoint:
    """Shares are from 0 to 1. Nothing labelled has no precision."""

    min_confidence: float | None  # None if a target cannot be reached
    precision: float | None  # of the labelled images, those whose label is right
    coverage: float  # of all images, those that get a label


@dataclass(frozen=True)
class PrecisionCurve:
    """A point for each distinct confidence, from the highest down."""

    confidences: Reals
    labelled: Indices
    right: Indices
    images: int

    @classmethod
    def of(cls, confidences: Reals, fits: Flags, is_right: Flags) -> "PrecisionCurve":
        """An image that no label `fits` is unknown whatever its confidence."""
        negated, groups = np.unique(-confidences[fits], return_inverse=True)
        labelled, right = (
            np.bincount(groups[part], minlength=len(negated)) for part in (np.s_[:], is_right[fits])
        )
        return cls(-negated, labelled.cumsum(), right.cumsum(), len(fits))

    @property
    def assured(self) -> Reals:
        """At each point, the precision that new images should reach: Wilson's lower bound."""
        right, count, square = self.right, self.labelled, _DEVIATIONS**2
        spread = _DEVIATIONS * np.sqrt(right * (count - right) / count + square / 4)
        bounds: Reals = (right + square / 2 - spread) / (count + square)
        return bounds

    def at(self, min_confidence: float) -> OperatingPoint:
        if not (points := int(np.sum(self.confidences >= min_confidence))):
            return OperatingPoint(min_confidence, None, 0)
        labelled, right = int(self.labelled[points - 1]), int(self.right[points - 1])
        return OperatingPoint(min_confidence, right / labelled, labelled / self.images)

    def reaching(self, target: float) -> OperatingPoint:
        """The one that covers most."""
        reached = self.confidences[self.assured >= target]
        return self.at(float(reached[-1])) if len(reached) else OperatingPoint(None, None, 0)


def fewest_images_for(target: float) -> int:
    """That must all be right to assure it."""
    return int(np.ceil(_DEVIATIONS**2 * target / (1 - target)))
