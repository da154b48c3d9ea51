"""Runs a site's cameras on one model. Each is received and decoded once, however many regions it has."""

import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from zsl_edge.classifier import Classifier
from zsl_edge.encoder import Encoder
from zsl_edge.watch.sender import note
from zsl_edge.watch.site import CameraSettings, Site, View
from zsl_edge.watch.topics import State
from zsl_runtime.core.allocator import return_large_blocks
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.media.video.tally import CameraTally
from zsl_runtime.pipeline.decide import Batch, Decider, DeciderByImage
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.live import Feed, watch_feeds
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import classify
from zsl_runtime.pipeline.stats import Stats

_Place = tuple[str | None, str | None]  # a row's source and region


class _Deciders:
    """Each view's own labels decide its frames, and with `fast` which of its drafts stand."""

    def __init__(self, by_place: Mapping[_Place, Decider]) -> None:
        self._by_place, self._learnt = by_place, dict[object, Decider]()
        first = next(iter(by_place.values()))
        self.of_all_views = DeciderByImage(first.head, first.policy, self._learn)

    def for_image(self, image: Part) -> DraftCheck:
        """No draft stands until the view has met this size, as cropping examples would hold up the camera."""
        return self._learnt.get(self._key(image), self)

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        return np.zeros(len(drafts), bool)

    def _learn(self, image: Part) -> Decider:
        if (key := self._key(image)) not in self._learnt:
            self._learnt[key] = self._by_place[image.origin.source, image.origin.region].for_image(image)
        return self._learnt[key]

    def _key(self, image: Part) -> object:
        return image.origin.source, image.origin.region, image.info and image.info.size


class Service:
    def __init__(self, site: Site) -> None:
        """Loads the model and every view's labels."""
        return_large_blocks()
        self._site, self._views = site, dict[_Place, View]()
        has_tags = any(view.has_tags for view in site.views)
        self.encoder = Encoder(**site.model, preload=False, windows=has_tags)
        self.labels: list[str] = []
        deciders: dict[_Place, Decider] = {}
        self._hides_stamps: dict[View, bool] = {}
        for camera in site.cameras:
            for view in camera.views:
                with site.file.place(*view.keys).locating_errors():
                    classifier = Classifier(**view.options, encoder=self.encoder)
                options = classifier._completed(RunOptions(regions=camera.regions))
                assert isinstance(options.draft_check, Decider)
                place = view.camera, view.region_name
                self._views[place], deciders[place] = view, options.draft_check
                self._hides_stamps[view] = options.hide_stamps
                self.labels += classifier.labels
        self._deciders = _Deciders(deciders)
        self.events = Events(rates={place: view.fps for place, view in self._views.items()})
        self.encoder._opened(has_tags).batcher.encoder()  # last, so that the text encoder is gone by now

    def run(
        self,
        on_row: Callable[[View, Row], None],
        on_state: Callable[[View, State], None],
        duration: float | None,
        stop: threading.Event,
    ) -> Mapping[str, CameraTally]:
        """Neither function may wait for anything. Even a run that fails closes its events."""
        options = RunOptions(events=True, duration=duration, stop=stop, snapshots=self._site.snapshots)
        stats, states = Stats(), dict.fromkeys(self._site.views, State())
        rows: list[Row] = []

        def publish() -> None:
            """Only between frames, as a state between two rows of one frame was never true."""
            for place in dict.fromkeys((row.source, row.region) for row in rows):
                view = self._views[place]
                if (state := _state_of(self.events.current(*place), states[view])) != states[view]:
                    states[view] = state
                    on_state(view, state)
            for row in rows:
                error = row.error and self._site.file.redact(row.error)
                on_row(self._views[row.source, row.region], replace(row, error=error))
            rows.clear()

        def batches() -> Generator[Batch, None, None]:
            with closing(watch_feeds(map(self._feed, self._site.cameras), options, stats)) as frames:
                for frame in frames:
                    yield [part for item in frame for part in self._for_views(item)]
                    publish()

        try:
            for row in classify(batches(), self._deciders.of_all_views, options, stats, self.events):
                rows.append(row)
        finally:
            publish()
        return stats.cameras

    def _for_views(self, item: Part | Failure | EndOfVideo) -> Batch:
        """A fault of the whole frame is one of each region."""
        if isinstance(item, EndOfVideo):
            note(f"{item.origin.source}: no frame was looked at for a while, so its events have ended.")
        elif isinstance(item, Failure) and item.origin.region is None:
            regions = (region for source, region in self._views if source == item.origin.source)
            return [replace(item, origin=replace(item.origin, region=region)) for region in regions]
        return [item]

    def _feed(self, camera: CameraSettings) -> Feed:
        """The camera runs at the rate of its quickest view, and the others skip frames."""
        rates = [view.fps for view in camera.views]
        fps = max(rates) if all(rates) else 0
        groups = defaultdict[tuple[bool, bool], list[tuple[View, Sampler]]](list)  # that are embedded alike
        for view in camera.views:
            sampler = Sampler(0 if view.fps == fps else view.fps)
            groups[self._hides_stamps[view], view.reuse].append((view, sampler))
        embedders = {hides: self.encoder._opened().for_run(hides, self._deciders) for hides, _ in groups}

        def embed(frame: Picture) -> list[Part | Failure]:
            parts = []
            for (hides, reuse), members in groups.items():
                if due := [view for view, sampler in members if sampler.takes(frame.origin.time or 0)]:
                    regions = tuple(view.region for view in due if view.region)
                    parts += embedders[hides].embed_live(replace(frame, regions=regions), reuse)
            return parts

        return Feed(
            camera.name, camera.address, fps, embed, polls=True, verify=camera.verify, regions=camera.regions
        )


def _state_of(events: list[Row] | None, last: State) -> State:
    """An outage or a gap keeps the last labels, since "unknown" would say that the thing has gone."""
    if events is None:
        return last._replace(is_online=False)
    best_first = sorted(events, key=lambda event: -(event.fit or 0))
    return State(True, tuple(event.label for event in best_first if event.label))
