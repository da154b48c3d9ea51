"""Rows in MegaDetector's batch format, which Timelapse imports: https://lila.science/megadetector-output-format"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from zsl_runtime.media.formats import holds_video
from zsl_runtime.pipeline.label_folders import EMPTY_FOLDER, UNKNOWN_FOLDER, folder_for
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import RowWriter

_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_CATEGORY_OF_NAME = {"person": "2", "people": "2", "human": "2", "vehicle": "3", "car": "3", "truck": "3"}
# Timelapse takes what lies under the file's threshold for empty, so every detection is kept above it.
_THRESHOLD, _LEAST_CONFIDENCE = 0.2, 0.25
_WHOLE_PICTURE = (0.0, 0.0, 1.0, 1.0)
_INFO = {
    "format_version": "1.6",
    "detector": "zsl-edge",
    "classifier": "zsl-edge",
    "detector_metadata": {
        "typical_detection_threshold": _THRESHOLD,
        "conservative_detection_threshold": _THRESHOLD,
    },
    "classifier_metadata": {"typical_classification_threshold": _THRESHOLD},
}


@contextmanager
def megadetector_writer(stream: TextIO, top: Path) -> Iterator[RowWriter]:
    """Paths are relative to `top`. Only one file's rows are held, and a run that stops leaves valid JSON."""
    classes: dict[str, str] = {}
    rows: list[Row] = []
    separator = ""

    def end_file() -> None:
        nonlocal separator
        if rows:
            stream.write(f"{separator}\n{json.dumps(_entry(rows, top, classes))}")
            separator = ","
            rows.clear()

    def write(row: Row) -> None:
        if rows and rows[0].source != row.source:
            end_file()
        rows.append(row)

    stream.write(f'{{"info": {json.dumps(_INFO)},\n"detection_categories": {json.dumps(_CATEGORIES)},\n')
    stream.write('"images": [')
    try:
        yield write
    finally:
        end_file()
        names = {number: name for name, number in classes.items()}
        stream.write(f'\n],\n"classification_categories": {json.dumps(names)}}}\n')


def _entry(rows: list[Row], top: Path, classes: dict[str, str]) -> dict[str, Any]:
    path = Path(os.path.abspath(source := rows[0].source or ""))
    entry: dict[str, Any] = {"file": (path.relative_to(top) if path.is_relative_to(top) else path).as_posix()}
    rate = 0.0
    if any(row.time is not None or (row.error and holds_video(source)) for row in rows):
        from zsl_runtime.media.video.files import frame_rate  # PyAV is slow to import

        rate = frame_rate(source)
        frames = {round(row.time * rate) for row in rows if row.time is not None}
        entry |= {"frame_rate": rate or -1, "frames_processed": sorted(frames)}
    detections = [
        detection | ({} if row.time is None else {"frame_number": round(row.time * rate)})
        for row in rows
        for detection in _detections(row, classes)
    ]
    # A file that was read in part must not pass for empty.
    if not detections and (error := next((row.error for row in rows if row.error), None)):
        return entry | {"failure": error, "detections": None}
    return entry | {"detections": detections}


def _detections(row: Row, classes: dict[str, str]) -> Iterator[dict[str, Any]]:
    if row.status == "error" or (row.label is None and folder_for(row) == EMPTY_FOLDER):
        return
    found = [(tag.label, tag.fit, tag.fit, tag.box) for tag in row.tags or ()]
    whole = row.label or UNKNOWN_FOLDER, row.fit or 0, (row.label and row.score) or 1.0, None
    for label, fit, score, box in found or [whole]:
        names = label.casefold(), (row.region or "").casefold()
        yield {
            "category": next(filter(None, map(_CATEGORY_OF_NAME.get, names)), "1"),
            "conf": round(max(float(fit), _LEAST_CONFIDENCE), 3),
            "bbox": box or row.box or _WHOLE_PICTURE,
            "classifications": [[classes.setdefault(label, str(len(classes))), round(float(score), 3)]],
        }
