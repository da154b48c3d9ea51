"""Label files that are a list or a table: a label a line, a line of labels, or columns under a header."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from operator import gt
from pathlib import Path
from typing import NamedTuple

from zsl_runtime.core.errors import LabelError
from zsl_runtime.labels.columns import (
    DESCRIPTION_HEADINGS,
    LABEL_HEADINGS,
    NOTE_HEADINGS,
    are_numbers,
    columns_headed,
    heading,
    is_number,
    is_row_number,
    name_column,
)
from zsl_runtime.labels.label import MAX_LABELS, MAX_LINE_CHARACTERS, Label, label_of, too_many_labels
from zsl_runtime.labels.numbering import without_class_numbers
from zsl_runtime.labels.spreadsheet import SEPARATORS, Line, split_lines, without_empty_columns
from zsl_runtime.labels.wording import has_article

_TOP_LINES = 6  # a header is among them, below any titles
_COMMENT = re.compile(r"#( |#|$|[^\w\t,;|])|// ")  # not `#2 pencil`, nor a column headed `#`
_COMMENT_AFTER = re.compile(r"(?<!\bthe)(?<!\ba)\s# (?!\d)")  # not `the # key`, nor `item # 5`
_HASHTAG = re.compile(r"#[^\W\d]+\b[^\t]*")  # not `#ff0000`
_BULLET = re.compile(r"[-*\u2022] +")
_QUOTED = re.compile(r'"((?:[^"]|"")+)"|\'([^\']+)\'|\u201c([^\u201d]+)\u201d')
_LIST_SEPARATORS = ";\uff1b,\uff0c\u3001\u060c|"  # the first that a line has is the one
_LIST_WORD = re.compile(r"\b(labels|classes|categories|species|names|list)\b", re.IGNORECASE)
_ALSO_THINGS = ("label", "labels", "class", "name", "category", "species")  # as well as headings


class _Row(NamedTuple):
    number: int  # of its line
    text: str  # with tabs between its cells


def labels_in_list(text: str, path: Path) -> list[Label]:
    """Outside a CSV file or a header's columns, a comma separates labels only if all are on one line."""
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    lines = _without_comments(text.split("\n"), path)
    rows = [_Row(number, _joined(line.split("\t"))) for number, line in enumerate(lines, start=1) if line]
    top = [row.text[:MAX_LINE_CHARACTERS] for row in rows[:-1][:_TOP_LINES]]
    # A header shows the separator better than rows do, whose descriptions may be missing.
    separator = next((mark for line in top for mark in SEPARATORS if _is_header(line.split(mark))), "")
    if is_csv or separator:
        table = split_lines("\n".join(lines), path, LabelError, separator)
        if (header := _find_header(table, is_csv)) is not None:
            return _labels_in_table(_as_wide_as_header(table[header:]))
        if is_csv and len(table) > 1 and _has_columns(table, rows):
            rows = [_Row(line.number, _joined(map(_on_one_line, line.cells))) for line in table]
    rows = _split_run_on(_without_titles(_without_heading(rows, path, is_csv), lines, path), is_csv)
    texts, origins = [row.text for row in rows], [f"{path}, line {row.number}" for row in rows]
    if all(map(_BULLET.match, texts)):
        texts = [text[1:].lstrip() for text in texts]
    named = list(zip(without_class_numbers(texts, origins), origins, strict=True))
    if len(set(texts)) == len(texts):  # classes that differed only by their numbers are one label
        named = list(dict(named).items())
    return [label_of(map(_unquoted, text.split("\t")), origin) for text, origin in named]


def _labels_in_table(table: Sequence[Line]) -> list[Label]:
    """The first line is the header."""
    header = table[0].cells
    rows = [row for row in table[1:] if row.cells != header]  # it is repeated where files were joined
    description = next(iter(columns_headed(header, DESCRIPTION_HEADINGS)), None)
    name = name_column(header, [row.cells for row in rows])
    if name is None:  # the first column of words, or else of numbers, as in "id,description"
        others = [column for column in range(len(header)) if column != description]
        name = min(others, key=lambda column: are_numbers(row.cells[column] for row in rows), default=0)
    for row in rows:
        if not row.cells[name]:
            raise LabelError(f'{row.place}: there is no label under "{header[name]}".')
    wanted = [name] if description is None or description == name else [name, description]
    return [label_of([_on_one_line(row.cells[column]) for column in wanted], row.place) for row in rows]


