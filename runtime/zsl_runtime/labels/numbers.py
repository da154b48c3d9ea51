"""Numbers as spreadsheets write them."""

import re
from collections.abc import Sequence

from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.spreadsheet import Line

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?)\s*(%?)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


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
