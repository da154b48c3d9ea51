"""The pictures that a report holds. The browser reads the others from their files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from zsl_edge import pages
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import FrameFinder
from zsl_runtime.pipeline.rows import Row

FIRST_ROWS, LABELS_PICTURED, _AT_EACH_END, _MOST_THAT_BROWSERS_CANNOT_SHOW = 500, 50, 4, 2000
_BROWSERS_SHOW = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".avif", ".bmp")
# Squashed as the model sees it, so that nothing at the edge is hidden.
_SIZE = ImageRecipe(128, 128, "bilinear")


def frame_time(row: Row) -> float | None:
    """Of the frame that stands for a row. An event's edges are its least clear."""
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
    """The least and most sure of the frequent labels, for a reader who lacks the files."""
    by_label = defaultdict(list)
    for index in order:
        by_label[rows[index].label].append(index)
    for indices in sorted(by_label.values(), key=len, reverse=True)[:LABELS_PICTURED]:
        yield from indices[:_AT_EACH_END] + indices[-_AT_EACH_END:]
