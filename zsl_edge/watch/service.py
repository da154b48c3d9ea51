"""Runs a site's views on one model, each with its own labels, and follows their states."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

from zsl_edge.api.encoder import Encoder, embedder_of
from zsl_edge.watch.config import read_site
from zsl_edge.watch.sender import note
from zsl_edge.watch.site import Site, ViewSettings, view_name
from zsl_edge.watch.states import State, SteadyState
from zsl_edge.watch.watched_view import WatchedView, watched_view
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import CameraTally, EndOfVideo, Failure
from zsl_runtime.media.memory import return_freed_memory, return_large_blocks
from zsl_runtime.pipeline.decide import Batch, Decider, DeciderByImage
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.live import watch
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import classify
from zsl_runtime.pipeline.views import View

_TRIM_SECONDS = 10  # it takes a few milliseconds


class Receiver(Protocol):
    """It is called on the thread that decides the frames, and may not wait for anything."""

    def set_views(self, views: Mapping[str, WatchedView]) -> None: ...
    def set_state(self, name: str, state: State) -> None: ...
    def set_picture(self, name: str, part: Part) -> None: ...
    def add(self, row: Row) -> None: ...


@dataclass(frozen=True)
class _ObservedDecider(DeciderByImage):
    observe: Callable[[Part | Failure | EndOfVideo, Row | EndOfVideo], None]

    def rows(self, batch: Batch) -> Iterator[Row | EndOfVideo]:
        for item, row in zip(batch, super().rows(batch), strict=True):
            self.observe(item, row)
            yield row


class Service:
    """Any thread may call `reload`, and read `site`, `views` and `states`. Views go by their names.

    Each of the `observers` gets every decided frame, on the thread that runs, and may not wait.
    """

    def __init__(self, site: Site) -> None:
        """Loads the model and every view's labels."""
        return_large_blocks()
        self._has_windows = any(view.options.multi_label for view in site.views)
        self.encoder = Encoder(**vars(site.model), preload=False, windows=self._has_windows)
        self.observers: list[Callable[[ViewSettings, Part, Row], None]] = []
        self._reloading = threading.Lock()
        self._latest: dict[str, Part] = {}  # without its picture
        self.views: Mapping[str, WatchedView] = {}
        self.site, self.views = site, self._built(site)
        self._in_use: Mapping[str, WatchedView] = {}  # it follows `views`, between frames
        self._steady: dict[str, SteadyState] = {}
        self._rates = _rates_of(self.views)
        self.events = Events(rates=self._rates)
        embedder_of(self.encoder).batcher.encoder()  # last, so that the text encoder is gone by now

    @property
    def states(self) -> dict[str, State]:
        steady = self._steady
        return {name: steady[name].state if name in steady else State() for name in self.views}

    def reload(self, reads_file: bool = True) -> None:
        """Reads the labels and examples again, and by default the file. Frames go on meanwhile.

        Raises:
            ZslError: there is a mistake, so that nothing has changed.
        """
        with self._reloading:
            site = self.site
            if reads_file:
                site = read_site(site.file.path, site.file.secret_names, site.is_being_set_up)
            for view in site.views:
                if view.options.multi_label and not self._has_windows:
                    place = site.file.place(*view.keys, "multi_label")
                    raise place.error("the model was loaded without what tags need, so this takes a restart.")
            self.site, self.views = site, self._built(site)

    def run(
        self, receiver: Receiver, duration: float | None, stop: threading.Event
    ) -> Mapping[str, CameraTally]:
        """Even a run that fails closes its events."""
        options = RunOptions(events=True, duration=duration, stop=stop, snapshots=self.site.snapshots)
        stats, sent, pictured = Stats(), dict[str, State](), dict[str, list[Row]]()
        rows: list[Row] = []
        live: list[View] = []

        def publish(frame: Batch = ()) -> None:
            """It runs between frames, as a state within one was never true. Its picture goes ahead of it."""
            for part in (item for item in frame if isinstance(item, Part)):
                events = self.events.current(part.origin.source, part.origin.region) or []
                earlier = pictured.get(name := view_name(part.origin), ())
                if self._steady[name].state.reason != "blank" and any(one not in earlier for one in events):
                    receiver.set_picture(name, part)
                pictured[name] = events
            for row in rows:
                receiver.add(replace(row, error=row.error and self.site.file.redact(row.error)))
            rows.clear()
            for name, steady in self._steady.items():
                if self._in_use[name].labels and sent.get(name) != steady.state:
                    sent[name] = steady.state
                    receiver.set_state(name, steady.state)

        def follow_reload() -> Iterator[Batch]:
            if (views := self.views) is not self._in_use:
                yield self._ends_before(views)
                self._use(views)
                live[:] = (one.view for one in views.values())
                receiver.set_views(views)
                sent.clear()

        def batches() -> Generator[Batch, None, None]:
            yield from follow_reload()
            trimmed = time.monotonic()
            with closing(watch(embedder_of(self.encoder), live, options, stats)) as frames:
                for frame in frames:
                    items = [part for item in frame for part in self._for_views(item)]
                    if unlabelled := [item for item in items if self._lacks_labels(item)]:
                        list(of_all_views.rows(unlabelled))
                    yield [item for item in items if not self._lacks_labels(item)]
                    if not frame:
                        yield from follow_reload()
                    publish(frame)
                    if time.monotonic() > trimmed + _TRIM_SECONDS:  # the start and new labels leave holes
                        return_freed_memory()
                        trimmed = time.monotonic()

        first = next(iter(self.views.values())).decider
        of_all_views = _ObservedDecider(first.head, first.policy, self._decider_for, self._observe)
        try:
            for row in classify(batches(), of_all_views, options, stats, self.events):
                rows.append(row)
        finally:
            for steady in self._steady.values():
                steady.interrupt()
            publish()
        return stats.cameras

    def _built(self, site: Site) -> dict[str, WatchedView]:
        old, latest = self.views.get, self._latest.get
        return {
            view.name: watched_view(self.encoder, site, camera, view, old(view.name), latest(view.name))
            for camera in site.cameras
            for view in camera.views
        }

    def _ends_before(self, views: Mapping[str, WatchedView]) -> Batch:
        """A camera's events end if it is gone, connects anew, or changes between labels and tags."""

        def form(views: Mapping[str, WatchedView], camera: str) -> list[object]:
            own = (one for one in views.values() if one.settings.camera == camera)
            return [(one.view, one.decider.head.gives_tags) for one in own]

        cameras = dict.fromkeys(one.settings.camera for one in self._in_use.values())
        return [EndOfVideo(Origin(one)) for one in cameras if form(views, one) != form(self._in_use, one)]

    def _use(self, views: Mapping[str, WatchedView]) -> None:
        self._in_use, self._steady = views, {name: self._steady.get(name) or SteadyState() for name in views}
        for name, view in views.items():
            self._steady[name].keep_only(view.labels, view.decider.head.gives_tags)
        self._rates |= _rates_of(views)

    def _for_views(self, item: Part | Failure | EndOfVideo) -> Batch:
        """A fault of the whole frame is one of each region."""
        if isinstance(item, EndOfVideo):
            note(f"{item.origin.source}: its video has a gap or is over, so its events have ended.")
        elif isinstance(item, Failure) and item.origin.region is None:
            regions = (view.region_name for view in self._views_of(item.origin))
            return [replace(item, origin=replace(item.origin, region=region)) for region in regions]
        return [item]

    def _lacks_labels(self, item: Part | Failure | EndOfVideo) -> bool:
        return not (isinstance(item, EndOfVideo) or self._in_use[view_name(item.origin)].labels)

    def _views_of(self, origin: Origin) -> list[ViewSettings]:
        return [one.settings for one in self._in_use.values() if one.settings.camera == origin.source]

    def _decider_for(self, image: Part) -> Decider:
        return self._in_use[view_name(image.origin)].decider.for_image(image)

    def _observe(self, item: Part | Failure | EndOfVideo, row: Row | EndOfVideo) -> None:
        name = view_name(item.origin)
        if isinstance(row, EndOfVideo):
            for view in self._views_of(item.origin):
                self._steady[view.name].interrupt()
        elif isinstance(item, Part):
            watched = self._in_use[name]
            self._steady[name].add(item, row, watched.decider.policy, watched.settings.hold, watched.absences)
            self._latest[name] = Part(item.origin, info=item.info)
            for observer in self.observers:
                observer(watched.settings, item, row)
        else:
            self._steady[name].interrupt(self.site.file.redact(row.error or ""))


def _rates_of(views: Mapping[str, WatchedView]) -> dict[tuple[str | None, str | None], float]:
    return {(one.settings.camera, one.settings.region_name): one.view.fps for one in views.values()}
