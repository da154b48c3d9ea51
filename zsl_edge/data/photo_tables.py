"""Reads a table of path and label: a user's own, or the rows that `classify` wrote."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from zsl_edge.data.tag_cells import tags_in_output, tags_in_rows
from zsl_runtime.core.errors import DataError
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.core.progress import log
from zsl_runtime.labels.columns import (
    LABEL_HEADINGS,
    PATH_HEADINGS,
    are_numbers,
    columns_headed,
    heading,
    is_row_number,
)
from zsl_runtime.labels.label import Label, name_key
from zsl_runtime.labels.spreadsheet import MAX_TABLE_BYTES, Line, read_lines, read_plain_text, unescaped
from zsl_runtime.media.formats import has_image_ending, has_video_ending, holds_video, is_image_or_video_file
from zsl_runtime.media.video.addresses import is_camera

_CLASS_HEADINGS = (*(name for name in LABEL_HEADINGS if name != "name"), "target", "truelabel", "groundtruth")
_SPLIT_HEADINGS = ("split", "set", "subset", "dataset", "partition", "phase")
_SAMPLE_ROWS = 50


_Row = tuple[str, Label, float | None, str | None, UnitBox | None]
_SPLIT = re.compile(
    r"(?:seg |images? )?(?:(?P<training>train(?:ing| ?val)?)|(?P<test>test(?:ing)?|eval(?:uation)?|holdout)"
    r"|(?P<validation>val(?:id(?:ation)?)?|dev))(?: ?(?:set|data|images|split|seen|unseen|\d{4}))?"
)


def read_photo_table(table: Path, held_out: bool, tags: Sequence[Label] | None = None) -> Iterator[_Row]:
    """Each row's file and label, the time of its frame if the file is a video, and its region and box.

    With `tags`, the run's labels if it has any, a row may hold any number of labels.
    """
    lines = _read_json_lines(table) if table.suffix.lower() == ".jsonl" else read_lines(table)
    header, rows = _split_header(lines, table)
    rows = _in_wanted_split(header, rows, held_out)
    # `classify` wrote it. Its paths start where that ran, and its unknown and error rows have no label.
    is_output = {"source", "label"} <= set(map(heading, header.cells))
    folders = [table.parent, Path(), *(table.absolute().parents[1:] if is_output else ())]
    if is_output:
        rows = _with_snapshots(header, rows, folders)
    path_column = _path_column(header, rows, folders)
    label_column = cache(partial(_label_column, header, rows, path_column))
    time_columns = columns_headed(header.cells, ["time"])
    region_columns, box_columns = (columns_headed(header.cells, [name]) for name in ("region", "box"))
    if is_output := is_output and heading(header.cells[path_column]) == "source":
        rows = _without_cameras(header, [row for row in rows if row.cells[label_column()]], path_column)
        if not rows:
            raise DataError(f'No row of {table} has a label for a file. Fill in its column "label".')
    if tags is None:
        names = [[row.cells[label_column()]] for row in rows]
    elif is_output and (written_tags := columns_headed(header.cells, ["tags"])):
        names = [
            tags_in_output(unescaped(row.cells[label_column()]), row.cells[written_tags[0]]) for row in rows
        ]
    else:
        names = tags_in_rows(header, rows, path_column, label_column, tags)
    base = _base_folder(table, [row.cells[path_column] for row in rows], folders)
    pairs = ((row, unescaped(name)) for row, some in zip(rows, names, strict=True) for name in some)
    for row, name in pairs:
        if not ((written := row.cells[path_column]) and name):
            raise DataError(f"{row.place}: the row has no {'label' if written else 'path'}.")
        path = _locate(base, written)
        is_frame = time_columns and row.cells[time_columns[0]] and holds_video(path)
        time = _seconds(row, time_columns[0]) if is_frame else None
        region = unescaped(row.cells[region_columns[0]]) if region_columns else ""
        box = _box(row, box_columns[0]) if box_columns else None
        yield path, Label(name, origin=row.place), time, region or None, box


def _read_json_lines(path: Path) -> list[Line]:
    """As a table under a header, with the cells that a CSV would have."""
    records: dict[int, dict[str, object]] = {}
    for number, text in enumerate(read_plain_text(path, MAX_TABLE_BYTES, DataError).split("\n"), 1):
        try:
            records |= {number: {**json.loads(text)}} if text.strip() else {}
        except (ValueError, TypeError, RecursionError):
            if not records:
                raise DataError(f"{path}, line {number}: it is not a JSON object.") from None
            # A power cut or a full disk leaves one in a camera's file.
            log.warning(f"Left out {path}, line {number}, which is not a whole JSON object.")
    names = list(dict.fromkeys(name for record in records.values() for name in record))

    def cell(value: object) -> str:
        return value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)

    rows = (
        Line(path, number, [cell(record.get(name)) for name in names], "")
        for number, record in records.items()
    )
    return [Line(path, 1, names, ""), *rows]


def _split_header(lines: list[Line], table: Path) -> tuple[Line, list[Line]]:
    """The header is the best-known row above the first file. Two columns need none."""

    def names_a_file(line: Line) -> bool:
        return any(is_image_or_video_file(_locate(table.parent, cell)) for cell in line.cells if cell)

    def known(line: Line) -> int:
        return sum(bool(columns_headed(line.cells, names)) for names in (PATH_HEADINGS, _CLASS_HEADINGS))

    above: list[Line] = []
    for line in lines[:_SAMPLE_ROWS]:
        if known(line) == 2 or not names_a_file(line):
            above.append(line)
        if known(line) == 2 or line not in above:
            break
    header = max(reversed(above), key=known, default=lines[0]._replace(cells=[""] * len(lines[0].cells)))
    below = lines[lines.index(header) + 1 :] if above else lines
    if rows := [line for line in below if line.cells != header.cells]:  # repeated where files were joined
        return header, rows
    raise _needs_header(header)


def _in_wanted_split(header: Line, rows: list[Line], held_out: bool) -> list[Line]:
    """All rows, unless a column puts them in several splits."""
    for column in columns_headed(header.cells, _SPLIT_HEADINGS):
        kinds = {name: split_named(name) for name in {row.cells[column] for row in rows}}
        if len(set(kinds.values()) - {None}) < 2:
            continue
        wanted = next((kind for kind in wanted_splits(held_out) if kind in kinds.values()), None)
        if wanted is None:
            raise DataError(f'{header.place}: the column "{header.cells[column]}" has no training split.')
        kept = [row for row in rows if kinds[row.cells[column]] == wanted]
        log.info(f"{header.path} holds the splits of a data set. Using its {len(kept):,} {wanted} rows.")
        return kept
    return rows


def _path_column(header: Line, rows: Sequence[Line], folders: Sequence[Path]) -> int:
    """Finds the column that names existing files. Headings decide only between several such, or none."""
    sample = rows[:: len(rows) // _SAMPLE_ROWS + 1]

    def count_files(column: int) -> int:
        cells = [row.cells[column] for row in sample if row.cells[column]]
        paths = ([_locate(folder, cell) for cell in cells] for folder in folders)
        return max(sum(os.path.isfile(p) and is_image_or_video_file(p) for p in found) for found in paths)

    counts = list(map(count_files, range(len(header.cells))))
    columns = [column for column, count in enumerate(counts) if 2 * count > max(counts)] or [
        column
        for column in range(len(counts))
        if any(has_image_ending(row.cells[column]) or has_video_ending(row.cells[column]) for row in sample)
    ]
    headed = [
        column for column in columns_headed(header.cells, PATH_HEADINGS) if column in columns or not columns
    ]
    if len(columns) > 1 and not headed and any(header.cells):
        raise _doubt(header, columns, "picture", "path")
    if not headed and len(columns) != 1:
        raise _needs_header(header)
    return (headed or columns)[0]


def _label_column(header: Line, rows: Sequence[Line], path_column: int) -> int:
    def values(column: int) -> list[str]:
        return [row.cells[column] for row in rows]

    def group_alike(first: int, second: int) -> bool:
        pairs = {
            (name_key(one), name_key(other))
            for one, other in set(zip(values(first), values(second), strict=True))
        }
        return len(pairs) == len(dict(pairs)) == len({other for _, other in pairs})

    others = [column for column in range(len(header.cells)) if column != path_column]
    headed = [column for column in columns_headed(header.cells, _CLASS_HEADINGS) if column in others]
    # "name" is as often the picture's own. A class has several pictures.
    for column in set(columns_headed(header.cells, ["name"])) & set(others):
        is_wanted = not headed or (are_numbers(values(headed[0])) and group_alike(headed[0], column))
        if is_wanted and len(set(values(column))) < len(rows):
            headed.append(column)
    if not headed:
        unnumbered = [
            column for column in others if not (header.cells[column] and is_row_number(header.cells[column]))
        ]
        named = [column for column in unnumbered if not are_numbers(values(column))]
        if len(others) == 1 or (len(named) == 1 and heading(header.cells[named[0]]) == "name"):
            return (named or others)[0]
        raise _needs_header(header)
    first, *rest = [column for column in headed if any(values(column))] or headed
    rest = [column for column in rest if not are_numbers(values(column))]
    if are_numbers(values(first)):  # class numbers give way to their names
        names = columns_headed(header.cells, ("classname", "labelname"))
        return next((column for column in rest if column in names or group_alike(first, column)), first)
    rivals = [column for column in rest if not group_alike(first, column)]
    if rivals and columns_headed(header.cells, ["label"]) != [first]:
        raise _doubt(header, [first, *rivals], "class", "label")
    return first


def _with_snapshots(header: Line, rows: list[Line], folders: Sequence[Path]) -> list[Line]:
    """A row whose snapshot is still there becomes that photo's. A region's is cropped already."""
    headings = list(map(heading, header.cells))
    if "snapshot" not in headings:
        return rows

    def as_photo(row: Line) -> Line:
        written, changes = row.cells[headings.index("snapshot")], {"snapshot": ""}
        paths = (_locate(folder, written) for folder in folders if written)
        if path := next(filter(os.path.isfile, paths), None):
            changes |= {"source": os.path.abspath(path), "captured": "", "time": "", "box": ""}
        return row._replace(cells=list(map(changes.get, headings, row.cells)))

    return list(map(as_photo, rows))


def _without_cameras(header: Line, rows: list[Line], path_column: int) -> list[Line]:
    captured = columns_headed(header.cells, ["captured"])

    def is_of_camera(row: Line) -> bool:
        """One that is known by its name has the time of its capture, and no ending of a file."""
        source = row.cells[path_column]
        is_file = has_image_ending(source) or has_video_ending(source) or os.path.isfile(source)
        return is_camera(source) or (any(row.cells[column] for column in captured) and not is_file)

    kept = [row for row in rows if not is_of_camera(row)]
    if len(kept) < len(rows):
        log.warning(
            f"Left out {len(rows) - len(kept):,} rows of cameras, whose frames were not saved or are gone."
        )
    return kept


def _doubt(header: Line, columns: Sequence[int], role: str, wanted: str) -> DataError:
    names = " or ".join(f'"{header.cells[column]}"' for column in columns)
    return DataError(f'{header.place}: the {role} may be in {names}. Head only the right column "{wanted}".')


def _needs_header(header: Line) -> DataError:
    return DataError(f'{header.place}: the table needs the columns "path" and "label", with rows under them.')


def _base_folder(table: Path, paths: Sequence[str], folders: Sequence[Path]) -> Path:
    """The first of `folders` from which a relative path leads to a file."""
    relative = [path for path in paths if not os.path.isabs(path)]
    for candidates in (relative, paths):
        for folder in folders:
            if any(os.path.isfile(_locate(folder, path)) for path in candidates):
                return folder
    raise DataError(f"None of the files in {table} exists, such as {_locate(table.parent, paths[0])}.")


def _locate(base: Path, cell: str) -> str:
    """Makes a path of a cell: as written if that exists, else without CSV escapes or Windows' slashes."""
    plain = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda byte: chr(int(byte[1], 16)), unescaped(cell))
    spellings = [os.fspath(base / path) for path in dict.fromkeys([cell, plain, plain.replace("\\", "/")])]
    return next(filter(os.path.exists, spellings[:-1]), spellings[-1])


def _box(row: Line, column: int) -> UnitBox | None:
    """A column of that name may as well number the boxes in a store room."""
    numbers = re.split(r"[,;\s]+", row.cells[column].strip("[]() "))
    if len(numbers) < 4:
        return None
    with suppress(ValueError):
        x, y, width, height = values = list(map(float, numbers))
        if all(0 <= value <= 1 for value in values) and max(x + width, y + height) < 1.00001:
            return x, y, width, height
    raise DataError(f'{row.place}: the box "{row.cells[column]}" is not [x, y, width, height] in fractions.')


def _seconds(row: Line, column: int) -> float:
    try:
        seconds = float(row.cells[column].replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise DataError(
            f'{row.place}: the time "{row.cells[column]}" is not a number of seconds into the video.'
        )
    return seconds


def split_named(name: str) -> str | None:
    """Whether a folder or cell of this name is a data set's "training", "validation" or "test" split."""
    match = _SPLIT.fullmatch(name_key(name))
    return match.lastgroup if match else None


def wanted_splits(held_out: bool) -> tuple[str, ...]:
    """The kinds of split, of which the first that is present is used."""
    return ("test", "validation") if held_out else ("training",)
