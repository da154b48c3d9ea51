"""Runs a site's views on one model, each with its own labels, and follows their states."""

import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace

from zsl_edge.api.classifier import Classifier, decider_of
from zsl_edge.api.encoder import Encoder, embedder_of
from zsl_edge.watch.sender import note
from zsl_edge.watch.site import Site, ViewSettings
from zsl_edge.watch.topics import State
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import CameraTally, EndOfVideo, Failure, Feed
from zsl_runtime.media.memory import return_large_blocks
from zsl_runtime.pipeline.decide import Batch, Decider, DeciderByImage
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.live import watch
from zsl_runtime.pipeline.options import LabelOptions, RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.run import classify
from zsl_runtime.pipeline.views import View

_Place = tuple[str | None, str | None]  # a row's source and region


class Service:
    def __init__(self, site: Site) -> None:
        """Loads the model and every view's labels."""
        return_large_blocks()
        self._site = site
        self._settings: dict[_Place, ViewSettings] = {
            (view.camera, view.region_name): view for view in site.views
        }
        has_tags = any(view.options.multi_label for view in site.views)
        self.encoder = Encoder(**vars(site.model), preload=False, windows=has_tags)
        self.labels: list[str] = []
        self._views: list[View] = []
        self._deciders: dict[_Place, Decider] = {}
        for camera in site.cameras:
            feed = Feed(camera.name, camera.address, polls=True, verify=camera.verify)
            for view in camera.views:
                with site.file.place(*view.keys).locating_errors():
                    classifier = Classifier(**view.options.keywords(LabelOptions), encoder=self.encoder)
                decider = decider_of(classifier, RunOptions(regions=camera.regions))
                self._deciders[view.camera, view.region_name] = decider
                hides_banners = decider.head.ignores_banners
                self._views.append(
                    View(feed, view.region, view.options.fps, view.options.reuse, hides_banners, decider)
                )
                self.labels += classifier.labels
        self.events = Events(rates={place: view.options.fps for place, view in self._settings.items()})
        embedder_of(self.encoder).batcher.encoder()  # last, so that the text encoder is gone by now

    def run(
        self,
        on_row: Callable[[ViewSettings, Row], None],
        on_state: Callable[[ViewSettings, State], None],
        duration: float | None,
        stop: threading.Event,
    ) -> Mapping[str, CameraTally]:
        """Neither function may wait for anything. Even a run that fails closes its events."""
        options = RunOptions(events=True, duration=duration, stop=stop, snapshots=self._site.snapshots)
        stats, states = Stats(), dict.fromkeys(self._site.views, State())
        rows: list[Row] = []

        def publish() -> None:
            """Hands on rows and states. It runs between frames, as a state within one was never true."""
            for place in dict.fromkeys((row.source, row.region) for row in rows):
                view = self._settings[place]
                if (state := _state_of(self.events.current(*place), states[view])) != states[view]:
                    states[view] = state
                    on_state(view, state)
            for row in rows:
                error = row.error and self._site.file.redact(row.error)
                on_row(self._settings[row.source, row.region], replace(row, error=error))
            rows.clear()

        def batches() -> Generator[Batch, None, None]:
            with closing(watch(embedder_of(self.encoder), self._views, options, stats)) as frames:
                for frame in frames:
                    yield [part for item in frame for part in self._for_views(item)]
                    publish()

        first = next(iter(self._deciders.values()))
        of_all_views = DeciderByImage(first.head, first.policy, self._decider_for)
        try:
            for row in classify(batches(), of_all_views, options, stats, self.events):
                rows.append(row)
        finally:
            publish()
        return stats.cameras

    def _for_views(self, item: Part | Failure | EndOfVideo) -> Batch:
        """A fault of the whole frame is one of each region."""
        if isinstance(item, EndOfVideo):
            note(f"{item.origin.source}: no frame was looked at for a while, so its events have ended.")
        elif isinstance(item, Failure) and item.origin.region is None:
            regions = (region for source, region in self._settings if source == item.origin.source)
            return [replace(item, origin=replace(item.origin, region=region)) for region in regions]
        return [item]

    def _decider_for(self, image: Part) -> Decider:
        return self._deciders[image.origin.source, image.origin.region].for_image(image)


def _state_of(events: list[Row] | None, last: State) -> State:
    """An outage or a gap keeps the last labels, since "unknown" would say that the thing has gone."""
    if events is None:
        return last._replace(is_online=False)
    best_first = sorted(events, key=lambda event: -(event.fit or 0))
    return State(True, tuple(event.label for event in best_first if event.label))
