"""Follows what moves through the frames of a fixed camera, and stays with it when it stops."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.motion import HEIGHT, WIDTH, Movement, NoBackground, Scene, what_moved
from zsl_runtime.media.region import Region

_BACKGROUNDS, _SPACING_SECONDS = 5, 2
_LONGEST_STAY_SECONDS = 600  # after which a thing that has not moved belongs to the background
_SIGHTINGS = 8  # so that a leaf or a passer-by does not make it forget the thing that has stopped
_STALE_SECONDS = 60  # in a scene that is never calm, a newcomer is not compared with older light
_MOST_DRIFT = 0.5  # a share of the change that the thing made


class _Sighting(NamedTuple):
    box: UnitBox
    scene: Scene
    without: Scene  # before the thing came
    time: float  # when it last moved

    def is_recent(self, now: float) -> bool:
        return abs(now - self.time) < _LONGEST_STAY_SECONDS

    def is_still_in(self, scene: Scene) -> bool:
        left, top, right, bottom = Region(*self.box).box(WIDTH, HEIGHT)
        with_it, without = (
            np.abs(scene.detail - other.detail)[top:bottom, left:right].mean()
            for other in (self.scene, self.without)
        )
        return bool(with_it < _MOST_DRIFT * without)


class Follower:
    """For one region of one video or camera. Its answers depend only on the frames that it is shown.

    The background is the last ten seconds, so it keeps up with the light. But it would soon take in a thing
    that stops. So the place where that was last seen is compared with how it looked with it, and without.
    """

    def __init__(self) -> None:
        self._backgrounds: deque[Scene] = deque(maxlen=_BACKGROUNDS)
        self._remembered_at = -math.inf
        self._sightings: deque[_Sighting] = deque(maxlen=_SIGHTINGS)  # the latest first
        self._before: list[Scene] = []  # the scene without the thing, for as long as backgrounds may show it
        self._before_until = -math.inf
        self._calm_backgrounds = 0  # in a row

    def find(self, scene: Scene, time: float) -> UnitBox | None:
        """What is moving, or else what has stopped."""
        backgrounds = list(self._backgrounds)
        box, moved_at = _box(what_moved(scene, backgrounds)), time
        if box and time > self._before_until and not any(_overlap(box, one.box) for one in self._sightings):
            self._before = []
        last = next(iter(self._sightings), None)
        if self._before:
            # The backgrounds show the thing too. So a place that it has left must not count as moving,
            box = box and _box(what_moved(scene, backgrounds, self._before))
            # and only the scene before it came shows all of one that creeps.
            outline = _box(what_moved(scene, self._before))
            if outline and box and _overlap(outline, box):
                box = outline
            elif outline and not box and last and last.is_recent(time) and _overlap(outline, last.box):
                box, moved_at = outline, last.time
        if box:
            if not self._before:
                self._before, self._before_until = backgrounds, time + _STALE_SECONDS
            if last and _overlap(box, last.box):  # the same thing
                self._sightings.popleft()
            self._sightings.appendleft(_Sighting(box, scene, self._before[0], moved_at))
            return box
        return self._stopped(scene, time)

    def _stopped(self, scene: Scene, time: float) -> UnitBox | None:
        while self._sightings:
            last = self._sightings[0]
            if last.is_recent(time) and last.is_still_in(scene):
                return last.box
            self._sightings.popleft()
        return None

    def remember(self, scene: Scene, time: float) -> None:
        """Each frame is offered as a background, after `find` if that is asked."""
        if self._sightings and self._sightings[0].time < time:  # it stands, and may yet leave
            self._before_until = time + _STALE_SECONDS
        if abs(time - self._remembered_at) >= _SPACING_SECONDS or len(self._backgrounds) < _BACKGROUNDS:
            self._backgrounds.append(scene)
            self._remembered_at = time
            self._calm_backgrounds = 0 if self._sightings else self._calm_backgrounds + 1
            if self._calm_backgrounds >= _BACKGROUNDS:
                self._before = []


def _box(found: Movement | NoBackground | None) -> UnitBox | None:
    return found.box if isinstance(found, Movement) else None


def _overlap(one: UnitBox, other: UnitBox) -> bool:
    return all(-other[axis + 2] < other[axis] - one[axis] < one[axis + 2] for axis in (0, 1))
