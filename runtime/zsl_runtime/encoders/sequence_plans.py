"""From thumbnails of a folder's photos: which belong together, what moved, and which the encoder must see."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from zsl_runtime.core.arrays import Reals
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.thumbnails import Thumbnail
from zsl_runtime.media import motion
from zsl_runtime.media.items import Failure
from zsl_runtime.media.motion import Movement, Scene
from zsl_runtime.media.shots import Shot, runs_of_names

_RECENT, _EARLIER = 5, 3  # backgrounds: from a photo's own sequence, and from the others
_BEFORE, _AFTER = 150, 50  # photos, among which the second kind are sought
_SAME_PICTURE = 4  # in the units of `motion.difference`
_SAME_THING = 0.15  # in the logarithms of a patch's greys, and a quarter of that of its area
_FEWEST_CLOSE_LOOKS = 3
_WHOLES_KEPT = 20


@dataclass(eq=False)
class Look:
    """What the encoder makes of one photo, which may serve others too."""

    result: Part | Failure | None = None


@dataclass(eq=False)
class Sight:
    """One region of one photo."""

    path: str
    thumbnail: Thumbnail
    recent: Sequence[Scene] = ()
    is_calm: bool = True  # whether it may serve other sequences as a background
    movement: Movement | None = None
    is_quiet: bool = False  # whether it is known that nothing moved
    own: Look = field(default_factory=Look)
    # The looks that it takes, which may be its own: at the whole picture, and at what moved.
    whole: Look | None = None
    close: Look | None = None

    @property
    def is_seen(self) -> bool:
        """By the encoder."""
        return self.own in (self.whole, self.close)


@dataclass
class Plan:
    """A sequence."""

    shots: list[Shot]
    sights: dict[str, list[Sight]]  # by path, for each region. Clips and unreadable photos have none
    earlier: Sequence[Sequence[Scene]] = ()  # for each region, the calm pictures of other sequences

    @property
    def by_region(self) -> list[tuple[Sight, ...]]:
        return list(zip(*self.sights.values(), strict=True))


def by_camera(shots: list[Shot], sights: dict[str, list[Sight]]) -> list[Plan]:
    """Shots that are close in time are several sequences if their EXIF, names or views show two cameras."""
    cameras = defaultdict(list)
    for path, (sight, *_) in sights.items():
        cameras[sight.thumbnail.camera].append(path)
    runs = (run for paths in cameras.values() for run in runs_of_names(paths))
    groups = [view for run in runs for view in _views([sights[path][0] for path in run])] or [[]]
    plans = [Plan([], {path: sights[path] for path in paths}) for paths in groups]
    plan_of = {path: plan for plan in plans for path in plan.sights}
    for shot in shots:  # a clip goes with the photo whose name comes before its own
        before = max((path for path in plan_of if path <= shot.path), default="")
        plan_of.get(before, plans[0]).shots.append(shot)
    return plans


def _views(sights: Sequence[Sight]) -> list[list[str]]:
    """Views that take turns are of several cameras. One that gives way to another is a camera that moved."""
    views: dict[Scene, list[str]] = {}
    turns = []
    for sight in sights:
        own = sight.thumbnail.scene
        turns.append(next((first for first in views if motion.is_same_view(first, own)), own))
        views.setdefault(turns[-1], []).append(sight.path)
    take_turns = sum(one is not other for one, other in pairwise(turns)) > len(views)
    is_several = take_turns and min(map(len, views.values())) > 1
    return list(views.values()) if is_several else [[sight.path for sight in sights]]


def with_backgrounds(plans: Iterable[Plan]) -> Iterator[Plan]:
    """Gives each of a folder's sequences the pictures that it is to be compared with."""
    past, waiting = deque[list[Sight]](maxlen=_BEFORE), deque[Plan]()

    def completed() -> Plan:
        plan = waiting.popleft()
        others = [*past, *(photo for later in waiting for photo in later.sights.values())]
        regions = zip(*others, strict=True)
        plan.earlier = [[one.thumbnail.scene for one in sights if one.is_calm] for sights in regions]
        past.extend(plan.sights.values())
        return plan

    for plan in plans:
        for sights in plan.by_region:
            _choose_recent(sights)
        waiting.append(plan)
        while sum(len(later.shots) for later in waiting) - len(waiting[0].shots) >= _AFTER:
            yield completed()
    while waiting:
        yield completed()


def _choose_recent(sights: Sequence[Sight]) -> None:
    for sight in sights:
        own, others = sight.thumbnail.scene, [one.thumbnail.scene for one in sights if one is not sight]
        alike = motion.most_alike(own, others, _RECENT)
        sight.recent = [one for one in alike if motion.is_same_view(own, one)]
        nearest = motion.most_alike(own, sight.recent, 1)
        sight.is_calm = all(motion.difference(own, one) < _SAME_PICTURE for one in nearest)


def find_movement(sights: Sequence[Sight], earlier: Sequence[Scene]) -> None:
    for sight in sights:
        own = sight.thumbnail.scene
        found = motion.what_moved(own, sight.recent, motion.most_alike(own, earlier, _EARLIER))
        sight.movement = found if isinstance(found, Movement) else None
        sight.is_quiet = found is None and bool(sight.recent)  # other days' light hides too much


class SharedLooks:
    """Spares the encoder the pictures that repeat others, in one region of one folder's photos."""

    def __init__(self, needs_both: bool) -> None:
        """Unless a movement `needs_both` looks, the calmest picture stands in for the scene around it."""
        self._needs_both = needs_both
        self._wholes = deque[Sight](maxlen=_WHOLES_KEPT)

    def assign(self, sights: Sequence[Sight]) -> None:
        """For one sequence. Patches of the same size and shades are taken to be the same thing."""
        for sight in (one for one in sights if not one.movement):
            sight.whole = self._repeated(sight) or sight.own
            if sight.is_seen:
                self._wholes.append(sight)
        moved = [(one.movement, one) for one in sights if one.movement]
        moved.sort(key=lambda pair: -pair[0].strength)
        seen: dict[Look, Reals] = {}
        for movement, sight in moved:
            patch = _patch_of(sight, movement)
            alike = (look for look, other in seen.items() if np.abs(patch - other).max() < _SAME_THING)
            sight.close = next(alike, sight.own) if len(seen) >= _FEWEST_CLOSE_LOOKS else sight.own
            seen.setdefault(sight.close, patch)
            calmest = next((one.whole for one in sights if one.is_quiet), moved[-1][1].own)
            sight.whole = sight.close if self._needs_both else calmest

    def _repeated(self, sight: Sight) -> Look | None:
        """Where nothing moved, rain and light may still differ a little."""
        earlier = {one.thumbnail.scene: one for one in self._wholes}
        for scene in motion.most_alike(sight.thumbnail.scene, list(earlier), 1):
            first, second = (
                np.log(one.thumbnail.grey.mean() + motion.DARK) for one in (sight, earlier[scene])
            )
            most = _SAME_PICTURE if sight.is_quiet else 1
            if motion.difference(sight.thumbnail.scene, scene) < most and abs(first - second) < _SAME_THING:
                return earlier[scene].own
        return None


def _patch_of(sight: Sight, movement: Movement) -> Reals:
    x, y, width, height = np.multiply(movement.box, sight.thumbnail.grey.shape[::-1] * 2).round().astype(int)
    greys = np.quantile(sight.thumbnail.grey[y : y + height, x : x + width], [0.1, 0.5, 0.9])
    return np.append(np.log(greys + motion.DARK), math.log(width * height) / 4)
