"""Runs a site's cameras on one model. Each is received and decoded once, however many regions it has."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from zsl_edge.classifier import Classifier
from zsl_edge.encoder import Encoder
from zsl_edge.watch.site import CameraSettings, Site, View
from zsl_edge.watch.topics import State
from zsl_edge.watch.tracker import Tracker
from zsl_runtime.core.allocator import return_large_blocks
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.media.video.tally import CameraTally
from zsl_runtime.pipeline.live import Feed, watch_feeds
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.stats import Stats


@dataclass(frozen=True)
class _CheckByRegion:
    """For `fast`: each region's labels say which of its drafts stand."""

    trackers: Mapping[str | None, Tracker]

    def for_image(self, image: Embedded) -> DraftCheck:
        """None stands until its tracker has met this size, as cropping examples would hold up all cameras."""
        tracker = self.trackers[image.origin.region]
        check = image.info and image.info.size == tracker.frame_size and tracker.options.draft_check
        return check.for_image(image) if check else self

    def is_sure(self, draft: Embedded) -> bool:
        return False


class Service:
    def __init__(self, site: Site) -> None:
        """Loads the model and every view's labels."""
        return_large_blocks()
        self._site, self._classifiers = site, dict[View, Classifier]()
        has_tags = any(view.has_tags for view in site.views)
        self.encoder = Encoder(**site.model, preload=False, windows=has_tags)
        for view in site.views:
            with view.setting.locating_errors():
                self._classifiers[view] = Classifier(**view.options, encoder=self.encoder)
        self.encoder._opened(has_tags).batcher.encoder()  # last, so that the text encoder is gone by now

    @property
    def labels(self) -> list[str]:
        return [label for classifier in self._classifiers.values() for label in classifier.labels]

    def run(
        self,
        on_row: Callable[[View, Row], None],
        on_state: Callable[[View, State], None],
        duration: float | None,
        stop: threading.Event,
    ) -> Mapping[str, CameraTally]:
        """Both functions are called from each view's thread."""
        trackers: dict[str | None, dict[str | None, Tracker]] = {}  # by camera and region
        feeds, stats = [], Stats()
        for camera in self._site.cameras:
            regions = tuple(view.region for view in camera.views if view.region)
            by_region = trackers[camera.name] = {}
            for view in camera.views:
                options = RunOptions(view.fps, events=True, regions=regions, snapshots=self._site.snapshots)
                classifier = self._classifiers[view]
                by_region[view.region_name] = Tracker(
                    view, classifier._completed(options), classifier._rows, on_row, on_state
                )
            feeds.append(self._feed(camera, list(by_region.values())))

        runs = []
        with ThreadPoolExecutor(len(self._classifiers), "zsl-edge-view") as pool, ExitStack() as stack:
            for tracker in (tracker for by_region in trackers.values() for tracker in by_region.values()):
                runs.append(pool.submit(stack.enter_context(closing(tracker)).run))
                runs[-1].add_done_callback(lambda run: stop.set() if run.exception() else None)
            frames = watch_feeds(feeds, RunOptions(duration=duration, stop=stop), stats)
            for part in (part for parts in stack.enter_context(closing(frames)) for part in parts):
                by_region, region = trackers[part.origin.source], part.origin.region
                for tracker in [by_region[region]] if region else by_region.values():
                    tracker.put(part)
        for run in runs:
            run.result()
        return stats.cameras

    def _feed(self, camera: CameraSettings, trackers: Sequence[Tracker]) -> Feed:
        """The camera runs at the rate of its quickest view, and the others skip frames."""
        rates = [tracker.view.fps for tracker in trackers]
        fps = max(rates) if all(rates) else 0
        groups = defaultdict[tuple[bool, bool], list[tuple[View, Sampler]]](list)  # that are embedded alike
        for tracker in trackers:
            view = tracker.view
            sampler = Sampler(0 if view.fps == fps else view.fps)
            groups[tracker.options.hide_stamps, view.reuse].append((view, sampler))
        check = _CheckByRegion({tracker.view.region_name: tracker for tracker in trackers})
        embedders = {hides: self.encoder._opened().for_run(hides, check) for hides, _ in groups}

        def embed(frame: Picture) -> list[Embedded | Failure]:
            parts = []
            for (hides, reuse), members in groups.items():
                if due := [view for view, sampler in members if sampler.takes(frame.origin.time or 0)]:
                    regions = tuple(view.region for view in due if view.region)
                    parts += embedders[hides].embed_live(replace(frame, regions=regions), reuse)
            return parts

        return Feed(camera.name, camera.address, fps, embed, polls=True, verify=camera.verify)
