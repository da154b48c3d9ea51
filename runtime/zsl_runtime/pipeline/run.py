"""The one path that photos and frames take: source -> cache, or decode and encode -> decide."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.embedding import Decoded, Embedder
from zsl_runtime.encoders.replay import EndOfFile, KeyedFrame, keeping_lists, look_up, replay_or_read
from zsl_runtime.media.decode import decode
from zsl_runtime.media.region import Region
from zsl_runtime.media.sources import Photo, holds_video
from zsl_runtime.media.video.frames import EndOfVideo, Frame
from zsl_runtime.pipeline.decide import Decider
from zsl_runtime.pipeline.events import events_of
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Embedded, Row, error_row
from zsl_runtime.pipeline.second_pass import adapted_rows
from zsl_runtime.pipeline.stats import DECODING, EITHER, Stats

Finished = TypeVar("Finished", bound=Row | EndOfVideo)
_Input = Photo | Frame | Embedded | Row | EndOfVideo | EndOfFile
_Prepared = Decoded | Embedded | Row | EndOfVideo


@dataclass(frozen=True)
class Pipeline:
    embedder: Embedder
    decider: Decider
    tally: Stats = field(default_factory=Stats)

    def run(
        self, found: Iterable[Photo | Row], cameras: Sequence[str], viewing: RunOptions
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
        self, found: Iterable[Photo | Row], cameras: Sequence[str], viewing: RunOptions
    ) -> Generator[Row | EndOfVideo, None, None]:
        cache, waits = self.embedder.cache, self.tally.waits
        prepare = partial(self._prepare, viewing.region)
        items = takewhile(lambda _: not viewing.is_stopped, self._with_videos_as_frames(found, viewing))
        with closing(map_in_order(prepare, items, may_be_quick=lambda _: bool(cache))) as prepared:
            images = self._counting_hits(keeping_lists(waits.timed(DECODING, prepared), cache))
            work: Callable[[list[Any]], list[Any]] = self.embedder.embed if viewing.adapt else self._classify
            with closing(self.embedder.map_batches(work, images)) as results:
                rows: Iterator[Any] = waits.timed(EITHER, results)
                yield from adapted_rows(rows, self.decider, viewing.on_embedded) if viewing.adapt else rows
        if cameras and not viewing.is_stopped:
            from zsl_runtime.pipeline.live import watch

            self.embedder.encoder()  # before the first frame waits for it
            decoded = partial(self._decode_frame, viewing.region)
            yield from watch(cameras, lambda item: self._classify([decoded(item)])[0], viewing, self.tally)

    def _with_videos_as_frames(self, found: Iterable[Photo | Row], viewing: RunOptions) -> Iterator[_Input]:
        for item in found:
            if not (isinstance(item, Photo) and isinstance(item.content, str) and holds_video(item.content)):
                yield item
            elif self.embedder.cache:
                yield from replay_or_read(item.content, viewing, self.embedder.cache)
            else:
                from zsl_runtime.media.video.files import read_video

                yield from read_video(item.content, viewing.fps)

    def _prepare(self, region: Region | None, item: _Input) -> _Prepared | KeyedFrame | EndOfFile:
        if isinstance(item, Photo):
            try:
                return self.embedder.prepare(item.source, item.content, region)
            except ImageError as error:
                return error_row(item.source, str(error))
        if not isinstance(item, Frame):
            return item
        frame, cache = self._decode_frame(region, item), self.embedder.cache
        return look_up(frame, cache) if cache and isinstance(frame, Decoded) else frame

    def _decode_frame(self, region: Region | None, item: Frame | Row) -> Decoded | Row:
        if isinstance(item, Row):
            return item
        try:
            pixels = decode(item.picture(), self.embedder.recipe, region)
        except ImageError as error:
            return replace(error_row(item.source, str(error)), time=item.time, captured=item.captured)
        return Decoded(item.source, item.time, item.captured, pixels, None)

    def _counting_hits(self, items: Iterable[_Prepared]) -> Iterator[_Prepared]:
        for item in items:
            self.tally.cached += isinstance(item, Embedded)
            yield item

    def _classify(self, batch: Sequence[Decoded | Embedded | Finished]) -> list[Row | Finished]:
        return [
            self.decider.decide(item) if isinstance(item, Embedded) else item
            for item in self.embedder.embed(batch)
        ]

    def _counted(self, items: Iterable[Row | EndOfVideo]) -> Iterator[Row | EndOfVideo]:
        for item in items:
            self.tally.images += isinstance(item, Row) and item.status != "error"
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
