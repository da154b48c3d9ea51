"""What the columns of a table hold, by their headings and their cells."""

import re
from collections.abc import Iterable, Sequence

from zsl_runtime.labels.label import name_key

# As `heading` spells them, with the surest first.
LABEL_HEADINGS = (
    "label",
    "labels",
    "classname",
    "displayname",
    "labelname",
    "categoryname",
    "name",
    "commonname",
    "class",
    "category",
    "species",
    "classes",
    "classnames",
    "names",
    "categories",
)
PATH_HEADINGS = (
    "path",
    "file",
    "filename",
    "filepath",
    "image",
    "imagepath",
    "imagename",
    "photo",
    "source",
)
DESCRIPTION_HEADINGS = ("description", "descriptions", "desc", "prompt", "caption", "text")
NOTE_HEADINGS = ("note", "notes", "remark", "remarks", "comment", "comments")

_ID_HEADING = re.compile(r"(.* )?(id|idx|index)|(class|label|category) ?(id|idx|index|no|nr|num|number|#)")
_ROW_NUMBER_HEADINGS = ("", "#", "no", "nr", "number", "unnamed:0")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def heading(cell: str) -> str:
    """Equal for `Class name`, `class_name` and `className`."""
    return name_key(cell).replace(" ", "")


def is_id_heading(cell: str) -> bool:
    return bool(_ID_HEADING.fullmatch(name_key(cell)))


def is_row_number(cell: str) -> bool:
    """Whether a column with this heading, ahead of the labels, only numbers them."""
    return is_id_heading(cell) or heading(cell) in _ROW_NUMBER_HEADINGS


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def are_numbers(cells: Iterable[str]) -> bool:
    """Whether at least half of the cells that are not empty are numbers."""
    filled = list(filter(None, cells))
    return 2 * sum(map(is_number, filled)) >= len(filled)


def columns_headed(header: Sequence[str], headings: Sequence[str]) -> list[int]:
    """The columns that have one of these headings, in the order of `headings`."""
    found = list(map(heading, header))
    return [column for wanted in headings for column, name in enumerate(found) if name == wanted]


def name_column(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int | None:
    """Finds the column of class names. Names win over numbers, and over groups that classes share."""

    def doubt(column: int) -> tuple[bool, bool]:
        values = [row[column] for row in rows]
        return are_numbers(values), len(set(values)) <= len(values) / 2

    return min(columns_headed(header, LABEL_HEADINGS), key=doubt, default=None)
