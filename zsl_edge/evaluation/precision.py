"""Precision against coverage as `--min-confidence` falls, and the value that keeps a promised precision."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zsl_edge.evaluation.metrics import Flags, Indices
from zsl_runtime.core.arrays import Reals
from zsl_runtime.core.display import counted

_DEVIATIONS = 1.645  # of a one-sided 95% bound
_USUAL_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)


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


@dataclass(frozen=True)
class Tradeoff:
    """The point on a curve at which an evaluation stands, and what other points would give."""

    curve: PrecisionCurve
    default: float  # the least confidence if there is no target, or it cannot be reached
    target: float | None = None
    true_tags: int | None = None  # with these, what precision costs is recall, and not coverage

    @cached_property
    def chosen(self) -> OperatingPoint:
        return (
            self.curve.reaching(self.target)
            if self.target and not self.is_missed
            else self.curve.at(self.default)
        )

    @property
    def is_missed(self) -> bool:
        return self.target is not None and self.curve.reaching(self.target).min_confidence is None

    @property
    def cost(self) -> str:
        return "recall" if self.true_tags else "coverage"

    def share_at(self, point: OperatingPoint) -> float:
        """Its coverage or recall."""
        if not self.true_tags:
            return point.coverage
        return (point.precision or 0) * point.coverage * self.curve.images / self.true_tags

    def steps(self) -> list[tuple[float, OperatingPoint]]:
        """Precisions that can be assured, up to the most that can, and the point for each."""
        if not len(self.curve.labelled):
            return []
        most = math.floor(100 * self.curve.assured.max()) / 100
        targets = sorted({*_USUAL_TARGETS, most, self.target or most})
        highest_at = {self.curve.reaching(target): target for target in targets if target}
        return [(target, point) for point, target in highest_at.items() if point.min_confidence is not None]

    def advice(self) -> str:
        """On the target, if there is one."""
        if self.target is None:
            return ""
        if not self.is_missed:
            return f"For a precision of {self.target:g} on new images like these, {self._use(self.chosen)}"
        given, fewest = int(self.curve.labelled.max(initial=0)), fewest_images_for(self.target)
        cause = (
            f"they get at most {counted(given, 'label')}, and it takes {fewest:,} right ones to be sure of it"
            if given < fewest
            else "too many of the surest labels are wrong. Give --examples, or evaluate on more images"
        )
        best = [
            f" The most that they assure is {most:g}: {self._use(point)}" for most, point in self.steps()[-1:]
        ]
        return (
            f"A precision of {self.target:g} cannot be reached with these images: {cause}.{''.join(best)} "
            f"The other figures are those of --min-confidence {self.default:g}."
        )

    def _use(self, point: OperatingPoint) -> str:
        share = self.share_at(point)
        return f"use --min-confidence {point.min_confidence:g}. The {self.cost} is then {share:.0%}."


def fewest_images_for(target: float) -> int:
    """That must all be right to assure it."""
    return int(np.ceil(_DEVIATIONS**2 * target / (1 - target)))
