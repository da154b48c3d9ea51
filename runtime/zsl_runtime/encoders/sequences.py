"""`sequences`: a run's files to vectors, one sequence at a time. docs/design/sequences.md explains it."""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, cycle, groupby

from zsl_runtime.core.origin import Origin
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.image_cache import ImageCache
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.sequence_plans import (
    Plan,
    SharedLooks,
    Sight,
    by_camera,
    find_movement,
    with_backgrounds,
)
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.encoders.thumbnails import thumbnails_of
from zsl_runtime.encoders.videos import FileReader, Result
from zsl_runtime.media.decode import PictureInfo
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.region import Region
from zsl_runtime.media.shots import Shot, after_lulls, burst_numbers, close_in_time, in_time_order

# Of a close look. Fewer pixels are so blurred at the encoder's size that more context serves better.
_LEAST_PIXELS, _LEAST_SHARE = 128, 1 / 5

_PLANNING_THREADS = 2  # more would wait for the GIL, and each holds several sequences

_Item = Picture | Failure | EndOfVideo


class WholeSequence(list[Result]):
    """A batch that is one sequence, in order of time."""

    def __init__(self, results: Iterable[Result], shots: Sequence[Shot], gap: float) -> None:
        super().__init__(results)
        self._shots, self._gap = shots, gap
        self.burst_of = burst_numbers(shots)

    def cut_at_lulls(self, showing: Container[str | None]) -> list["WholeSequence"]:
        """A time lapse has no pauses, so its visits are told apart by the files that show something."""
        firsts = set(after_lulls(self._shots, showing, self._gap))
        visits: list[WholeSequence] = []
        for source, items in groupby(self, lambda item: item.origin.source):
            if source in firsts or not visits:
                visits.append(WholeSequence([], self._shots, self._gap))
            visits[-1] += items
        return visits


@dataclass(frozen=True)
class _Mark(EndOfVideo):
    """It follows a sequence's pictures through the encoder, or without a plan goes before them."""

    plan: Plan | None = None


