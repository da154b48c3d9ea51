"""The one path that photos and frames take: sources, then vectors, then rows."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import takewhile

from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.videos import VideoReader
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.pipeline.decide import Batch, Decider
from zsl_runtime.pipeline.events import events_of
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.second_pass import adapted_rows
from zsl_runtime.pipeline.stats import Stats


def embed_sources(
    embedder: Embedder,
    found: Iterable[Picture | Failure],
    cameras: Sequence[str],
    options: RunOptions,
    stats: Stats,
) -> Generator[Batch, None, None]:
    """Photos and video files in order, then all cameras at once. `cameras` is read when `found` has ended."""
    embedder = embedder.hiding_stamps(options.hide_stamps)
    videos = VideoReader(options.fps, options.region, embedder)
    items = takewhile(lambda _: not options.is_stopped, videos.expand(found))
    with closing(embedder.embed(items, options.region, stats)) as batches:
        for batch in batches:
            for item in batch:
                videos.note(item)
            yield batch
    if cameras and not options.is_stopped:
        from zsl_runtime.pipeline.live import watch

        embedder.batcher.encoder()  # before the first frame waits for it
        with closing(
            watch(cameras, partial(embedder.embed_live, region=options.region), options, stats)
        ) as live:
            yield from ([item] for item in live)


def classify(
    batches: Generator[Batch, None, None], decider: Decider, options: RunOptions, stats: Stats
) -> Generator[Row, None, None]:
    """The rows of what `embed_sources` gives."""
    with closing(batches):
        rows = (
            adapted_rows(batches, decider, options.on_embedded)
            if options.adapt
            else (row for batch in batches for row in decider.rows(batch))
        )
        items = _counted(_without_repeated_errors(rows), stats)
        if options.events:
            yield from events_of(items, options.fps)
        else:
            yield from (row for row in items if isinstance(row, Row))


def _counted(items: Iterable[Row | EndOfVideo], stats: Stats) -> Iterator[Row | EndOfVideo]:
    for item in items:
        stats.images += isinstance(item, Row) and item.status != "error"
        yield item


def _without_repeated_errors(items: Iterable[Row | EndOfVideo]) -> Iterator[Row | EndOfVideo]:
    """A fault of every frame, such as a region outside it, gets one row for as long as it lasts."""
    faults: dict[str | None, str] = {}
    for item in items:
        previous = faults.pop(item.source if isinstance(item, Row) else item.origin.source, None)
        if isinstance(item, Row) and item.time is not None and item.error:
            faults[item.source] = item.error
            if item.error == previous:
                continue
        yield item
