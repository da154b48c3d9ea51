"""Reads a table of attributes: a class a row, with its label first and then numbers."""

from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from zsl_runtime.bundle.manifest import ATTRIBUTES
from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.columns import (
    LABEL_HEADINGS,
    NOTE_HEADINGS,
    columns_headed,
    heading,
    is_id_heading,
    is_row_number,
    name_column,
)
from zsl_runtime.labels.label import name_key
from zsl_runtime.labels.spreadsheet import Line, check_decimal_marks, parse_number, read_lines
from zsl_runtime.labels.table import Table

_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_LARGEST = 1e15


def read_attributes(path: Path, trained_columns: Sequence[str] = ()) -> Table:
    """`trained_columns` are attributes even if they look like class numbers."""
    lines = _label_first(read_lines(path), set(map(heading, trained_columns)))
    header = _header(lines)
    columns = header.cells[1:] if header else None
    data = (
        [line for line in lines[lines.index(header) + 1 :] if line.cells != header.cells] if header else lines
    )
    if not data:
        raise DataError(f"{path} has no rows of attributes. Each row needs a label, then numbers.")
    check_decimal_marks(
        [(line, cell) for line in data for cell in line.cells[1:] if _number(cell) is not None]
    )
    rows: dict[str, list[float]] = {}
    for line in data:
        if not line.cells[0]:
            raise DataError(f"{line.place}: the row has no label.")
        values = [_value(line, column, columns) for column in range(len(line.cells) - 1)]
        if rows.setdefault(name_key(line.cells[0]), values) != values:
            raise DataError(f'{line.place}: "{line.cells[0]}" already has a row, with other values.')
    return Table(ATTRIBUTES, str(path), list(rows), np.array(list(rows.values()), np.float32), columns)


def _label_first(lines: list[Line], attributes: Collection[str]) -> list[Line]:
    """The label's column moves to the front. Row numbers, class numbers and notes are dropped."""
    for index, line in enumerate(lines):
        if is_row_number(line.cells[0]) or columns_headed(line.cells, LABEL_HEADINGS):
            rows = list({tuple(row.cells) for row in lines[index + 1 :] if row.cells != line.cells})
            label = _label_column(line.cells, rows)
            kept = [
                column
                for column, title in enumerate(line.cells)
                if column != label
                and (
                    heading(title) in attributes
                    or _is_attribute(title, [row[column] for row in rows], column < label)
                )
            ]
            if not kept:
                raise DataError(f"{line.place}: the table has no column of attributes.")
            return [row._replace(cells=[row.cells[column] for column in (label, *kept)]) for row in lines]
        if _is_data(line):
            break
    return lines


def _label_column(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    if (column := name_column(header, rows)) is not None:
        return column
    texts = (c for c in range(len(header)) if all(row[c] and _number(row[c]) is None for row in rows))
    return next(texts, 0)


def _is_attribute(title: str, cells: Sequence[str], precedes_label: bool) -> bool:
    if precedes_label and is_row_number(title):
        return False
    if heading(title) in ("description", *NOTE_HEADINGS):
        return any(_number(cell) is not None for cell in cells)
    if is_id_heading(title) or heading(title) in LABEL_HEADINGS:
        return not (all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells))
    return True


def _header(lines: Sequence[Line]) -> Line | None:
    """The first full row above the numbers. Rows above it are titles; a faulty row below it is reported."""
    above = list(takewhile(lambda line: not _is_data(line), lines))
    return next((line for line in above if all(line.cells[1:])), above[-1] if above else None)


def _is_data(line: Line) -> bool:
    """Whether most cells are numbers, so that a first row with one bad cell is not taken for the header."""
    label, *cells = line.cells
    numbers = sum(_number(cell) is not None for cell in cells)
    return heading(label) not in ("", *LABEL_HEADINGS) and numbers >= max(1, len(cells) / 2)


def _number(cell: str) -> float | None:
    number = parse_number(cell)
    return _WORDS.get(cell.lower()) if number is None else number


def _value(line: Line, column: int, columns: Sequence[str] | None) -> float:
    cell = line.cells[column + 1]
    value = _number(cell)
    if value is None or abs(value) > _LARGEST:
        where = f'column "{columns[column]}"' if columns and columns[column] else f"column {column + 2}"
        fault = (
            f'"{cell}" is not a plain number' if cell else "the cell is empty, or the rows differ in length"
        )
        raise DataError(f'{line.place} ("{line.cells[0]}"), {where}: {fault}.')
    return value
