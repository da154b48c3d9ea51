"""Reads a table as spreadsheets save it: any common separator, a BOM, empty rows and columns, a title."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple

from zsl_runtime.core.errors import DataError, ZslError
from zsl_runtime.core.files import NOT_UTF8, read_text, undecodable

MAX_TABLE_BYTES = 256_000_000
# On a tie the first wins: "a;1,5;2,5" splits evenly at its commas too.
SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 200
_WRAPPING = re.compile(r"^(```\w*|sep=.) *$", re.MULTILINE)  # Markdown's fences, and Excel's hint
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(%?)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DOCUMENTS = {
    r"\{\\rtf": "an RTF document (in TextEdit, choose Format > Make Plain Text)",
    "%PDF-": "a PDF document",
    "PK\3\4|\udcd0\udccf\x11": "a workbook, an office document or an archive",
    r"(?i)\s*<(\?xml|!doctype|html)": "an XML or HTML document",
}


class Line(NamedTuple):
    path: Path
    number: int
    cells: list[str]
    separator: str

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.number}"


def read_plain_text(path: Path, limit_bytes: int, error_type: type[ZslError]) -> str:
    text = read_text(path, limit_bytes, error_type)
    for start, kind in _DOCUMENTS.items():
        if re.match(start, text):
            raise error_type(f"{path} is {kind}, not plain text. Save it as text or CSV (UTF-8).")
    if bad := undecodable(text):
        raise error_type(f"{path}, line {len((text[: bad.start()] + '.').splitlines())}: {NOT_UTF8}")
    text = text.replace("\ufeff", "")  # joined files have a BOM in the middle
    return _WRAPPING.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_lines(path: Path) -> list[Line]:
    """As `split_lines`, from the first row with two cells or more."""
    lines = split_lines(read_plain_text(path, MAX_TABLE_BYTES, DataError), path, DataError)
    lines = list(dropwhile(lambda line: sum(map(bool, line.cells)) < 2, lines))
    if not lines:
        raise DataError(f"{path} holds no table: it needs rows of two or more cells, such as label,value.")
    return without_empty_columns(lines)


def split_lines(text: str, path: Path, error_type: type[ZslError], separator: str = "") -> list[Line]:
    """The rows that have content, with their cells stripped."""
    separator = separator or max(SEPARATORS, key=lambda mark: _evenness(text, mark))
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    lines, start = [], 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                lines.append(Line(path, start, cells, separator))
            start = reader.line_num + 1
    except csv.Error as error:
        raise error_type(f"{path}, line {start}: {error}. Is a quote left open?") from None
    if row and lines:  # the empty line that was added is inside a cell
        raise error_type(f"{lines[-1].place}: a quote is left open.")
    return lines


def without_empty_columns(lines: list[Line]) -> list[Line]:
    """Drops the columns that are empty in every line, and pads the lines to one width."""
    used = sorted({column for line in lines for column, cell in enumerate(line.cells) if cell})
    return [
        line._replace(cells=[line.cells[column] if column < len(line.cells) else "" for column in used])
        for line in lines
    ]


def unescaped(cell: str) -> str:
    """Without the quote that keeps a spreadsheet from taking the cell for a formula."""
    return re.sub(r"^'(?=[=+\-@\t\r])", "", cell)


def parse_number(cell: str) -> float | None:
    if match := _NUMBER.fullmatch(cell.lower().replace("\u2212", "-")):
        return float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return None


def check_decimal_marks(numbers: Sequence[tuple[Line, str]]) -> None:
    """A mark is decimal only if nothing in the table suggests that it groups thousands."""
    commas, points = ([(line, cell) for line, cell in numbers if mark in cell] for mark in ",.")
    # Points group thousands only in the countries whose spreadsheets write semicolons.
    marked = commas or (points if points and points[0][0].separator == ";" else [])
    if marked and ((commas and points) or all(_THOUSANDS.fullmatch(cell) for _, cell in marked)):
        line, cell = marked[0]
        raise DataError(
            f'{line.place}: the {"comma" if commas else "point"} in "{cell}" may mark decimals or thousands. '
            "Save the table with commas between cells, decimal points, and no thousands separator."
        )


def _evenness(text: str, separator: str) -> int:
    """How many of the first rows this separator splits into the same number of cells."""
    try:
        rows = islice(
            csv.reader(io.StringIO(text[:2_000_000], newline=""), delimiter=separator), _SAMPLE_ROWS
        )
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    except csv.Error:
        return 0
