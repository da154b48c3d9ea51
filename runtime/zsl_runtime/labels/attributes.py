"""Reads a table of attributes: a class a row, with its label first and then numbers."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from zsl_runtime.bundle.manifest import ATTRIBUTES
from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.label import name_key
from zsl_runtime.labels.spreadsheet import Line, read_lines
from zsl_runtime.labels.table import Table

LABEL_HEADINGS = ("label", "labels", "class", "class name", "classname", "category", "species", "name")
_INDEX_HEADINGS = ("", "#", "id", "index", "no", "unnamed: 0")

_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(%?)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LARGEST = 1e15


def read_attributes(path: Path) -> Table:
    lines = _label_first(read_lines(path))
    header = _header(lines)
    columns = header.cells[1:] if header else None
    data = (
        [line for line in lines[lines.index(header) + 1 :] if line.cells != header.cells] if header else lines
    )
    if not data:
        raise DataError(f"{path} has no rows of attributes. Each row needs a label, then numbers.")
    _check_separators(data)
    rows: dict[str, list[float]] = {}
    for line in data:
        if not line.cells[0]:
            raise DataError(f"{line.place}: the row has no label.")
        values = [_value(line, column, columns) for column in range(len(line.cells) - 1)]
        if rows.setdefault(name_key(line.cells[0]), values) != values:
            raise DataError(f'{line.place}: "{line.cells[0]}" already has a row, with other values.')
    return Table(ATTRIBUTES, str(path), list(rows), np.array(list(rows.values()), np.float32), columns)


def _label_first(lines: list[Line]) -> list[Line]:
    """A column headed as the label's moves to the front, and row numbers before it are dropped."""
    for line in lines:
        headings = list(map(name_key, line.cells))
        found = [headings.index(heading) for heading in LABEL_HEADINGS if heading in headings]
        if found and all(_number(cell) is None for cell in line.cells):
            rest = [
                column
                for column, heading in enumerate(headings)
                if column > found[0] or (column < found[0] and heading not in _INDEX_HEADINGS)
            ]
            return [own._replace(cells=[own.cells[column] for column in (found[0], *rest)]) for own in lines]
        if _is_data(line):
            break
    return lines


def _header(lines: Sequence[Line]) -> Line | None:
    """The first full row above the numbers. Rows above it are titles; a faulty row below it is reported."""
    above = list(takewhile(lambda line: not _is_data(line), lines))
    return next((line for line in above if all(line.cells[1:])), above[-1] if above else None)


def _is_data(line: Line) -> bool:
    """By majority, so that a first row with one bad cell is reported and not taken for the header."""
    label, *cells = line.cells
    numbers = sum(_number(cell) is not None for cell in cells)
    return name_key(label) not in ("", *LABEL_HEADINGS) and numbers >= max(1, len(cells) / 2)


def _number(cell: str) -> float | None:
    text = cell.lower().replace("\u2212", "-")
    if match := _NUMBER.fullmatch(text):
        return float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return _WORDS.get(text)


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


def _check_separators(data: Sequence[Line]) -> None:
    """A mark is decimal only if nothing in the table suggests that it groups thousands."""
    numbers = [(line, cell) for line in data for cell in line.cells[1:] if _number(cell) is not None]
    commas, points = ([(line, cell) for line, cell in numbers if mark in cell] for mark in ",.")
    # Points group thousands only in the countries whose spreadsheets write semicolons.
    marked = commas or (points if data[0].separator == ";" else [])
    if marked and ((commas and points) or all(_THOUSANDS.fullmatch(cell) for _, cell in marked)):
        line, cell = marked[0]
        raise DataError(
            f'{line.place}: the {"comma" if commas else "point"} in "{cell}" may mark decimals or thousands. '
            "Save the table with commas between cells, decimal points, and no thousands separator."
        )
