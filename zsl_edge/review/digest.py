"""What a report keeps of a run's rows: counts, and a bounded number of telling ones."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from zsl_edge.review.timeline import Timeline
from zsl_runtime.pipeline.rows import Row, Status

SHOWN_A_LABEL, UNKNOWNS_SHOWN, ERRORS_SHOWN, TIMELINES_SHOWN = 4, 16, 100, 50

Outcome = tuple[Status, str | None]


class Extremes:
    """The rows that rank highest and lowest. None is among both."""

    def __init__(self, each: int, rank: Callable[[Row], float]) -> None:
        self._each, self._rank = each, rank
        self._rows: list[Row] = []

    def add(self, row: Row) -> None:
        bisect.insort(self._rows, replace(row, top=row.top and row.top[:2]), key=self._rank)
        if len(self._rows) > 2 * self._each:
            del self._rows[self._each]

    @property
    def highest(self) -> list[Row]:
        return self._rows[len(self._rows) // 2 :][::-1]

    @property
    def lowest(self) -> list[Row]:
        return self._rows[: len(self._rows) // 2]


class Digest:
    def __init__(self, events: bool) -> None:
        self.events = events
        self.statuses: Counter[Status] = Counter()
        self.counts: Counter[str] = Counter()
        self.samples: dict[str, Extremes] = defaultdict(lambda: Extremes(SHOWN_A_LABEL, _sureness))
        self.unknowns = Extremes(UNKNOWNS_SHOWN, lambda row: row.fit or 0)
        self.errors: list[Row] = []
        self.timelines: dict[str, Timeline[Outcome]] = {}
        self.has_more_videos = False

    def add(self, row: Row) -> None:
        if self.events and row.opens_live_event:
            return
        self.statuses[row.status] += 1
        if row.label is not None:
            self.counts[row.label] += 1
            self.samples[row.label].add(row)
        elif row.status == "unknown":
            self.unknowns.add(row)
        elif len(self.errors) < ERRORS_SHOWN:
            self.errors.append(row)
        if row.source is None or row.time is None:
            return
        if row.source in self.timelines or len(self.timelines) < TIMELINES_SHOWN:
            self.timelines.setdefault(row.source, Timeline()).add((row.status, row.label), row.time, row.end)
        else:
            self.has_more_videos = True


def _sureness(row: Row) -> float:
    """The chance that some label fits, and that this is the one."""
    return (row.score or 0) * (row.fit or 0)
