"""A detector's file during a run."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from zsl_runtime.core.errors import DataError, ImageError, ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.detections.listing import by_picture
from zsl_runtime.media.detections.matching import PathIndex, is_copy, with_slashes

MIN_BOX_CONFIDENCE = 0.2  # what MegaDetector's makers recommend
MAX_BOXES_A_PHOTO = 2000  # their pixels are held at once
_EARLY_WARNING_PHOTOS = 200


class Detections:
    """What a detector found. Read a large file once, and pass this as `boxes` to any number of runs."""

    def __init__(self, path: str | os.PathLike[str], min_confidence: float = MIN_BOX_CONFIDENCE) -> None:
        if not 0 <= min_confidence <= 1:
            raise ZslError(f"--min-box-confidence must be between 0 and 1, not {min_confidence}.")
        self._path = path = Path(path)
        if path.suffix.lower() == ".json":
            from zsl_runtime.media.detections.json_files import read_json as read
        else:
            from zsl_runtime.media.detections.tables import read_table as read
        self._boxes: dict[str, list[Detection]] = defaultdict(list)
        for picture, boxes in by_picture(read(path), min_confidence).items():
            self._boxes[with_slashes(picture)] += boxes
        if not self._boxes:
            raise DataError(f"{path} lists no pictures.")
        self._index = PathIndex(self._boxes, os.path.abspath(path.parent))
        self.sources: dict[str, str] = {}  # by the path of a copy, the source that it stands for
        self._claimed: dict[str, str] = {}
        self._photos = self._listed = self._with_boxes = 0
        self._unlisted, self.has_met_frames = "", False

    def best_box(self, photo: str) -> Detection | None:
        with suppress(ImageError):
            if listed := self._index.find(photo):
                return max(self._boxes[listed], key=lambda box: box.confidence, default=None)
        return None

    def claim(self, path: str) -> tuple[Detection, ...]:
        """A source's boxes. Raises `ImageError` if they may be another photo's."""
        photo = self.sources.pop(path, path)
        self._photos += 1
        if not (listed := self._index.find(photo)):
            self._unlisted = self._unlisted or photo
            if self._photos == _EARLY_WARNING_PHOTOS and not self._listed:
                self.note_matches()
            return ()
        self._listed += 1
        if (first := self._claimed.setdefault(listed, photo)) != photo and not is_copy(first, photo):
            raise ImageError(
                f"--boxes lists {listed}, which may be this photo or {first}. Give it their folders"
            )
        boxes = tuple(self._boxes[listed])
        if len(boxes) > MAX_BOXES_A_PHOTO:
            raise ImageError(f"it has {len(boxes):,} boxes, over the limit of {MAX_BOXES_A_PHOTO:,}")
        self._with_boxes += bool(boxes)
        return boxes

    def note_matches(self) -> None:
        if self.has_met_frames:
            log.warning("--boxes applies to photos, so the frames of videos were classified whole.")
        if not self._photos:
            return
        if 2 * self._listed < min(self._photos, len(self._boxes)):
            example = next((path for path in self._boxes if path not in self._claimed), "")
            log.warning(
                f"Only {self._listed:,} of {self._photos:,} photos match a path in {self._path}. "
                f"The others are classified whole. Compare its {example} with {self._unlisted}."
            )
        else:
            log.info(
                f"{self._with_boxes:,} of {self._photos:,} photos have boxes in {self._path}"
                + ("." if self._with_boxes == self._photos else ". The others are classified whole.")
            )


def open_detections(
    boxes: str | os.PathLike[str] | Detections | None, min_confidence: float | None
) -> Detections | None:
    if boxes is not None and not isinstance(boxes, Detections):
        return Detections(boxes, MIN_BOX_CONFIDENCE if min_confidence is None else min_confidence)
    if min_confidence is not None:
        raise ZslError("--min-box-confidence needs a file for --boxes.")
    return boxes
