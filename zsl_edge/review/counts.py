"""`--counts`: how many sequences and photos each folder has of each label on each day."""

import os
from collections import Counter
from dataclasses import dataclass

from zsl_runtime.media.shots import camera_folder
from zsl_runtime.pipeline.label_folders import EMPTY_FOLDER, UNKNOWN_FOLDER, folder_for
from zsl_runtime.pipeline.rows import Row

_ERROR = "(error)"
# What has no label counts under the first of these that any of its rows has.
_UNLABELLED = (UNKNOWN_FOLDER, _ERROR, EMPTY_FOLDER)
_MOST_OPEN = 1000  # the rows of a file or sequence lie close together


@dataclass(frozen=True)
class Count:
    folder: str
    date: str | None
    label: str
    sequences: int | None
    photos: int | None


class Counts:
    """A sequence counts on the day on which it began, and so do its photos."""

    def __init__(self, sequences: bool, events: bool) -> None:
        self._has_sequences, self._has_photos = sequences, not (sequences and events)
        self._sequences, self._photos = _Tally(), _Tally()

    def add(self, row: Row) -> None:
        unlabelled = _ERROR if row.status == "error" else folder_for(row)
        labels = {row.label or unlabelled, *(tag.label for tag in row.tags or ())}
        source, date = row.source or "", (row.taken or "")[:10]
        if row.sequence:
            date = self._sequences.add(row.sequence, date, labels)
        if self._has_photos or not row.sequence:
            self._photos.add(source, date, labels)

    def table(self) -> list[Count]:
        sequences, photos = self._sequences.counts, self._photos.counts
        return [
            Count(
                folder,
                date or None,
                label,
                sequences[folder, date, label] if self._has_sequences else None,
                photos[folder, date, label] if self._has_photos else None,
            )
            for folder, date, label in sorted(sequences + photos)
        ]


class _Tally:
    """Counts files or sequences, each of which may have many rows, once for each of their labels."""

    def __init__(self) -> None:
        self.counts = Counter[tuple[str, str, str]]()
        self._open: dict[str, tuple[str, set[str]]] = {}

    def add(self, path: str, date: str, labels: set[str]) -> str:
        """Gives the date under which it counts."""
        date, before = self._open.pop(path, (date, set[str]()))
        both = before | labels
        after = both.difference(_UNLABELLED) or {min(both, key=_UNLABELLED.index)}
        folder = camera_folder(os.path.normpath(path))
        self.counts.subtract((folder, date, label) for label in before)
        self.counts.update((folder, date, label) for label in after)
        self._open[path] = date, after
        if len(self._open) > _MOST_OPEN:
            del self._open[next(iter(self._open))]
        return date
