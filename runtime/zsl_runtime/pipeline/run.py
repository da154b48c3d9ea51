"""The one path that photos and frames take: sources, then vectors, then rows."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, starmap

from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.sequences import SequenceReader, WholeSequence
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.encoders.videos import FileReader
from zsl_runtime.media.items import EndOfVideo, Failure, Feed, Picture
from zsl_runtime.media.video.addresses import public_names
from zsl_runtime.pipeline.decide import Batch, Decider
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.second_pass import adapted_rows
from zsl_runtime.pipeline.sequences import DecidedSequence, decided_sequences
from zsl_runtime.pipeline.snapshots import EventsWithSnapshots
from zsl_runtime.pipeline.views import View

_Faults = dict[str | None, dict[str | None, str]]  # by source and region


def embed_sources(
    embedder: Embedder,
    found: Iterable[Picture | Failure],
    cameras: Sequence[str],
    options: RunOptions,
    stats: Stats,
) -> Generator[Batch, None, None]:
    """Photos and video files in order, then all cameras at once. `cameras` is read when `found` has ended."""
    run, boxes = embedder.for_run(options.hide_banners, options.draft_check, options.windows), options.boxes
    motion = (options.motion or options.sequences) and not boxes  # a detector's boxes take its place
    files = FileReader(run, options.fps, options.regions, options.reuse, motion, lambda: options.is_stopped)
    if options.sequences or motion:
        shares = options.sequences and options.reuse
        batches = SequenceReader(
            files,
            embedder.cache,
            options.folder_of,
            options.gap,
            options.sequences,
            options.regions or (None,),
            boxes,
            options.needs_both_looks,
            options.may_be_example if shares else lambda path: True,
            lambda: options.is_stopped,
        ).embed(found, stats)
    else:
        batches = files.embed(chain.from_iterable(map(boxes.applied, found)) if boxes else found, stats)

    def counting(batch: Batch) -> Batch:
        for item in batch:
            if isinstance(item, Part) and item.is_reused:
                stats.reused += 1
            elif run.check and isinstance(item, Part):
                stats.drafts += item.is_draft or item.ran_twice
                stats.ran_twice += item.ran_twice
        return batch

    with closing(batches):
        yield from map(counting, batches)
    if cameras and not options.is_stopped:
        from zsl_runtime.pipeline.live import watch  # PyAV is slow to import

        feeds = [Feed(*named, verify=not options.insecure) for named in public_names(cameras).items()]
        views = [
            View(
                feed,
                region,
                options.fps,
                options.reuse,
                options.hide_banners,
                options.draft_check,
                motion=motion,
            )
            for feed in feeds
            for region in options.regions or [None]
        ]
        with closing(watch(embedder, views, options, stats)) as frames:
            yield from map(counting, frames)


def classify(
    batches: Generator[Batch, None, None],
    decider: Decider,
    options: RunOptions,
    stats: Stats,
    events: Events | None = None,
) -> Generator[Row, None, None]:
    """The rows of what `embed_sources` gives. A caller may bring the `events`, to ask them what is open."""
    events = events or Events(options.fps)
    faults: _Faults = {}

    def step(batch: Batch, rows: Iterator[Row | EndOfVideo]) -> tuple[Batch, Iterator[Row | EndOfVideo]]:
        return batch, _counted(_without_repeated_errors(rows, faults), stats)

    def rows_of(sequence: DecidedSequence) -> Iterator[Row | EndOfVideo]:
        _, rows = step(sequence.batch, sequence.rows())
        return sequence.as_events(rows) if options.events else rows

    def decided(batch: Batch) -> tuple[Batch, Iterator[Row | EndOfVideo]]:
        if not isinstance(batch, WholeSequence):
            return step(batch, decider.rows(batch))
        for _ in {(item.origin.source, item.origin.time) for item in batch}:
            options.on_embedded()
        return batch, chain.from_iterable(
            map(rows_of, decided_sequences(batch, decider, bool(options.regions)))
        )

    # With `adapt`, no batch has rows until all are in.
    steps = (
        starmap(step, adapted_rows(batches, decider, options.on_embedded))
        if options.adapt
        else map(decided, batches)
    )
    items = (item for _, rows in steps for item in rows)
    with closing(batches):
        if options.snapshots:
            with closing(EventsWithSnapshots(options.snapshots, events, options.wake)) as with_snapshots:
                yield from with_snapshots.of(steps)
        elif options.events:
            yield from events.of(items)
        else:
            yield from (row for row in items if isinstance(row, Row))


def _counted(items: Iterable[Row | EndOfVideo], stats: Stats) -> Iterator[Row | EndOfVideo]:
    for item in items:
        stats.images += isinstance(item, Row) and item.status != "error"
        yield item


def _without_repeated_errors(
    items: Iterable[Row | EndOfVideo], faults: _Faults
) -> Iterator[Row | EndOfVideo]:
    """A fault of every frame, such as a region outside it, gets one row for as long as it lasts."""
    for item in items:
        if isinstance(item, EndOfVideo) or item.time is None:
            faults.pop(item.source if isinstance(item, Row) else item.origin.source, None)
        else:
            by_region = faults.setdefault(item.source, {})
            previous = by_region.pop(item.region, None)
            by_region.pop(None, None)  # a fault of the whole frame, which has now been read
            if item.error:
                by_region[item.region] = item.error
                if item.error == previous:
                    continue
        yield item
