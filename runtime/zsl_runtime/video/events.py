"""Frames' rows to events: one row for each stretch of the same label, or of unknown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from zsl_runtime.rows import Row
from zsl_runtime.video.frames import EndOfVideo


@dataclass
class _Stretch:
    first: Row
    clearest: Row

    def add(self, row: Row) -> None:
        self.clearest = max(self.clearest, row, key=_clarity)

    def row(self, end: float | None) -> Row:
        return replace(self.clearest, time=self.first.time, captured=self.first.captured, end=end)


def _clarity(row: Row) -> float:
    fit, score = row.fit or 0, row.score or 0
    return -fit if row.label is None else fit * score


class _Timeline:
    """One video, or one camera between outages. A label takes over when it has been seen twice since the
    current one was last seen, and its event starts at the first of the two."""

    def __init__(self, live: bool) -> None:
        self._live = live
        self._event: _Stretch | None = None
        self._odd: dict[str | None, _Stretch] = {}
        self.latest = 0.0

    def add(self, row: Row) -> Iterator[Row]:
        self.latest = row.time or 0
        if self._event and self._event.first.label == row.label:
            self._event.add(row)
            self._odd = {}
        elif rival := self._odd.get(row.label):
            rival.add(row)
            yield from self._start(rival)
        else:
            self._odd[row.label] = _Stretch(row, row)

    def close(self, end: float) -> Iterator[Row]:
        if self._event is None:  # no label came twice, so no frame is the odd one
            for stretch in list(self._odd.values()):
                yield from self._start(stretch)
        if self._event:
            yield self._event.row(end)

    def _start(self, event: _Stretch) -> Iterator[Row]:
        if self._event:
            yield self._event.row(event.first.time)
        self._event, self._odd = event, {}
        if self._live:
            yield event.row(None)


def events_of(items: Iterable[Row | EndOfVideo]) -> Iterator[Row]:
    """Photos' rows and error rows pass through. An error closes its source's event at the last good frame."""
    timelines: dict[str | None, _Timeline] = {}
    for item in items:
        if isinstance(item, EndOfVideo):
            if timeline := timelines.pop(item.source, None):
                yield from timeline.close(item.time)
        elif item.time is None:
            yield item
        elif item.status == "error":
            if timeline := timelines.pop(item.source, None):
                yield from timeline.close(timeline.latest)
            yield item
        else:
            if item.source not in timelines:
                timelines[item.source] = _Timeline(live=item.captured is not None)
            yield from timelines[item.source].add(item)
    for timeline in timelines.values():
        yield from timeline.close(timeline.latest)
