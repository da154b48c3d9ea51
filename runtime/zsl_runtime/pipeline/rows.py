"""The result for one image. Every field is always present, and None where it does not apply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from zsl_runtime.core.origin import UnitBox

Status = Literal["ok", "unknown", "error"]
# Why a row is unknown. docs/design/unknown.md explains each.
Reason = Literal["blank", "empty", "other", "unsure"]
FURTHER_TAG = "tag"  # in counts, the status of each tag after a row's first


@dataclass(frozen=True)
class Candidate:
    label: str
    score: float


@dataclass(frozen=True)
class Tag:
    label: str
    fit: float
    box: UnitBox | None


@dataclass(frozen=True, kw_only=True)
class Row:
    """A new field goes last, since programs may read a CSV's columns by their place."""

    source: str | None
    time: float | None = None
    end: float | None = None
    captured: str | None = None
    status: Status
    label: str | None = None
    score: float | None = None
    fit: float | None = None
    novelty: float | None = None
    top: tuple[Candidate, ...] | None = None
    error: str | None = None
    taken: str | None = None
    region: str | None = None
    box: UnitBox | None = None
    tags: tuple[Tag, ...] | None = None
    snapshot: str | None = None
    reason: Reason | None = None
    sequence: str | None = None

    @property
    def opens_live_event(self) -> bool:
        """In a run with events, whether another row will close this one."""
        return bool(self.captured) and self.end is None and self.status != "error"


def error_row(source: str | None, cause: str) -> Row:
    return Row(source=source, status="error", error=cause)


def outcomes_of_row(
    status: str, label: str | None, reason: str | None, tags: Iterable[str]
) -> list[tuple[str, str | None]]:
    """What a summary counts: a status with its label, or with the reason why there is none."""
    return [(status, label or reason), *((FURTHER_TAG, tag) for tag in tags if tag != label)]
