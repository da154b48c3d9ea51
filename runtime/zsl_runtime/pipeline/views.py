"""What becomes of a camera's frame: each view that is due gets its part, with a vector."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.close_looks import CloseLooks
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.encoders.embedding import Embedder, finished
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import Preparer
from zsl_runtime.encoders.reuse import FirstSizes, Reuse, frame_parts
from zsl_runtime.media.blank import brightness
from zsl_runtime.media.items import EndOfVideo, Failure, Feed, Picture
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.pipeline.decide import Batch, DeciderByImage

_MOST_PICTURES_HELD = 4  # while examples are cropped. Later frames wait as vectors, and give no snapshot

_Item = Part | Failure | EndOfVideo


@dataclass(frozen=True)
class View:
    """A camera or one of its regions, at a rate, with what decides its labels.

    Views that are equal get the same frames, so one can take the other's place on the same connection.
    """

    feed: Feed
    region: Region | None
    fps: float
    reuse: bool = True
    motion: bool = field(default=False, kw_only=True)
    hides_banners: bool = field(default=False, compare=False)
    decider: DraftCheck | None = field(default=None, compare=False)  # None if only vectors are wanted


class CameraViews:
    """The views of one camera. Its thread calls `begin`, and the consumer the rest, both in order.

    Each frame that is begun is also completed, so no frame is compared with one that has no result.
    """

    def __init__(self, embedder: Embedder, views: Sequence[View], wake: threading.Event) -> None:
        self._embedder, self._recipe, self._wake = embedder, image_recipe(embedder.bundle), wake
        self.use(views)
        self._begun_with = self._views
        rates = [view.fps for view in views]
        self.fps = max(rates) if all(rates) else 0  # that of the quickest view. The others skip frames
        self._samplers = [(view, Sampler(0 if view.fps == self.fps else view.fps)) for view in views]
        self._reuse, self._first_sizes, self._close_looks = Reuse(), FirstSizes(), CloseLooks(self._recipe)
        self._learning: dict[object, tuple[DraftCheck, Future[DraftCheck]]] = {}
        self._held: deque[list[_Item]] = deque()

    def use(self, views: Sequence[View]) -> None:
        """They must equal the last ones, but may have other deciders."""
        self._views = {view.region.name if view.region else None: view for view in views}

    def begin(self, frame: Picture | Failure) -> tuple[list[Part | Failure], Future[None]]:
        """Shrinks and compares it, and hands what has changed to the encoder, ahead of all other work."""
        parts: list[Part | Failure] = [frame] if isinstance(frame, Failure) else self._due_parts(frame)
        checks: dict[Part, DraftCheck | None] = {}
        before, self._begun_with = self._begun_with, self._views
        for name, view in self._begun_with.items():
            if view.decider is not before[name].decider:  # it may need another vector of the same picture
                self._reuse.forget(name)
        for part in parts:
            if isinstance(part, Failure) or self._views[part.origin.region].reuse:
                self._reuse.compared(part)
            if isinstance(part, Part) and isinstance(frame, Picture):
                if (view := self._views[part.origin.region]).motion:
                    self._close_looks.add(part, frame)
                if part.pixels is not None:
                    part.brightness = brightness(part.pixels)
                if part.needs_encoding:
                    looks = Preparer(self._recipe, None, view.hides_banners).prepare_frame_part(part).looks
                    checks |= dict.fromkeys(looks, None if part.closer else self._draft_check(part))
        return parts, self._embedder.encode_live(list(checks), list(checks.values()))

    def complete(self, items: Batch) -> Batch:
        """Finishes a frame's parts once they are encoded, and holds them until `released` gives them."""
        done = [one if isinstance(one, EndOfVideo) else self._reuse.completed(finished(one)) for one in items]
        if len(self._held) >= _MOST_PICTURES_HELD:
            done = [replace(item, frame=None) if isinstance(item, Part) else item for item in done]
        self._held.append(done)
        return done

    def released(self, can_wait: bool = False) -> Iterator[Batch]:
        """The frames that can be decided at once. With `can_wait`, all of them."""
        while self._held:
            jobs = list(map(self._example_job, self._held[0]))
            if not (can_wait or all(job.done() for job in jobs if job)):
                return
            yield list(map(_unless_failed, self._held.popleft(), jobs))

    def _due_parts(self, frame: Picture) -> list[Part | Failure]:
        due = [view for view, sampler in self._samplers if sampler.takes(frame.origin.time or 0)]
        frame = replace(frame, regions=tuple(view.region for view in due if view.region))
        parts = list(map(self._first_sizes.checked, frame_parts(frame, self._recipe)))
        for part in parts:
            if isinstance(part, Part) and (callable(frame.content) or isinstance(frame.content, bytes)):
                part.frame = frame.content
        return parts

    def _draft_check(self, part: Part) -> DraftCheck | None:
        """Until the view's examples are cropped, its vectors are exact."""
        if job := self._example_job(part):
            return job.result() if job.done() and not job.exception() else None
        return self._views[part.origin.region].decider

    def _example_job(self, item: _Item) -> Future[DraftCheck] | None:
        """Examples are cropped once a frame's size is known. That can take minutes, so it gets a thread."""
        if not isinstance(item, Part):
            return None
        key = item.origin.region, item.info and item.info.size
        decider = self._views[item.origin.region].decider
        if not isinstance(decider, DeciderByImage):
            return None
        learner, job = self._learning.get(key, (None, None))
        if learner is not decider or not job:
            pool = ThreadPoolExecutor(1, "zsl-edge-examples")
            job = pool.submit(decider.for_image, item)
            self._learning[key] = decider, job
            job.add_done_callback(lambda _: self._wake.set())
            pool.shutdown(wait=False)
        return job


def _unless_failed(item: _Item, job: Future[DraftCheck] | None) -> _Item:
    if job and isinstance(error := job.exception(), DataError):
        return Failure(item.origin, f"{error} The region is not watched until a reload.")
    return item
