"""The frames of a video that a detector drew boxes on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from PIL import Image

from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.items import EndOfVideo, Failure, Picture


def boxed_frames(path: str, boxes: Iterable[Detection]) -> Iterator[Picture | EndOfVideo | Failure]:
    """A picture for each box. Frames are counted as the detector did, since their rate may vary.

    Nothing says which box of one frame goes on in the next, so an end follows each, and no event joins them.
    """
    from zsl_runtime.media.video.files import read_video  # PyAV is slow to import

    waiting = defaultdict[int | None, list[Detection]](list)
    for box in boxes:
        waiting[box.frame].append(box)
    frames = 0
    for item in read_video(path, 0, past_damage=False):
        if isinstance(item, Failure):
            yield item
            return
        if isinstance(item, Picture) and callable(item.content):
            if in_frame := waiting.pop(frames, None):
                try:
                    picture = item.content()
                except ImageError as error:
                    yield Failure(Origin(path), str(error))
                    return
                for box in in_frame:
                    yield replace(item, content=partial(Image.Image.copy, picture), regions=(box,))
                    yield EndOfVideo(item.origin)
            if not waiting:
                return
            frames += 1
    yield Failure(
        Origin(path),
        f"it has {frames:,} frames, but the detector's file has a box in frame {next(iter(waiting))}",
    )
