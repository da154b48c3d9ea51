"""Frames' rows to events: one row for each stretch of the same label, or of unknown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.pipeline.rows import Row

_MOST_ODD_FRAMES = 2
_LONG_INTERVALS, _LONG_SECONDS = 2, 2.0  # a frame that lasts both is no flicker


@dataclass
class _Stretch:
    first: Row
    clearest: Row
    frames: int = 1

    def add(self, row: Row) -> None:
        self.frames += 1
        self.clearest = max(self.clearest, row, key=_clarity)

    def row(self, end: float | None) -> Row:
        first = self.first
        return replace(self.clearest, time=first.time, captured=first.captured, taken=first.taken, end=end)


def _clarity(row: Row) -> float:
    fit, score = row.fit or 0, row.score or 0
    return -fit if row.label is None else fit * score


class _Timeline:
    """One region of a video, or of a camera between outages. A label takes over when it has been seen twice
    since the current one was last seen, and its event starts at the first of the two.

    So does a frame that stays on screen for long, or that starts a run of labels which all differ.
    """

    def __init__(self, live: bool, long_seconds: float) -> None:
        self._live, self._long_seconds = live, long_seconds
        self._event: _Stretch | None = None
        self._odd: list[_Stretch] = []
        self.latest = 0.0

    def add(self, row: Row) -> Iterator[Row]:
        yield from self._reach(row.time or 0)
        labels = [stretch.first.label for stretch in self._odd]
        if self._event and self._event.first.label == row.label:
            self._event.add(row)
            self._odd = []
        elif row.label in labels:
            self._odd[place := labels.index(row.label)].add(row)
            yield from self._start(place)
            self._odd = []
        else:
            self._odd.append(_Stretch(row, row))
            if len(self._odd) > _MOST_ODD_FRAMES:
                yield from self._start(0)

    def close(self, end: float) -> Iterator[Row]:
        yield from self._reach(end)
        # With no steady label before them, no frame is the odd one.
        while self._odd and not (self._event and self._event.frames > 1):
            yield from self._start(0)
        if self._event:
            yield self._event.row(end)

    def _reach(self, time: float) -> Iterator[Row]:
        if self._odd and time - self.latest >= self._long_seconds:
            yield from self._start(len(self._odd) - 1)
        self.latest = time

    def _start(self, place: int) -> Iterator[Row]:
        event, self._odd = self._odd[place], self._odd[place + 1 :]
        if self._event:
            yield self._event.row(event.first.time)
        self._event = event
        if self._live:
            yield event.row(None)


def events_of(items: Iterable[Row | EndOfVideo], fps: float = 1) -> Iterator[Row]:
    """Photos' rows and error rows pass through. An error closes its source's event at the last good frame."""
    long_seconds = max(_LONG_SECONDS, _LONG_INTERVALS / fps if fps else 0)
    timelines: dict[str | None, dict[str | None, _Timeline]] = {}  # by source and region

    def close(source: str | None, region: str | None = None, end: float = 0) -> Iterator[Row]:
        """With no region, all of the source's."""
        by_region = timelines.get(source, {})
        for name in [name for name in by_region if region in (None, name)]:
            timeline = by_region.pop(name)
            yield from timeline.close(max(end, timeline.latest))
        if not by_region:
            timelines.pop(source, None)

    for item in items:
        if isinstance(item, EndOfVideo):
            yield from close(item.origin.source, end=item.origin.time or 0)
        elif item.time is None:
            yield item
        elif item.status == "error":
            yield from close(item.source, item.region)
            yield item
        else:
            by_region = timelines.setdefault(item.source, {})
            if item.region not in by_region:
                by_region[item.region] = _Timeline(item.captured is not None, long_seconds)
            yield from by_region[item.region].add(item)
    for source in list(timelines):
        yield from close(source)
