"""The labels of one video over time, in a fixed number of slots however long it is."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Generic, TypeVar

Kind = TypeVar("Kind")

_SLOTS = 512
_SHORTEST_SLOT_SECONDS = 1 / 128


class Timeline(Generic[Kind]):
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