@dataclass(frozen=True)
class SequenceReader:
    files: FileReader
    cache: ImageCache | None
    folder_of: Callable[[str], str]
    gap: float
    decides_together: bool  # or else it only finds what moved in photos
    regions: tuple[Region | None, ...]
    boxes: Detections | None
    needs_both: bool  # whether labels were learnt from whole pictures, so that a close look alone will not do
    needs_own_looks: Callable[[str], bool]  # whether this photo may not take another's vectors
    is_stopped: Callable[[], bool]

    def embed(self, found: Iterable[Picture | Failure], stats: Stats) -> Generator[list[Result], None, None]:
        held: list[Result] | None = None
        with closing(self._items(found)) as items, closing(self.files.embed(items, stats)) as batches:
            for item in chain.from_iterable(batches):
                if isinstance(item, _Mark):
                    if item.plan:
                        results = WholeSequence(
                            self._assembled(item.plan, held or []), item.plan.shots, self.gap
                        )
                        yield results if self.decides_together else list(results)
                    held = None if item.plan else []
                elif held is None:
                    yield [item]
                else:
                    held.append(item)

    def _items(self, found: Iterable[Picture | Failure]) -> Generator[_Item, None, None]:
        ordered = in_time_order(found, self.gap, self.decides_together, self.folder_of, self.is_stopped)
        for folder, items in groupby(ordered, lambda item: isinstance(item, Shot) and item.folder):
            if not folder:
                yield from (one for item in items if not isinstance(item, Shot) for one in self._boxed(item))
                continue
            plans = with_backgrounds(self._plans_of(item for item in items if isinstance(item, Shot)))
            shared = [SharedLooks(self.needs_both) for _ in self.regions]
            for plan in map_in_order(self._with_movement, plans, _PLANNING_THREADS):
                for sights, looks in zip(plan.by_region, shared, strict=False):
                    alone = [one for one in sights if self.needs_own_looks(one.path)]
                    looks.assign([one for one in sights if one not in alone])
                    for one in alone:
                        SharedLooks(self.needs_both).assign([one])
                yield _Mark(Origin(None))
                yield from (item for shot in plan.shots for item in self._wanted(shot.path, plan))
                yield _Mark(Origin(None), plan=plan)

    def _boxed(self, item: Picture | Failure) -> Iterable[_Item]:
        return self.boxes.applied(item) if self.boxes else [item]

    def _plans_of(self, shots: Iterable[Shot]) -> Iterator[Plan]:
        sights: dict[str, list[Sight]] = {}

        def read(shot: Shot) -> Shot:
            if shot.seconds is None and all(thumbnails := thumbnails_of(shot.path, self.regions, self.cache)):
                sights[shot.path] = [Sight(shot.path, one) for one in thumbnails if one]
            return shot

        for group in close_in_time(map_in_order(read, shots), self.gap):
            yield from by_camera(
                group, {one.path: sights.pop(one.path) for one in group if one.path in sights}
            )

    def _with_movement(self, plan: Plan) -> Plan:
        if self.boxes:  # they take the place of what moved
            return Plan(plan.shots, {})
        for place, sights in enumerate(plan.by_region):
            find_movement(sights, plan.earlier[place] if plan.earlier else ())
        return replace(plan, earlier=())

    def _wanted(self, path: str, plan: Plan) -> Iterable[_Item]:
        if path not in plan.sights:
            return self._boxed(Picture(Origin(path), path))
        looks = tuple(
            _look(*pair) for pair in zip(plan.sights[path], self.regions, strict=True) if pair[0].is_seen
        )
        return [Picture(Origin(path), path, looks)] if looks else []

    def _assembled(self, plan: Plan, results: list[Result]) -> Iterator[Result]:
        by_path = defaultdict(list)
        for item in results:
            by_path[item.origin.source].append(item)
        for path, sights in plan.sights.items():  # a photo that cannot be read after all has one failure
            for sight, item in zip((one for one in sights if one.is_seen), cycle(by_path[path])):
                assert not isinstance(item, EndOfVideo)
                sight.own.result = item
        for shot in plan.shots:
            if shot.path in plan.sights:
                yield from map(_part_of, plan.sights[shot.path], self.regions)
                continue
            for item in by_path[shot.path]:
                if self.boxes and isinstance(item, Part):
                    item.change = math.inf if item.origin.box else 0
                yield item


def _look(sight: Sight, region: Region | None) -> Region | None:
    """What the encoder is to see: the whole region, that and what moved, or only what moved."""
    if sight.close is not sight.own:
        return region
    if sight.whole is sight.own:
        return _moved(sight, region)
    left, top, right, bottom = _moved(sight, region).box(*sight.thumbnail.size)
    return Region(left, top, right - left, bottom - top)


def _moved(sight: Sight, region: Region | None) -> Moved:
    assert sight.movement
    least = max(_LEAST_SHARE, _LEAST_PIXELS / min(sight.thumbnail.size))
    return Moved(*sight.movement.box, within=region, least_share=least)


def _part_of(sight: Sight, region: Region | None) -> Result:
    """The photo's own record, with the vectors of those that were seen for it."""
    info = PictureInfo(sight.thumbnail.size, taken=sight.thumbnail.taken)
    own = Part.of(Origin(sight.path), region, info)
    whole, close = (look and look.result for look in (sight.whole, sight.close or sight.whole))
    if not (isinstance(whole, Part) and isinstance(close, Part)):
        return own.failed(next(one.cause for one in (whole, close) if isinstance(one, Failure)))
    own.vector, own.is_blank, own.windows = whole.vector, whole.is_blank, whole.windows
    own.is_reused, own.change = not sight.is_seen, 0 if sight.is_quiet else None
    own.is_draft, own.ran_twice = close.is_draft, close.ran_twice
    if sight.movement:
        origin = replace(own.origin, box=_moved(sight, region).fractions(*info.size))
        own.change = sight.movement.strength
        own.closer = replace(close.looks[-1], origin=origin, change=own.change)
    return own
