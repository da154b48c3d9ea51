"""The one path that photos and frames take: source -> decode -> encode -> decide."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from zsl_runtime.arrays import Pixels
from zsl_runtime.decide import Decider
from zsl_runtime.decode import decode
from zsl_runtime.errors import ImageError
from zsl_runtime.image_encoder import ImageEncoder
from zsl_runtime.parallel import map_in_order
from zsl_runtime.region import Region
from zsl_runtime.rows import Embedded, Row, error_row
from zsl_runtime.second_pass import adapted_rows
from zsl_runtime.sources import Photo, holds_video
from zsl_runtime.tally import DECODING, EITHER, Tally
from zsl_runtime.video.events import events_of
from zsl_runtime.video.frames import EndOfVideo, Frame
from zsl_runtime.viewing import Viewing

Finished = TypeVar("Finished", bound=Row | EndOfVideo)


@dataclass(frozen=True)
class _Decoded:
    source: str | None
    time: float | None
    captured: str | None
    pixels: Pixels


@dataclass(frozen=True)
class Pipeline:
    encoder: ImageEncoder
    decider: Decider
    tally: Tally = field(default_factory=Tally)

    def run(
        self, found: Iterable[Photo | Row], cameras: Sequence[str], viewing: Viewing
    ) -> Generator[Row, None, None]:
        """Rows of photos and video files in order, and then of all cameras at once.

        An item that is already a row passes through. `cameras` is read only once `found` has ended.
        """
        with closing(self._rows(found, cameras, viewing)) as rows:
            items = self._counted(_without_repeated_errors(rows))
            yield from (
                events_of(items, viewing.fps)
                if viewing.events
                else (row for row in items if isinstance(row, Row))
            )

    def _rows(
        self, found: Iterable[Photo | Row], cameras: Sequence[str], viewing: Viewing
    ) -> Generator[Row | EndOfVideo, None, None]:
        to_pixels = partial(self._decode, viewing.region)
        items = takewhile(lambda _: not viewing.is_stopped, _with_videos_as_frames(found, viewing.fps))
        with closing(map_in_order(to_pixels, items)) as decoded:
            waits = self.tally.waits
            work: Callable[[list[Any]], list[Any]] = self._embed if viewing.adapt else self._classify
            with closing(self.encoder.map_batches(work, waits.timed(DECODING, decoded))) as results:
                rows: Iterator[Any] = waits.timed(EITHER, results)
                yield from adapted_rows(rows, self.decider, viewing.on_embedded) if viewing.adapt else rows
        if cameras and not viewing.is_stopped:
            from zsl_runtime.video.live import watch

            yield from watch(cameras, lambda item: self._classify([to_pixels(item)])[0], viewing, self.tally)

    def _decode(self, region: Region | None, item: Photo | Frame | Finished) -> _Decoded | Row | Finished:
        if not isinstance(item, Photo | Frame):
            return item
        time, captured = (item.time, item.captured) if isinstance(item, Frame) else (None, None)
        try:
            content = item.picture() if isinstance(item, Frame) else item.content
            return _Decoded(item.source, time, captured, decode(content, self.encoder.recipe, region))
        except ImageError as error:
            return replace(error_row(item.source, str(error)), time=time, captured=captured)

    def _embed(self, batch: Sequence[_Decoded | Finished]) -> list[Embedded | Finished]:
        vectors = iter(self.encoder.encode_all([item.pixels for item in batch if isinstance(item, _Decoded)]))
        return [
            Embedded(item.source, item.time, item.captured, next(vectors))
            if isinstance(item, _Decoded)
            else item
            for item in batch
        ]

    def _classify(self, batch: Sequence[_Decoded | Finished]) -> list[Row | Finished]:
        return [
            self.decider.decide(item) if isinstance(item, Embedded) else item for item in self._embed(batch)
        ]

    def _counted(self, items: Iterable[Row | EndOfVideo]) -> Iterator[Row | EndOfVideo]:
        for item in items:
            self.tally.images += isinstance(item, Row) and item.status != "error"
            yield item


def _with_videos_as_frames(
    found: Iterable[Photo | Row], fps: float
) -> Iterator[Photo | Frame | EndOfVideo | Row]:
    for item in found:
        if isinstance(item, Photo) and isinstance(item.content, str) and holds_video(item.content):
            from zsl_runtime.video.files import read_video

            yield from read_video(item.content, fps)
        else:
            yield item


def _without_repeated_errors(items: Iterable[Row | EndOfVideo]) -> Iterator[Row | EndOfVideo]:
    """A fault of every frame, such as a region outside it, gets one row for as long as it lasts."""
    faults: dict[str | None, str | None] = {}
    for item in items:
        previous = faults.pop(item.source, None)
        if isinstance(item, Row) and item.time is not None and item.error:
            faults[item.source] = item.error
            if item.error == previous:
                continue
        yield item
