"""Labels as users write them: one a line, each optionally followed by a tab and a description."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zsl_runtime.errors import LabelError, cause_of
from zsl_runtime.wording import canonical

MAX_LABELS = 100_000
MAX_FILE_BYTES = 16_000_000
# Far more than any text encoder takes. It spares the tokenizer a file that is one long line.
_MAX_LINE_CHARACTERS = 2_000


@dataclass(frozen=True)
class Label:
    name: str
    description: str | None = None
    origin: str = field(default="", compare=False)  # such as "labels.txt, line 3", for messages

    @cached_property
    def words(self) -> str:
        """What the encoder is told."""
        return canonical(self.description or self.name)

    def error(self, fault: str) -> LabelError:
        shown = self.name if len(self.name) <= 60 else f"{self.name[:57]}..."
        return LabelError(f'{self.origin}: "{shown}" {fault}')


def read_labels(path: Path) -> list[Label]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise LabelError(f"Cannot read the labels in {path}: {cause_of(error)}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise LabelError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for a label file.")
    lines = re.split(r"\r\n|\r|\n", content.decode("utf-8-sig", "surrogateescape"))
    labels = _parse(lines, f"{path}, line")
    if not labels:
        raise LabelError(f"{path}, line 1: the file is empty. Write one label a line.")
    return labels


def parse_labels(lines: Iterable[str]) -> list[Label]:
    """Labels given one by one, each written like a line of a label file."""
    labels = _parse(lines, "label")
    if not labels:
        raise LabelError("The list of labels is empty.")
    return labels


def _parse(lines: Iterable[str], place: str) -> list[Label]:
    labels: list[Label] = []
    for number, line in enumerate(lines, start=1):
        if line := line.replace("\ufeff", "").strip():  # joined files have a BOM in the middle
            if len(labels) == MAX_LABELS:
                raise LabelError(f"{place} {number}: over the limit of {MAX_LABELS:,} labels.")
            labels.append(_parse_line(line, f"{place} {number}"))
    if repeat := _first_repeat(labels, [label.name for label in labels]):
        raise repeat[1].error(f"repeats {repeat[0].origin}. List each label once.")
    return labels


def _parse_line(line: str, origin: str) -> Label:
    if re.search("[\0\ud800-\udfff]", line):  # undecodable bytes, or the zeros of UTF-16
        raise LabelError(f"{origin}: this is not UTF-8 text. Save it as UTF-8.")
    name, *descriptions = [cell.strip() for cell in line.split("\t") if cell.strip()]
    label = Label(name, descriptions[0] if descriptions else None, origin)
    if len(line) > _MAX_LINE_CHARACTERS:
        raise label.error("is too long for the encoder. Shorten it to a phrase.")
    if len(descriptions) > 1:
        raise label.error("has more than two columns. Write: label<TAB>description")
    return label


def check_encodable(labels: Sequence[Label]) -> None:
    """The faults that show without the text encoder, so that they can be raised before it is fetched."""
    for label in labels:
        if not label.words:
            raise label.error("is only punctuation, which is ignored. Describe it: label<TAB>description")
    refuse_twins(labels, [label.words for label in labels])


def refuse_twins(labels: Sequence[Label], readings: Iterable[Hashable]) -> None:
    """Raise if the encoder has the same reading of two labels, since one of them could never win."""
    if repeat := _first_repeat(labels, readings):
        first, second = repeat
        raise second.error(
            f'and "{first.name}" ({first.origin}) look the same to the encoder, which ignores case and '
            "punctuation. Remove one, or give each its own description: label<TAB>description"
        )


def _first_repeat(labels: Sequence[Label], keys: Iterable[Hashable]) -> tuple[Label, Label] | None:
    earlier: dict[Hashable, Label] = {}
    for label, key in zip(labels, keys, strict=True):
        if key in earlier:
            return earlier[key], label
        earlier[key] = label
    return None
