"""A table with a row for each box. Its headings say how the numbers are meant."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.columns import PATH_HEADINGS, heading, name_column
from zsl_runtime.labels.spreadsheet import Line, check_decimal_marks, parse_number, read_lines, unescaped
from zsl_runtime.media.detections.detection import LARGEST_FRACTION, Found, picture_of_id
from zsl_runtime.media.formats import has_image_ending

_Pairs = Sequence[tuple[str, str]]

_STARTS = ("xmin", "ymin"), ("left", "top"), ("x0", "y0"), ("x1", "y1"), ("x", "y"), ("minx", "miny")
_ENDS = ("xmax", "ymax"), ("right", "bottom"), ("x2", "y2"), ("x1", "y1"), ("maxx", "maxy")
_CENTRES = ("cx", "cy"), ("xc", "yc"), ("xcenter", "ycenter"), ("centerx", "centery")
_SIZES = ("w", "h"), ("width", "height")
_PICTURE_SIZES = ("imagewidth", "imageheight"), ("imgwidth", "imgheight"), ("imgw", "imgh")
_CONFIDENCES = "confidence", "conf", "detectionconfidence", "score", "probability", "prob"
_MOST_TITLE_ROWS = 20
_WANTED = (
    'Head its columns "path", and then "x", "y", "width" and "height" from the top left corner, or "xmin", '
    '"ymin", "xmax" and "ymax", or "cx", "cy", "width" and "height" from the centre.'
)


class _Columns:
    def __init__(self, header: Line) -> None:
        self.header = header
        plain = [heading(cell).replace("centre", "center") for cell in header.cells]
        self._names = [
            re.sub(r"^b?box(?=.)|\(?(px|pixels|norm|normali[sz]ed)\)?$", "", name) for name in plain
        ]
        self.centre, self.start = self.pair(_CENTRES), self.pair(_STARTS)
        self.end = next((pair for names in _ENDS if (pair := self.pair([names])) not in ([], self.start)), [])
        # Beside a box's own "bbox_width", a plain "width" is the picture's.
        prefixed = [column for column, name in enumerate(plain) if re.fullmatch("b?box(width|height)", name)]
        self.size = sorted(prefixed, key=plain.__getitem__, reverse=True) or self.pair(_SIZES)
        self.first = self.start or self.centre
        self.second = self.end if self.start and self.end else self.size

    def pair(self, choices: _Pairs) -> list[int]:
        found = ([self.find([name]) for name in names] for names in choices)
        return next(([*across, *down] for across, down in found if across and down), [])

    def find(self, names: Sequence[str]) -> list[int]:
        """The column with the first of these headings, if any."""
        name = next((name for name in names if name in self._names), None)
        if self._names.count(name or "?") > 1 and name not in ("width", "height"):
            raise DataError(f'{self.header.place}: two columns are headed "{name}". Keep one.')
        return [self._names.index(name)] if name else []


def read_table(path: Path) -> Iterator[Found]:
    lines = read_lines(path)
    candidates = map(_Columns, lines[:_MOST_TITLE_ROWS])
    if not (columns := next((found for found in candidates if found.first and len(found.second) == 2), None)):
        raise DataError(f"{lines[0].place}: the headings do not say how the boxes are given. {_WANTED}")
    header = columns.header
    rows = [line for line in lines[lines.index(header) + 1 :] if line.cells != header.cells]
    picture_column, confidence = _picture_column(columns, rows), columns.find(_CONFIDENCES)
    numbered = [*columns.first, *columns.second]
    with_box = [row for row in rows if any(row.cells[column] for column in numbered)]
    check_decimal_marks([(row, row.cells[column]) for row in with_box for column in numbered])
    boxes = [_box(row, columns) for row in with_box]
    if columns.first == columns.pair([("x", "y")]):
        _check_corners(with_box, boxes)
    sizes = columns.pair(_PICTURE_SIZES) or _size_if_the_pictures(with_box, boxes, columns)
    names = [cell if column != picture_column else "" for column, cell in enumerate(header.cells)]
    name = name_column(names, [row.cells for row in with_box[:1]])
    holds_ids = heading(header.cells[picture_column]) == "imageid"

    def picture_of(row: Line) -> str:
        if not row.cells[picture_column]:
            raise DataError(f"{row.place}: the row has no path.")
        picture = unescaped(row.cells[picture_column])
        return picture_of_id(picture) if holds_ids else picture

    yield from (Found(picture_of(row)) for row in rows)
    for row, box in zip(with_box, boxes, strict=True):
        size = [round(_number(row, column)) for column in sizes if row.cells[column]]
        yield Found(
            picture_of(row),
            box,
            None if name is None else unescaped(row.cells[name]),
            _number(row, confidence[0]) if confidence and row.cells[confidence[0]] else None,
            (size[0], size[1]) if len(size) == 2 and min(size) > LARGEST_FRACTION else None,
            row.place,
        )


def _picture_column(columns: _Columns, rows: Sequence[Line]) -> int:
    with_endings = [
        column for column, cell in enumerate(rows[0].cells if rows else ()) if has_image_ending(cell)
    ]
    headed = [column for name in (*PATH_HEADINGS, "imageid") for column in columns.find([name])]
    if not (found := [column for column in headed if column in with_endings] or with_endings or headed):
        raise DataError(f"{columns.header.place}: no column names the pictures. {_WANTED}")
    return found[0]


def _box(row: Line, columns: _Columns) -> tuple[float, float, float, float]:
    x, y, width, height = (_number(row, column) for column in (*columns.first, *columns.second))
    if columns.second is columns.end:
        return x, y, width - x, height - y
    return (x, y, width, height) if columns.start else (x - width / 2, y - height / 2, width, height)


def _check_corners(rows: Sequence[Line], boxes: Sequence[Sequence[float]]) -> None:
    """Some tools mean a box's centre by "x" and "y". In fractions that shows."""
    beyond = [max(x + width, y + height) - 1 for x, y, width, height in boxes]
    as_centres = (
        max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) - 0.5 for x, y, width, height in boxes
    )
    if max(beyond, default=0) > 0.1 and max(as_centres) < 0.01:
        raise DataError(
            f"{rows[beyond.index(max(beyond))].place}: the box reaches far outside its picture, so "
            f'"x" and "y" may be its centre. {_WANTED}'
        )


def _size_if_the_pictures(
    rows: Sequence[Line], boxes: Sequence[Sequence[float]], columns: _Columns
) -> list[int]:
    """Beside two corners, "width" and "height" may be the box's or the picture's."""
    size = columns.pair([("width", "height")])
    if not size or size == columns.second:
        return []
    widths = ((parse_number(row.cells[size[0]]) or 0, box[2]) for row, box in zip(rows, boxes, strict=True))
    return [] if all(math.isclose(*pair, abs_tol=1.5) for pair in widths) else size


def _number(row: Line, column: int) -> float:
    if (number := parse_number(row.cells[column])) is None or not math.isfinite(number):
        raise DataError(f'{row.place}: "{row.cells[column]}" in column {column + 1} is not a plain number.')
    return number
