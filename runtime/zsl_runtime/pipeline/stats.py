"""What a classifier has done that its rows do not show."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")

DECODING, EITHER = "decoding", "decoding or the model"


@dataclass
class CameraTally:
    classified: int = 0
    dropped: int = 0  # frames that `fps` asked for, but that newer ones replaced
    reconnections: int = 0
    fault: str | None = None  # why it is down now, which may differ from the row of the outage


class Waits:
    """How long the pipeline's own thread has waited for each stage. It waits for the slower one."""

    def __init__(self) -> None:
        self._seconds = {DECODING: 0.0, EITHER: 0.0}

    def timed(self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        asked = time.perf_counter()
        for item in items:
            self._seconds[stage] += time.perf_counter() - asked
            yield item
            asked = time.perf_counter()

    @property
    def bottleneck(self) -> str | None:
        if not self._seconds[EITHER]:
            return None
        return "decoding" if self._seconds[DECODING] > self._seconds[EITHER] / 2 else "model"


@dataclass
class Stats:
    images: int = 0
    cached: int = 0  # of those, whose vector came from the cache
    loading_seconds: float = 0.0
    waits: Waits = field(default_factory=Waits)
    cameras: dict[str, CameraTally] = field(default_factory=dict)