def _without_comments(lines: Iterable[str], path: Path) -> list[str]:
    """Comments and blank lines are left empty, so that the others keep their numbers."""
    kept, count = [], 0
    for number, line in enumerate(lines, start=1):
        if not line.strip() or _COMMENT.match(line.strip()):
            line = ""
        elif (comment := _COMMENT_AFTER.search(line)) and not re.search('["\t]', line[: comment.start()]):
            line = line[: comment.start()]
        count += bool(line)
        cells = sum(map(line.count, SEPARATORS)) if len(line) > MAX_LABELS else 0
        if max(count, cells) > MAX_LABELS + _TOP_LINES:
            raise too_many_labels(f"{path}, line {number}")
        kept.append(line)
    tags = [index for index, line in enumerate(kept) if _HASHTAG.fullmatch(line.strip())]
    if tags and not all(line.lstrip().startswith("#") for line in kept if line):
        raise Label(kept[tags[0]].strip(), origin=f"{path}, line {tags[0] + 1}").error(
            "may be a comment or a label. Put a space after a comment's #, or quotes around a label."
        )
    return kept


def _is_header(cells: Sequence[str], least_known: int = 2) -> bool:
    """Of several columns. `least_known` known headings tell it from a label with its description."""
    cells = [_unquoted(cell.strip()) for cell in cells if cell.strip()]
    named = columns_headed(cells, LABEL_HEADINGS + DESCRIPTION_HEADINGS + NOTE_HEADINGS)
    known = len(named) + sum(map(is_row_number, cells))
    is_data = any(has_article(cell) or is_number(cell) for cell in cells)
    return len(cells) > 1 and not is_data and known >= least_known


def _find_header(table: Sequence[Line], is_csv: bool) -> int | None:
    """One known heading is enough in the first row of a CSV file's columns."""
    if len(table) > 1 and not table[0].cells[0] and is_number(table[1].cells[0]):  # as pandas writes it
        return 0
    wide = [index for index, row in enumerate(table[: _TOP_LINES + 1]) if sum(map(bool, row.cells)) > 1]
    for index in wide:
        is_first = is_csv and index == wide[0] and len(table) > 1 and (index == 0 or index + 1 in wide)
        if _is_header(table[index].cells, 1 if is_first else 2):
            return index
    return None


def _as_wide_as_header(table: list[Line]) -> list[Line]:
    """Where the last of two columns is text, it may hold separators that were typed without quotes."""
    header = table[0].cells
    ends_in_text = len(header) == 2 and (
        is_row_number(header[0]) or heading(header[1]) in DESCRIPTION_HEADINGS
    )
    for row in table:
        if any(row.cells[len(header) :]):
            if not ends_in_text:
                raise LabelError(
                    f'{row.place}: the row has more cells than the header. Quote a cell that holds a "'
                    f'{row.separator}".'
                )
            row.cells[1:] = [f"{row.separator.strip()} ".join(filter(None, row.cells[1:]))]
    return without_empty_columns(table)


def _has_columns(table: Sequence[Line], rows: Sequence[_Row]) -> bool:
    """A typed list may have `tench, Tinca tinca` among plain names. A spreadsheet would have quoted it."""
    wide = [line for line in table if len(line.cells) > 1]
    if len({len(line.cells) for line in table}) > 1 and table[0].separator == ",":
        return any(re.search(',(?! )|"', row.text) for row in rows)
    return 2 * len(wide) >= len(table) or any(has_article(line.cells[1]) for line in wide)


def _without_heading(rows: list[_Row], path: Path, is_csv: bool) -> list[_Row]:
    """The heading of a single column goes, with the titles above it."""
    for index, row in enumerate(rows[:_TOP_LINES] if is_csv else rows[:-1][:1]):
        name = heading(_unquoted(row.text) if is_csv else row.text)
        if name in LABEL_HEADINGS and "\t" not in row.text:
            stands_apart = index == 0 or row.number > rows[index - 1].number + 1
            if name in _ALSO_THINGS and not (is_csv and stands_apart):
                raise Label(row.text, origin=f"{path}, line {row.number}").error(
                    "may be a heading or a label. Remove a heading, and any title above it. For a label, "
                    'make the first line "label<TAB>description".'
                )
            return [below for below in rows[index + 1 :] if below.text != row.text]
    return rows


