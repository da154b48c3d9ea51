"""The data from which the report's script, in pages/templates/report, shows and corrects rows."""

import base64
import filecmp
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np

from zsl_edge import pages
from zsl_edge.data.examples import MAX_EXAMPLES
from zsl_edge.data.photos import LabelledPhoto, find_labelled_photos
from zsl_edge.review.digest import Digest
from zsl_edge.review.order import MOST_DOUBT_OF_SURE, review_order
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.display import REASON_SENTENCES
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.labels.label import NONE_LABEL, Label, name_key
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import FrameFinder
from zsl_runtime.pipeline.rows import Row

FIRST_ROWS, LABELS_PICTURED, _AT_EACH_END, _MOST_THAT_BROWSERS_CANNOT_SHOW = 500, 50, 4, 2000
_BROWSERS_SHOW = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp")
# Squashed as the model sees it, so that nothing at the edge is hidden.
_SIZE = ImageRecipe(128, 128, "bilinear")


class GivenExamples:
    """The run's `--examples`. They go into the saved table too, so that one table holds every round."""

    def __init__(self, source: Path | None, tags: Sequence[str] | None = None) -> None:
        known = None if tags is None else list(map(Label, tags))
        self.photos = find_labelled_photos([source], skip_empty=True, tags=known) if source else []

    def among(self, rows: Sequence[Row]) -> Iterator[tuple[int, LabelledPhoto]]:
        """The rows that are examples: the same file, or a copy under its name, as `--sort-into` makes."""
        by_name = defaultdict(list)
        for photo in self.photos:
            for name in {os.path.basename(path) for path in (photo.path, os.path.realpath(photo.path))}:
                by_name[name, photo.time].append(photo)
        for index, row in enumerate(rows if by_name else []):
            path = str(row.source)
            for photo in by_name.get((os.path.basename(path), frame_time(row)), []):
                if photo.box != row.box:
                    continue
                with suppress(OSError):
                    if os.path.samefile(path, photo.path) or filecmp.cmp(path, photo.path, shallow=False):
                        yield index, photo


def gallery_data(
    digest: Digest, labels: Sequence[str], examples: GivenExamples, crop: type[Region]
) -> dict[str, object]:
    """`rows` has a list for each field. Its folders and labels are indices, to keep the page small."""
    entries = digest.entries
    rows = [entry.row for entry in entries]
    matches = list(examples.among(rows))
    matched = {photo for _, photo in matches}
    spellings = {name_key(label): label for label in (*labels, NONE_LABEL)} if examples.photos else {}
    is_example = np.isin(np.arange(len(rows)), [index for index, _ in matches])
    doubts = np.array([entry.doubt for entry in entries], np.float32)
    sequences = {} if digest.events else _sequences(rows, doubts)
    is_behind = np.isin(
        np.arange(len(rows)), [row for card, some in sequences.items() for row in some if row != card]
    )
    cards = np.flatnonzero(~is_behind)
    first = cards[
        review_order(doubts[cards], [entries[card].sketch for card in cards], is_example[cards])
    ].tolist()
    order = [*first, *(row for card in first for row in sequences.get(card, ()) if row != card)]
    paths = [os.path.abspath(str(row.source)) for row in rows]
    times = list(map(frame_time, rows))
    names = list(map(os.path.basename, paths))
    folders: dict[str, int] = {}
    index_of: dict[str | None, int] = {label: index for index, label in enumerate(labels)}

    def spelt(photo: LabelledPhoto) -> str:
        return spellings.get(photo.label.key, photo.label.name)

    def tags_of(row: Row) -> list[object] | None:
        """An event's box is from another frame than the one that is shown."""
        return [
            (index_of[tag.label], round(1000 * tag.fit), tag.box if row.end is None else None)
            for tag in row.tags or ()
        ] or None

    has_tags = any(row.tags is not None for row in rows)
    given: dict[int, set[str]] = defaultdict(set)
    for index, photo in matches:
        given[index] = {spelt(photo), *(given[index] if has_tags else ())}
    return {
        "labels": labels,
        "reasons": REASON_SENTENCES,
        "hasTags": has_tags,
        "leastCrop": Detection.CROP.least_pixels if crop is Detection else None,
        "statuses": digest.statuses,
        "counts": digest.counts.most_common(),
        "reasonCounts": digest.reasons.most_common(),
        "mostDoubtOfSure": round(1000 * MOST_DOUBT_OF_SURE),
        "order": order,
        "sequences": sequences,
        "rows": {
            "id": list(map(_identity, paths, times, rows)),
            "folder": [
                folders.setdefault(path.removesuffix(name), len(folders))
                for path, name in zip(paths, names, strict=True)
            ],
            "name": names,
            "time": _sparse(times),
            **{
                name: _sparse([getattr(row, name) for row in rows])
                for name in ("taken", "region", "box", "reason")
            },
            "label": [index_of.get(row.label, -1) for row in rows],
            "other": [index_of.get(_alternative(row), -1) for row in rows],
            "score": [round(1000 * (row.score or 0)) for row in rows],
            "fit": [round(1000 * (row.fit or 0)) for row in rows],
            "doubt": [round(1000 * entry.doubt) for entry in entries],
            "moved": _sparse([entry.moved for entry in entries]),
            "example": {index: sorted(names) for index, names in given.items()},
            "tags": _sparse(list(map(tags_of, rows))),
            "thumbnail": thumbnails(rows, order, crop),
        },
        "folders": list(folders),
        "otherExamples": [
            (os.path.abspath(photo.path), spelt(photo), photo.time, photo.region, photo.box)
            for photo in examples.photos
            if photo not in matched
        ],
        "maxExamples": MAX_EXAMPLES,
    }


