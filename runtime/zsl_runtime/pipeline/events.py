"""Frames' rows to events: one row for each stretch of the same label or tag, or of unknown."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo, LiveFrame
from zsl_runtime.pipeline.rows import Candidate, Reason, Row

_MOST_ODD_FRAMES = 2
_LONG_INTERVALS, _LONG_SECONDS = 2, 2.0  # a frame that lasts both is no flicker
_RANK_OF_REASON = {reason: rank for rank, reason in enumerate(get_args(Reason))}
_WELL_LIT = 128  # of 255. More light shows no more
_ABSENT = ""  # the label of a frame in the timeline of a tag that it lacks


class Event(NamedTuple):
    row: Row
    time: float = 0  # of its clearest frame
    frame: LiveFrame | None = None


@dataclass
class _Stretch:
    first: Row
    clearest: Row
    part: Part | None  # of the clearest
    frames: int = 1

    def add(self, row: Row, part: Part | None) -> None:
        self.frames += 1
        if clarity(row, part) > clarity(self.clearest, self.part):
            self.clearest, self.part = row, part

    def event(self, end: float | None) -> Event:
        first = self.first
        row = replace(self.clearest, time=first.time, captured=first.captured, taken=first.taken, end=end)
        return Event(row, self.clearest.time or 0, self.part.frame if self.part else None)


def clarity(row: Row, part: Part | None = None) -> tuple[int, float]:
    """Of unknown frames, those that show most come first: an event is empty only if all of it is."""
    fit, score = row.fit or 0, row.score or 0
    light = min(part.brightness, _WELL_LIT) if part else _WELL_LIT  # a dim frame may fit least of all
    return _RANK_OF_REASON.get(row.reason, 0), light * (1 - fit) if row.label is None else fit * score


class _Timeline:
    """One region of a video, or of a camera between gaps. A label takes over when it has been seen twice
    since the current one was last seen, and its event starts at the first of the two.

    So does a frame that stays on screen for long, or that starts a run of labels which all differ.
    """

    def __init__(self, live: bool, long_seconds: float) -> None:
        self._live, self._long_seconds = live, long_seconds
        self._current: _Stretch | None = None
        self._odd: list[_Stretch] = []
        self.latest = 0.0

    @property
    def current(self) -> list[Row] | None:
        return [self._current.first] if self._current else None

    def add(self, row: Row, part: Part | None = None) -> Iterator[Event]:
        yield from self._reach(row.time or 0)
        labels = [stretch.first.label for stretch in self._odd]
        if self._current and self._current.first.label == row.label:
            self._current.add(row, part)
            self._odd = []
        elif row.label in labels:
            self._odd[place := labels.index(row.label)].add(row, part)
            yield from self._start(place)
            self._odd = []
        else:
            self._odd.append(_Stretch(row, row, part))
            if len(self._odd) > _MOST_ODD_FRAMES:
                yield from self._start(0)

    def close(self, end: float) -> Iterator[Event]:
        yield from self._reach(end)
        # With no steady label before them, no frame is the odd one.
        while self._odd and not (self._current and self._current.frames > 1):
            yield from self._start(0)
        if self._current:
            yield self._current.event(end)

    def _reach(self, time: float) -> Iterator[Event]:
        if self._odd and time - self.latest >= self._long_seconds:
            yield from self._start(len(self._odd) - 1)
        self.latest = time

    def _start(self, place: int) -> Iterator[Event]:
        stretch, self._odd = self._odd[place], self._odd[place + 1 :]
        if self._current:
            yield self._current.event(stretch.first.time)
        self._current = stretch
        if self._live:
            yield stretch.event(None)


class _TagTimelines:
    """Each tag comes and goes by itself, as does unknown, which is the lack of any."""

    def __init__(self, live: bool, long_seconds: float) -> None:
        self._unseen = _Timeline(live, long_seconds)  # of any tag that has not come yet
        self._by_tag: dict[str | None, _Timeline] = {}

    @property
    def latest(self) -> float:
        return self._unseen.latest

    @property
    def current(self) -> list[Row] | None:
        rows = (row for timeline in self._by_tag.values() for row in timeline.current or ())
        return [row for row in rows if row.label != _ABSENT] if self._unseen.current else None

    def add(self, row: Row, part: Part | None) -> Iterator[Event]:
        present, absent = {one.label: one for one in for_each_tag(row)}, replace(row, label=_ABSENT)
        self._by_tag |= {label: deepcopy(self._unseen) for label in present if label not in self._by_tag}
        timelines = [*self._by_tag.items(), (_ABSENT, self._unseen)]
        return _of_tags(
            timeline.add(present[label], part) if label in present else timeline.add(absent)
            for label, timeline in timelines
        )

    def close(self, end: float) -> Iterator[Event]:
        return _of_tags(timeline.close(end) for timeline in self._by_tag.values())


def for_each_tag(row: Row) -> list[Row]:
    """Rows that each have one of its tags as their label. A row with no tags stays as it is."""
    return [
        replace(
            row,
            label=tag.label,
            score=tag.fit,
            fit=tag.fit,
            top=(Candidate(tag.label, tag.fit),),
            tags=(tag,),
        )
        for tag in row.tags or ()
    ] or [row]


def _of_tags(events: Iterable[Iterator[Event]]) -> Iterator[Event]:
    """Merges the events of all tags, so that those that end come before those that begin."""
    kept = (event for some in events for event in some if event.row.label != _ABSENT)
    return iter(sorted(kept, key=lambda event: (event.row.end is None, event.row.time or 0)))


class Events:
    """Photos' rows and error rows pass through. An error closes its source's event at the last good frame."""

    def __init__(
        self, fps: float = 1, rates: Mapping[tuple[str | None, str | None], float] | None = None
    ) -> None:
        """`rates` has the sources and regions whose frames do not come at `fps`."""
        self._fps, self._rates = fps, rates or {}
        # By source, and then by region.
        self._timelines: dict[str | None, dict[str | None, _Timeline | _TagTimelines]] = {}

    def current(self, source: str | None, region: str | None) -> list[Row] | None:
        """The first frame's row of each event that is open there. None if too little has been seen."""
        timeline = self._timelines.get(source, {}).get(region)
        return timeline.current if timeline else None

    def seen_until(self, event: Row) -> float:
        """The time of the latest frame of an open event. Any thread may ask."""
        timeline = self._timelines.get(event.source, {}).get(event.region)
        return timeline.latest if timeline else 0

    def of(self, items: Iterable[Row | EndOfVideo]) -> Iterator[Row]:
        """Turns a whole run's rows into those of its events."""
        try:
            yield from (event.row for item in items for event in self.add(item))
        except Exception:
            yield from (event.row for event in self.close(has_failed=True))
            raise
        yield from (event.row for event in self.close())

    def add(self, item: Row | EndOfVideo, part: Part | None = None) -> Iterator[Event]:
        """A camera's `part` is kept for as long as it is the clearest of an open stretch."""
        if isinstance(item, EndOfVideo):
            yield from self._close(item.origin.source, end=item.origin.time or 0)
        elif item.time is None:
            yield Event(item)
        elif item.status == "error":
            yield from self._close(item.source, item.region)
            yield Event(item)
        else:
            by_region = self._timelines.setdefault(item.source, {})
            if item.region not in by_region:
                kind = _Timeline if item.tags is None else _TagTimelines
                fps = self._rates.get((item.source, item.region), self._fps)
                long_seconds = max(_LONG_SECONDS, _LONG_INTERVALS / fps if fps else 0)
                by_region[item.region] = kind(item.captured is not None, long_seconds)
            yield from by_region[item.region].add(item, part)

    def close(self, has_failed: bool = False) -> Iterator[Event]:
        """A run that has failed closes only the cameras' events, whose opening rows it has given."""
        for source in list(self._timelines):
            yield from (event for event in self._close(source) if event.row.captured or not has_failed)

    def _close(self, source: str | None, region: str | None = None, end: float = 0) -> Iterator[Event]:
        """Closes the open events of a region, or with no region those of the whole source."""
        by_region = self._timelines.get(source, {})
        for name in [name for name in by_region if region in (None, name)]:
            timeline = by_region.pop(name)
            yield from timeline.close(max(end, timeline.latest))
        if not by_region:
            self._timelines.pop(source, None)
