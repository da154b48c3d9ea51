"""Examples are cropped once a frame's size is known, which can take minutes. Cameras go on meanwhile."""

import threading
from collections import defaultdict, deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.decide import Batch, Decider

_MOST_PICTURES_HELD = 4  # of each camera. Later frames wait as vectors alone, and give no snapshot
_MOST_THREADS = 32

_Item = Part | Failure | EndOfVideo


def when_learnt(
    batches: Generator[Batch, None, None], decider: Decider, wake: threading.Event
) -> Generator[Batch, None, None]:
    """A batch for each of `batches`. A camera's frames wait, in order, until `decider` is ready for them."""
    pool = ThreadPoolExecutor(_MOST_THREADS, "zsl-edge-examples")
    lessons: dict[object, Future[Decider]] = {}
    waiting = defaultdict[str | None, deque[Batch]](deque)  # by camera

    def lesson_for(image: Part) -> Future[Decider]:
        key = image.origin.source, image.origin.region, image.info and image.info.size
        if key not in lessons:
            lessons[key] = pool.submit(decider.for_image, image)
            lessons[key].add_done_callback(lambda _: wake.set())
        return lessons[key]

    def is_ready(frame: Batch) -> bool:
        return all(lesson_for(item).done() for item in frame if isinstance(item, Part))

    def checked(item: _Item) -> _Item:
        if isinstance(item, Part) and isinstance(error := lesson_for(item).exception(), DataError):
            return Failure(item.origin, f"{error} The region is not watched until a restart.")
        return item

    try:
        with closing(batches):
            for batch in batches:
                if batch and not batch[0].origin.captured:  # files can wait
                    yield batch
                    continue
                if batch:
                    frames = waiting[batch[0].origin.source]
                    frames.append(batch if len(frames) < _MOST_PICTURES_HELD else _without_picture(batch))
                ready: list[_Item] = []
                for frames in waiting.values():
                    while frames and is_ready(frames[0]):
                        ready += map(checked, frames.popleft())
                yield ready
        yield [checked(item) for frames in waiting.values() for frame in frames for item in frame]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _without_picture(frame: Batch) -> Batch:
    return [replace(item, frame=None) if isinstance(item, Part) else item for item in frame]
