"""What a report keeps of a run: counts, timelines, errors, and the rows that can be corrected."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from zsl_edge.review.order import Sketch, doubt_of, sketch_of
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.pipeline.events import for_each_tag
from zsl_runtime.pipeline.rows import Reason, Row, Status

Kind = TypeVar("Kind")

_SLOTS = 512
_SHORTEST_SLOT_SECONDS = 1 / 128


class Timeline(Generic[Kind]):
    """The labels of one video over time, in a fixed number of slots however long it is."""

    def __init__(self) -> None:
        self._slot_seconds = _SHORTEST_SLOT_SECONDS
        self._slots: dict[int, dict[Kind, float]] = defaultdict(lambda: defaultdict(float))
        self._open: tuple[float, Kind] | None = None
        self._last_step = 1.0

    def add(self, kind: Kind, start: float, end: float | None) -> None:
        """With no `end`, it lasts until the next one starts."""
        if self._open and start > self._open[0]:
            self._last_step = start - self._open[0]
            self._cover(self._open[1], self._open[0], start)
        self._open = None if end is not None else (start, kind)
        if end is not None:
            self._cover(kind, start, end)

    def stretches(self) -> Iterator[tuple[Kind, float, float]]:
        """Each slot goes to what lasted longest in it."""
        if self._open:
            self.add(self._open[1], self._open[0], self._open[0] + self._last_step)
        winners = [
            (slot, max(seconds, key=seconds.__getitem__)) for slot, seconds in sorted(self._slots.items())
        ]
        for (_, kind), run in groupby(enumerate(winners), lambda item: (item[1][0] - item[0], item[1][1])):
            slots = [slot for _, (slot, _) in run]
            yield kind, slots[0] * self._slot_seconds, (slots[-1] + 1) * self._slot_seconds

    def _cover(self, kind: Kind, start: float, end: float) -> None:
        while end > _SLOTS * self._slot_seconds:
            self._widen()
        width = self._slot_seconds
        for slot in range(int(start / width), int(end / width) + 1):
            if (overlap := min(end, (slot + 1) * width) - max(start, slot * width)) > 0:
                self._slots[slot][kind] += overlap

    def _widen(self) -> None:
        narrow = list(self._slots.items())
        self._slots.clear()
        self._slot_seconds *= 2
        for slot, seconds in narrow:
            for kind, length in seconds.items():
                self._slots[slot // 2][kind] += length


ROWS_SHOWN, ERRORS_SHOWN, TIMELINES_SHOWN = 200_000, 100, 50

_TAGS_WITH_A_LANE, _TAGS_KEPT = 20, 12

Outcome = tuple[Status, str | None]
Lanes = dict[str | None, Timeline[Outcome | None]]  # one for each tag, and one for all else


class Entry(NamedTuple):
    doubt: float
    number: int
    row: Row  # its box is the part that was classified
    sketch: Sketch
    moved: UnitBox | None


def _place(picture: Origin | Row) -> tuple[object, ...]:
    return picture.source, picture.time, picture.region


def _as_photo(event: Row) -> Row:
    """A camera's event is shown, and corrected, as its snapshot."""
    tags = event.tags and tuple(replace(tag, box=None) for tag in event.tags)
    return replace(
        event, source=event.snapshot, time=None, end=None, taken=event.captured, box=None, tags=tags
    )


class Digest:
    def __init__(self, events: bool) -> None:
        self.events = events
        self.statuses: Counter[Status] = Counter()
        self.counts: Counter[str] = Counter()
        self.reasons: Counter[Reason] = Counter()
        self.errors: list[Row] = []
        self.timelines: dict[str, Lanes] = {}
        self.has_more_videos = False
        self.from_files = 0
        self._most_doubtful: list[Entry] = []  # a heap
        self._sketches: dict[tuple[object, ...], dict[UnitBox | None, Sketch]] = defaultdict(dict)  # by box
        self._newest_live: dict[tuple[str | None, str | None], Sketch] = {}  # by camera and region

    @property
    def entries(self) -> list[Entry]:
        """The rows that are kept for correcting, in the run's order."""
        return sorted(self._most_doubtful, key=lambda entry: entry.number)

    def add_vector(self, origin: Origin, vector: Floats) -> None:
        """Keeps a short form of a picture's vector. It must be called before `add` gets the picture's row."""
        if origin.captured:
            self._newest_live[origin.source, origin.region] = sketch_of(vector)
        else:
            self._sketches[_place(origin)][origin.box] = sketch_of(vector)

    def add(self, row: Row) -> None:
        if self.events and row.opens_live_event:
            if (sketch := self._newest_live.get((row.source, row.region))) is not None:
                self._sketches[_place(row), row.label][None] = sketch
            return
        self.statuses[row.status] += 1
        if row.reason:
            self.reasons[row.reason] += 1
        self.counts.update(part.label for part in for_each_tag(row) if part.label is not None)
        if row.status != "error":
            self._keep(row)
        elif len(self.errors) < ERRORS_SHOWN:
            self.errors.append(row)
        if row.source is None or row.time is None:
            return
        name = f"{row.source} [{row.region}]" if row.region else row.source
        if name in self.timelines or len(self.timelines) < TIMELINES_SHOWN:
            self._add_to_lanes(self.timelines.setdefault(name, {}), row, row.time)
        else:
            self.has_more_videos = True

    def _add_to_lanes(self, lanes: Lanes, row: Row, time: float) -> None:
        outcomes: dict[str | None, Outcome | None] = {} if self.events else dict.fromkeys(lanes)
        for part in for_each_tag(row):
            has_lane = part.tags and (part.label in lanes or len(lanes) < _TAGS_WITH_A_LANE)
            lanes.setdefault(lane := part.label if has_lane else None, Timeline())
            outcomes[lane] = part.status, part.label
        for lane, outcome in outcomes.items():
            lanes[lane].add(outcome, time, row.end)

    def _keep(self, row: Row) -> None:
        place = (_place(row), row.label) if row.captured else _place(row)
        if not (by_box := self._sketches.get(place)):  # a repeat
            return
        crop = row.box if row.box in by_box else next(iter(by_box))  # or else the row's box is what moved
        sketch = by_box[crop]
        if row.captured or not self.events:  # in a file, events of tags may begin together
            del by_box[crop]
        if not by_box:
            del self._sketches[place]
        if row.captured and not row.snapshot:
            return
        moved = row.box if row.box != crop and row.end is None else None  # an event shows another frame
        row = _as_photo(row) if row.captured else row
        self.from_files += 1
        tags = row.tags and row.tags[:_TAGS_KEPT]
        top = row.top and row.top[: max(2, len(tags or ()) + 1)]
        entry = Entry(
            doubt_of(row), self.from_files, replace(row, top=top, tags=tags, box=crop), sketch, moved
        )
        (heapq.heappush if self.from_files <= ROWS_SHOWN else heapq.heappushpop)(self._most_doubtful, entry)