def _without_titles(rows: list[_Row], lines: Sequence[str], path: Path) -> list[_Row]:
    """A list's or a section's title starts a paragraph, and ends in a colon or has bullets below it."""

    def starts_paragraph(row: _Row) -> bool:
        return row is rows[0] or not lines[row.number - 2].strip(SEPARATORS + " ")

    def is_title(row: _Row, below: _Row) -> bool:
        marks = [(text.endswith(":"), not _BULLET.match(text)) for text in (row.text, below.text)]
        return starts_paragraph(row) and "\t" not in row.text and any(map(gt, *marks))

    kept = [row for row, below in pairwise(rows) if not is_title(row, below)] + rows[-1:]
    if len(kept) == len(rows) > 2 and starts_paragraph(rows[1]) and not any(map(starts_paragraph, rows[2:])):
        first = rows[0].text
        stands_out = first[0].isupper() and all(row.text[0].islower() for row in rows[1:])
        reads_as_title = _LIST_WORD.search(first) or (
            stands_out and (first.count(" ") > 1 or first.endswith("s"))
        )
        if reads_as_title and "\t" not in first:
            raise Label(first, origin=f"{path}, line {rows[0].number}").error(
                'may be a title or a label. Start a title with "# ", or remove the empty line below a label.'
            )
    return kept


def _split_run_on(rows: list[_Row], is_csv: bool) -> list[_Row]:
    """A list on one line, or on several that end in its separator."""
    first = rows[0].text if rows else ""
    if len(rows) == 1 and "\t" in first:
        cells = first.split("\t")
        is_list = len(cells) > 2 and not any(has_article(cell) or is_number(cell) for cell in cells)
        return [rows[0]._replace(text=cell) for cell in cells] if is_list else rows
    mark = next((mark for mark in _LIST_SEPARATORS if mark in first), None)
    if mark is None or not all(row.text.endswith(mark) for row in rows[:-1]):
        return rows
    lead_in, colon, rest = first.partition(": ")
    if colon and heading(lead_in) in LABEL_HEADINGS:
        rows = [rows[0]._replace(text=rest), *rows[1:]]
    items = [_items(row.text, mark) for row in rows]
    if len(rows) == 1 and len(items[0]) == 2 and list(map(has_article, items[0])) == [False, True]:
        return [rows[0]._replace(text=_joined(items[0]))] if is_csv else rows  # as in `crane, the bird`
    if len(items[-1]) > 2:
        items[-1][-1] = re.sub("^(and|or) ", "", items[-1][-1])
    if 2 * sum(len(on_line) > 1 for on_line in items) < len(rows):  # a label a line, with marks in a few
        items = [[row.text.removesuffix(mark)] for row in rows]
    return [row._replace(text=item) for row, on_line in zip(rows, items, strict=True) for item in on_line]


def _items(line: str, mark: str) -> list[str]:
    """The mark does not separate inside quotes, brackets or `1,000`."""
    quoted = rf"""\s*(?:"[^"]*"|'[^']*'(?=\s*(?:[{mark}]|$)))?"""
    piece = rf"\([^()]*\)|(?<=\d),(?=\d{{3}}\b)|[^{mark}]"
    found = re.finditer(rf"{quoted}(?:{piece}){{0,{2 * MAX_LINE_CHARACTERS}}}", line)
    return list(islice(filter(None, (item[0].strip() for item in found)), MAX_LABELS + 1))


def _joined(cells: Iterable[str]) -> str:
    return "\t".join(filter(None, map(str.strip, cells)))


def _on_one_line(cell: str) -> str:
    return re.sub(r"[\t\r\n]+", " ", cell)


def _unquoted(cell: str) -> str:
    match = _QUOTED.fullmatch(cell) if len(cell) <= MAX_LINE_CHARACTERS else None
    return match[match.lastindex or 0].replace('""', '"') if match else cell