def _sequences(rows: Sequence[Row], doubts: Floats) -> dict[int, list[int]]:
    """The rows of each sequence that has several, under the one that its card shows.

    That is the surest row of its commonest label. Without a label, it is the likeliest to show something.
    """
    groups = defaultdict(list)
    for index, row in enumerate(rows):
        if row.sequence is not None:
            groups[row.sequence, row.region].append(index)

    def card_of(group: list[int]) -> int:
        if counts := Counter(rows[index].label for index in group if rows[index].label is not None):
            return max(group, key=lambda index: (counts[rows[index].label], -doubts[index]))
        return max(group, key=lambda index: (rows[index].reason not in ("empty", "blank"), doubts[index]))

    return {card_of(group): group for group in groups.values() if len(group) > 1}


def _sparse(values: Sequence[object]) -> dict[int, object]:
    return {index: value for index, value in enumerate(values) if value is not None}


def _alternative(row: Row) -> str | None:
    """The label that an unknown row came nearest to, or a close second."""
    given = {row.label, *(tag.label for tag in row.tags or ())}
    others = (item for item in row.top or () if item.label not in given)
    return next((item.label for item in others if row.label is None or item.score >= 0.1), None)


def _identity(path: str, time: float | None, row: Row) -> str:
    """What a browser keeps a correction under. Another memory card's photo of the same path has another."""
    version = None
    with suppress(OSError):
        status = os.stat(path)
        version = status.st_size, status.st_mtime_ns
    tag = [row.label] if row.tags and row.end is not None else []  # two tags' events may share a frame
    return base64.b64encode(
        hashlib.sha256(ascii((path, time, row.box, version, *tag)).encode()).digest()[:6]
    ).decode()


def frame_time(row: Row) -> float | None:
    """The time of the frame that is shown for a row. An event's middle is clearer than its edges."""
    return row.time if row.time is None or row.end is None else round((row.time + row.end) / 2, 3)


def thumbnails(rows: Sequence[Row], order: Sequence[int], crop: type[Region]) -> dict[int, str]:
    """Data URIs, by row. A file that has gone has none."""
    by_file = defaultdict(list)
    for index in sorted(_chosen(rows, order)):
        by_file[str(rows[index].source)].append(index)

    def of_file(path: str) -> list[tuple[int, str]]:
        found, frames = [], FrameFinder()
        for index in by_file[path]:
            row = rows[index]
            region = crop(*row.box) if row.box else None
            with suppress(ImageError):
                picture = path if (time := frame_time(row)) is None else frames.at(path, time)
                found.append((index, pages.thumbnail(picture, _SIZE, region)))
        return found

    return dict(chain.from_iterable(map_in_order(of_file, by_file)))


def _chosen(rows: Sequence[Row], order: Sequence[int]) -> set[int]:
    rest = (row for row in order[FIRST_ROWS:] if not str(rows[row].source).lower().endswith(_BROWSERS_SHOW))
    return {
        *order[:FIRST_ROWS],
        *_ends_of_labels(rows, order),
        *islice(rest, _MOST_THAT_BROWSERS_CANNOT_SHOW),
    }


def _ends_of_labels(rows: Sequence[Row], order: Sequence[int]) -> Iterator[int]:
    """The least and most sure rows of each frequent label, for a reader who lacks the files."""
    by_label = defaultdict(list)
    for index in order:
        by_label[rows[index].label].append(index)
    for indices in sorted(by_label.values(), key=len, reverse=True)[:LABELS_PICTURED]:
        yield from indices[:_AT_EACH_END] + indices[-_AT_EACH_END:]
