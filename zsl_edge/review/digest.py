"""What a report keeps of a run: counts, timelines, errors, and the rows that can be corrected."""

import heapq
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from zsl_edge.review.order import Sketch, doubt_of, sketch_of
from zsl_edge.review.timeline import Timeline
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin
from zsl_runtime.pipeline.rows import Row, Status

ROWS_SHOWN, ERRORS_SHOWN, TIMELINES_SHOWN = 200_000, 100, 50

Outcome = tuple[Status, str | None]


class Entry(NamedTuple):
    doubt: float
    number: int
    row: Row
    sketch: Sketch


def _place(picture: Origin | Row) -> tuple[object, ...]:
    return picture.source, picture.time, picture.region, picture.box


class Digest:
    def __init__(self, events: bool) -> None:
        self.events = events
        self.statuses: Counter[Status] = Counter()
        self.counts: Counter[str] = Counter()
        self.errors: list[Row] = []
        self.timelines: dict[str, Timeline[Outcome]] = {}
        self.has_more_videos = False
        self.from_files = 0
        self._most_doubtful: list[Entry] = []  # a heap
        self._sketches: dict[tuple[object, ...], Sketch] = {}

    @property
    def entries(self) -> list[Entry]:
        """In the run's order."""
        return sorted(self._most_doubtful, key=lambda entry: entry.number)

    def add_vector(self, origin: Origin, vector: Floats) -> None:
        """Before its row."""
        if not origin.captured:
            self._sketches[_place(origin)] = sketch_of(vector)

    def add(self, row: Row) -> None:
        if self.events and row.opens_live_event:
            return
        self.statuses[row.status] += 1
        if row.label is not None:
            self.counts[row.label] += 1
        if row.status != "error":
            self._keep(row)
        elif len(self.errors) < ERRORS_SHOWN:
            self.errors.append(row)
        if row.source is None or row.time is None:
            return
        name = f"{row.source} [{row.region}]" if row.region else row.source
        if name in self.timelines or len(self.timelines) < TIMELINES_SHOWN:
            self.timelines.setdefault(name, Timeline()).add((row.status, row.label), row.time, row.end)
        else:
            self.has_more_videos = True

    def _keep(self, row: Row) -> None:
        if (sketch := self._sketches.pop(_place(row), None)) is None:  # a camera's, or a repeat
            return
        self.from_files += 1
        entry = Entry(doubt_of(row), self.from_files, replace(row, top=row.top and row.top[:2]), sketch)
        (heapq.heappush if self.from_files <= ROWS_SHOWN else heapq.heappushpop)(self._most_doubtful, entry)
