"""Several labels in one row of a table: in a cell, in a column each, or as a column of marks for each."""

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.columns import LABEL_HEADINGS, are_numbers, columns_headed, heading, is_row_number
from zsl_runtime.labels.label import NONE_LABEL, Label, name_key
from zsl_runtime.labels.spreadsheet import Line
from zsl_runtime.pipeline.rows import Tag

_HEADINGS = (*LABEL_HEADINGS, "tags", "tag", "keywords")
_YES, _NO = {"1", "1.0", "true", "yes", "x"}, {"0", "0.0", "false", "no", ""}


def tags_in_rows(
    header: Line,
    rows: Sequence[Line],
    path_column: int,
    label_column: Callable[[], int],
    known: Sequence[Label],
) -> list[list[str]]:
    """A row with none gets `(none)`. `label_column` finds the column of a table with one label a row."""
    others = [column for column in range(len(header.cells)) if column != path_column]
    headed = [column for column in others if heading(header.cells[column]).rstrip("0123456789") in _HEADINGS]
    marked = [column for column in others if _holds_marks(header, rows, column)]
    if marked and not headed:
        found = [[header.cells[c] for c in marked if row.cells[c].casefold() in _YES] for row in rows]
    else:
        columns = _label_columns(header, rows, others, headed, label_column)
        split = _splitter([(row, row.cells[column]) for row in rows for column in columns], known)
        found = [[name for column in columns for name in split(row.cells[column])] for row in rows]
    return [names or [NONE_LABEL] for names in found]


def tags_in_output(label: str, tags: str) -> list[str]:
    """From the two cells that `classify` wrote. A label that was corrected since overrules the tags."""
    with suppress(msgspec.DecodeError):
        names = [tag.label for tag in msgspec.json.decode(tags, type=list[Tag])]
        if label in names:
            return names
    return [label]


def _holds_marks(header: Line, rows: Sequence[Line], column: int) -> bool:
    is_named = not is_row_number(header.cells[column])
    return is_named and {row.cells[column].casefold() for row in rows} <= _YES | _NO


def _label_columns(
    header: Line, rows: Sequence[Line], others: list[int], headed: list[int], label_column: Callable[[], int]
) -> list[int]:
    """With the cells that run on past the header, as in a list whose commas were not quoted."""
    worded = [column for column in others if not are_numbers(row.cells[column] for row in rows)]
    unheaded = [column for column in worded if not header.cells[column]]
    numbered = [column for column in headed if column in worded and header.cells[column][-1].isdigit()]
    if not any(header.cells) and worded:
        return worded
    columns = numbered or columns_headed(header.cells, ["tags"]) or (headed if len(headed) == 1 else [])
    return (columns := columns or [label_column()]) + [column for column in unheaded if column > columns[0]]


def _splitter(cells: Sequence[tuple[Line, str]], known: Sequence[Label]) -> Callable[[str], list[str]]:
    """A label may have a comma or a space in it, so those split only where the pieces are labels."""
    keys = {label.key for label in known}
    whole = {cell for _, cell in cells if name_key(cell) in keys or _as_list(cell) is not None}
    open_cells = {cell: row for row, cell in reversed(cells) if cell not in whole}
    if not known:  # then a label is what stands alone in some cell
        keys = {name_key(cell) for cell in open_cells if "," not in cell}

    def splits_into_labels(pattern: str) -> bool:
        pieces = (_pieces(cell, pattern) for cell in open_cells)
        return any(len(names) > 1 and keys.issuperset(map(name_key, names)) for names in pieces)

    pattern = "[;|\n]"
    if not any(re.search(pattern, cell) for cell in open_cells):
        if splits_into_labels(","):
            pattern = ","
        elif doubtful := next((cell for cell in reversed(open_cells) if "," in cell), None):
            raise DataError(
                f'{open_cells[doubtful].place}: "{doubtful}" may be one label or several. List all labels '
                "with `classes`, or put ; between them."
            )
        elif known and splits_into_labels(" "):
            pattern = " "

    def split(cell: str) -> list[str]:
        if cell not in whole:
            return _pieces(cell, pattern)
        return [cell] if name_key(cell) in keys else _as_list(cell) or []

    return split


def _pieces(cell: str, pattern: str) -> list[str]:
    return list(filter(None, map(str.strip, re.split(pattern, cell))))


def _as_list(cell: str) -> list[str] | None:
    """As JSON and pandas write one: ["cat", "dog"]."""
    if cell.startswith("["):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return msgspec.convert(ast.literal_eval(cell), list[str])
    return None
