"""What the page can ask of a running service. Any thread may call it."""

import io
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from zsl_edge.api.encoder import embedder_of
from zsl_edge.setup_page.frames import RecentFrames, picture_of
from zsl_edge.setup_page.teaching import Card, Teacher
from zsl_edge.setup_page.trial import Trial, Trials, lines_for, new_region
from zsl_edge.watch.service import Service
from zsl_edge.watch.site import CameraSettings, ViewSettings
from zsl_edge.watch.states import State
from zsl_edge.watch.watched_view import WatchedView
from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.encoders.part import Part
from zsl_runtime.pipeline.rows import Row

_PICTURE_SIDE = 540  # the shorter one
_DOTTED = r"[\w-]+(?:\.[\w-]+)+"  # such as a host that a camera has redirected to


@dataclass
class ShownView:
    name: str
    region: str | None
    box: UnitBox | None
    labels: tuple[str, ...]
    gives_tags: bool
    state: dict[str, Any]
    row: Row | None  # of the latest frame
    now: str | None  # that frame's id
    kept: list[str]


@dataclass
class ShownCamera:
    name: str
    picture: str | None  # it changes when the picture does
    views: list[ShownView]


class SetupPage:
    def __init__(self, service: Service, reload: Callable[[], object]) -> None:
        """`reload` reads the file again, as a signal would."""
        self._service, self._reload, self._trials = service, reload, Trials(service.encoder)
        recipe = image_recipe(embedder_of(service.encoder).bundle)
        self._side = max(recipe.width, recipe.height)
        self._teachers: dict[object, Teacher] = {}
        self._teaching = threading.Lock()
        service.observers.append(self._observe)

    def cameras(self) -> list[ShownCamera]:
        views, states = self._service.views, self._service.states
        return [
            ShownCamera(
                camera.feed.name,
                latest.origin.captured if (latest := self._latest(camera)) else None,
                [
                    self._shown(camera, views[view.name], states.get(view.name, State()))
                    for view in camera.views
                    if view.name in views
                ],
            )
            for camera in self._service.site.cameras
        ]

    def picture(self, camera: str) -> bytes:
        picture_of(self._pictured(camera)[1], None, _PICTURE_SIDE).save(jpeg := io.BytesIO(), "JPEG")
        return jpeg.getvalue()

    def frames(self, view: str) -> list[Card]:
        teacher, watched = self._taught(view)
        return teacher.cards(watched)

    def frame(self, view: str, id: str) -> bytes:
        teacher, watched = self._taught(view)
        return teacher.frame(watched, id).jpeg

    def teach(self, view: str, id: str, labels: list[str]) -> None:
        """Returns once the next frame will be decided by it."""
        with self._teaching:
            teacher, watched = self._taught(view)
            teacher.teach(watched, id, labels, self._service)

    def trial(self, camera: str, region: str, box: str, labels: list[str]) -> Trial:
        (settings, part), new = self._pictured(camera), new_region(region, box)
        row = self._trials.row(settings, part, new, labels)
        return Trial(row, *lines_for(self._service.site.file, settings, new, labels))

    def reload(self) -> None:
        self._reload()

    def redacted(self, message: str) -> str:
        return self._service.site.file.redact(message)

    def _observe(self, view: ViewSettings, part: Part, row: Row) -> None:
        if (key := _key_of(view)) not in self._teachers:
            in_use = {_key_of(one) for one in self._service.site.views}
            kept = {old: teacher for old, teacher in self._teachers.items() if old in in_use}
            self._teachers = kept | {key: Teacher(RecentFrames(self._side))}
        with suppress(ImageError):  # a frame that cannot be kept must not end the run
            self._teachers[key].recent.add(part, row)

    def _teacher(self, view: ViewSettings) -> Teacher:
        return self._teachers.get(_key_of(view)) or Teacher(RecentFrames(self._side))

    def _taught(self, name: str) -> tuple[Teacher, WatchedView]:
        if not ((view := self._service.views.get(name)) and view.labels):
            raise ZslError("The file has no such camera or region with labels.")
        return self._teacher(view.settings), view

    def _latest(self, camera: CameraSettings) -> Part | None:
        parts = (self._teacher(view).recent.latest for view in camera.views)
        return max(filter(None, parts), key=lambda part: part.origin.time or 0, default=None)

    def _pictured(self, name: str) -> tuple[CameraSettings, Part]:
        for camera in self._service.site.cameras:
            if camera.feed.name == name and (part := self._latest(camera)):
                return camera, part
        raise ZslError("There is no picture from that camera yet.")

    def _shown(self, camera: CameraSettings, view: WatchedView, state: State) -> ShownView:
        teacher, settings = self._teacher(view.settings), view.settings
        recent = teacher.recent
        return ShownView(
            settings.name,
            settings.region_name,
            recent.latest.origin.box if recent.latest else None,
            view.labels,
            settings.options.multi_label,
            state._asdict() | {"error": state.error and _without_address(state.error, camera)},
            recent.row,
            teacher.now(),
            [frame.id for frame in recent.kept],
        )


def _key_of(view: ViewSettings) -> object:
    """Once its box has changed, its earlier frames are of no use."""
    return view.name, view.region


def _without_address(error: str, camera: CameraSettings) -> str:
    names = filter(None, [camera.feed.address, urlsplit(camera.feed.address).hostname])
    return re.sub(
        "|".join([*(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names), _DOTTED]), "***", error, flags=re.I
    )
