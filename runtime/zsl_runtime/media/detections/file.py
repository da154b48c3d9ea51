"""A detector's file during a run: it gives each photo its boxes, and each video its frames that have any."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from zsl_runtime.core.errors import DataError, ImageError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.core.progress import log
from zsl_runtime.media.detections.detection import Detection, by_picture
from zsl_runtime.media.detections.matching import PathIndex, is_copy, with_slashes
from zsl_runtime.media.formats import holds_video
from zsl_runtime.media.items import EndOfVideo, Failure, Picture

MIN_BOX_CONFIDENCE = 0.2  # what MegaDetector's makers recommend, unless its file says otherwise
MAX_BOXES_A_PHOTO = 2000  # their pixels are held at once
_EARLY_WARNING_PHOTOS = 200


class Detections:
    """What a detector found. Read a large file once, and pass this as `boxes` to any number of runs."""

    def __init__(self, path: str | os.PathLike[str], min_confidence: float | None = None) -> None:
        if min_confidence is not None and not 0 <= min_confidence <= 1:
            raise ZslError(f"`min_box_confidence` must be between 0 and 1, not {min_confidence}.")
        self._path = path = Path(path)
        if path.suffix.lower() == ".json":
            from zsl_runtime.media.detections.json_files import read_json

            found, recommended = read_json(path)
        else:
            from zsl_runtime.media.detections.tables import read_table

            found, recommended = read_table(path), None
        if min_confidence is None:
            min_confidence = MIN_BOX_CONFIDENCE if recommended is None else recommended
        self._boxes: dict[str, list[Detection]] = defaultdict(list)
        for picture, boxes in by_picture(found, min_confidence).items():
            self._boxes[with_slashes(picture)] += boxes
        if not self._boxes:
            raise DataError(f"{path} lists no pictures.")
        self._index = PathIndex(self._boxes, os.path.abspath(path.parent))
        self.sources: dict[str, str] = {}  # by the path of a copy, the source that it stands for
        self._claimed: dict[str, str] = {}  # by a listed path, the first photo that fits it
        self._rivals: dict[str, str] = {}  # and another
        self._claimed_by_name: dict[str, list[str]] = defaultdict(list)
        self._photos = self._listed = self._with_boxes = 0
        self._unlisted, self._lacks_frame_numbers = "", False

    def expect(self, photos: Iterable[str]) -> None:
        """Takes note of a run's photos ahead, so that of two that fit one path neither gets its boxes."""
        for photo in photos:
            with suppress(ImageError):
                self._match(photo)

    def best_box(self, example: str) -> Detection | None:
        """The surest box of a photo that the file lists, or of a copy of one that `expect` was given."""
        namesakes = self._claimed_by_name.get(os.path.basename(example), ())
        listed = next((path for path in namesakes if is_copy(self._claimed[path], example)), None)
        with suppress(ImageError):
            if not listed and (listed := self._index.find(example)) in self._claimed:
                return None
        if not listed or listed in self._rivals:
            return None
        return max(self._boxes[listed], key=lambda box: box.confidence, default=None)

    def applied(self, item: Picture | Failure) -> Iterator[Picture | EndOfVideo | Failure]:
        """A photo with its boxes as regions, or the frames of a video that have boxes."""
        if isinstance(item, Failure) or not (path := item.origin.source):
            yield item
            return
        try:
            boxes = self.claim(path)
        except ImageError as error:
            yield Failure(item.origin, str(error))
            return
        if not (boxes and isinstance(item.content, str) and holds_video(path)):
            yield replace(item, regions=boxes)
        elif all(box.frame is not None for box in boxes):
            yield from boxed_frames(path, boxes)
        else:
            self._lacks_frame_numbers = True
            yield item

    def claim(self, path: str) -> tuple[Detection, ...]:
        """A source's boxes. Raises `ImageError` if they may be another photo's."""
        photo = self.sources.pop(path, path)
        self._photos += 1
        if not (listed := self._match(photo)):
            self._unlisted = self._unlisted or photo
            if self._photos == _EARLY_WARNING_PHOTOS and not self._listed:
                self.note_matches()
            return ()
        self._listed += 1
        if rival := self._rivals.get(listed):
            other = rival if photo == self._claimed[listed] else self._claimed[listed]
            raise ImageError(
                f"the detector's {listed} may be this photo or {other}. Give its file their folders"
            )
        boxes = tuple(self._boxes[listed])
        if (most := max(Counter(box.frame for box in boxes).values(), default=0)) > MAX_BOXES_A_PHOTO:
            raise ImageError(f"it has {most:,} boxes, over the limit of {MAX_BOXES_A_PHOTO:,}")
        self._with_boxes += bool(boxes)
        return boxes

    def _match(self, photo: str) -> str | None:
        if listed := self._index.find(photo):
            if listed not in self._claimed:
                self._claimed[listed] = photo
                self._claimed_by_name[os.path.basename(photo)].append(listed)
            elif self._claimed[listed] != photo and not is_copy(self._claimed[listed], photo):
                self._rivals.setdefault(listed, photo)
        return listed

    def note_matches(self) -> None:
        if self._lacks_frame_numbers:
            log.warning('Videos whose boxes have no "frame_number" were classified whole.')
        if not self._photos:
            return
        if 2 * self._listed < min(self._photos, len(self._boxes)):
            example = next((path for path in self._boxes if path not in self._claimed), "")
            log.warning(
                f"Only {self._listed:,} of {self._photos:,} photos match a path in {self._path}. "
                f"The others are classified whole. Compare its {example} with {self._unlisted}. "
                + (
                    'A number does not say which photo is meant: give each box a "file_name".'
                    if example.isdigit()
                    else "If only the photos' folder has another name, put the file in that folder."
                )
            )
        else:
            log.info(
                f"{self._with_boxes:,} of {self._photos:,} photos have boxes in {self._path}"
                + ("." if self._with_boxes == self._photos else ". The others are classified whole.")
            )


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
