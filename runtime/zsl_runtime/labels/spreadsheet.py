"""Reads a table as spreadsheets save it: any common separator, a BOM, empty rows and columns, a title."""

import csv
import io
from collections import Counter
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from zsl_runtime.core.errors import DataError
from zsl_runtime.core.text_files import NOT_UTF8, read_text, undecodable

MAX_TABLE_BYTES = 256_000_000
# On a tie the first wins: "a;1,5;2,5" splits evenly at its commas too.
_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 200


class Line(NamedTuple):
    place: str  # such as "table.csv, line 3"
    cells: list[str]
    separator: str


def read_lines(path: Path) -> list[Line]:
    """The rows that have content, stripped and all of one width, from the first with two cells or more."""
    text = read_text(path, MAX_TABLE_BYTES, DataError)
    if text.startswith(("PK\3\4", "\udcd0\udccf")):
        raise DataError(f"{path} is a workbook, not text. Save it as CSV (UTF-8).")
    if bad := undecodable(text):
        raise DataError(f"{path}, line {len((text[: bad.start()] + '.').splitlines())}: {NOT_UTF8}")
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=max(_SEPARATORS, key=lambda mark: _evenness(text, mark)),
        skipinitialspace=True,
    )
    lines, start = [], 1
    try:
        for row in reader:
            cells = [cell.replace("\ufeff", "").strip() for cell in row]
            if any(cells):
                lines.append(Line(f"{path}, line {start}", cells, reader.dialect.delimiter))
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path}, line {start}: {error}. Is a quote left open?") from None
    lines = list(dropwhile(lambda line: sum(map(bool, line.cells)) < 2, lines))
    if not lines:
        raise DataError(f"{path} holds no table: it needs rows of two or more cells, such as label,value.")
    used = sorted({column for line in lines for column, cell in enumerate(line.cells) if cell})
    return [
        line._replace(cells=[line.cells[column] if column < len(line.cells) else "" for column in used])
        for line in lines
    ]


def _evenness(text: str, separator: str) -> int:
    """How many of the first rows this separator splits into the same number of cells."""
    try:
        rows = islice(
            csv.reader(io.StringIO(text[:2_000_000], newline=""), delimiter=separator), _SAMPLE_ROWS
        )
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    except csv.Error:
        return 0
