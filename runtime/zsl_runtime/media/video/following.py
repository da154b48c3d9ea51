"""Follows what moves through the frames of a fixed camera, and stays with it when it stops."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.motion import HEIGHT, WIDTH, Movement, Scene, what_moved
from zsl_runtime.media.region import Region

_BACKGROUNDS, _SPACING_SECONDS = 5, 2
_LONGEST_STAY_SECONDS = 600  # after which a thing that has not moved belongs to the background
_SIGHTINGS = 8  # so that a leaf or a passer-by does not make it forget the thing that has stopped
_MOST_DRIFT = 0.5  # a share of the change that the thing made


class _Sighting(NamedTuple):
    box: UnitBox
    scene: Scene
    time: float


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
        self._calm_backgrounds = 0  # in a row

    def find(self, scene: Scene, time: float) -> UnitBox | None:
        """What is moving, or else what has stopped."""
        backgrounds = list(self._backgrounds)
        found = what_moved(scene, backgrounds)
        if isinstance(found, Movement) and self._before:  # a place that a thing has left is no movement
            found = what_moved(scene, backgrounds, self._before)
        if isinstance(found, Movement):
            self._before = self._before or backgrounds[:1]
            self._sightings.appendleft(_Sighting(found.box, scene, time))
            return found.box
        while self._sightings:
            last = self._sightings[0]
            if abs(time - last.time) < _LONGEST_STAY_SECONDS and self._is_still_there(last, scene):
                return last.box
            self._sightings.popleft()
        return None

    def remember(self, scene: Scene, time: float) -> None:
        """Each frame is offered as a background, after `find` if that is asked."""
        if abs(time - self._remembered_at) >= _SPACING_SECONDS or len(self._backgrounds) < _BACKGROUNDS:
            self._backgrounds.append(scene)
            self._remembered_at = time
            self._calm_backgrounds = 0 if self._sightings else self._calm_backgrounds + 1
            if self._calm_backgrounds >= _BACKGROUNDS:
                self._before = []

    def _is_still_there(self, sighting: _Sighting, scene: Scene) -> bool:
        left, top, right, bottom = Region(*sighting.box).box(WIDTH, HEIGHT)
        with_it, without = (
            np.abs(scene.detail - other.detail)[top:bottom, left:right].mean()
            for other in (sighting.scene, *self._before)
        )
        return bool(with_it < _MOST_DRIFT * without)
