"""A label, and the checks on a list of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.files import NOT_UTF8, undecodable
from zsl_runtime.labels.wording import canonical

# Marks pictures that show none of the labels. It is never a label itself.
NONE_LABEL = "(none)"

MAX_LABELS = 100_000
# Far more than any text encoder takes. It spares the tokenizer a file that is one long line.
MAX_LINE_CHARACTERS = 2_000

_CODE_WORDS = ("category", "class", "code", "group", "item", "label", "part", "product", "species", "type")


def name_key(name: str) -> str:
    """Equal for two spellings of one class: `Red_Fox`, `red-fox` and `red fox.`, but not `A+` and `A-`."""
    folded = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return " ".join(split_at_hyphens(folded).split()).removesuffix(".")


def split_at_hyphens(text: str) -> str:
    """Only between words. Thai and Indic ones often end in a vowel sign, which is a mark and no letter."""
    return re.sub(
        r"(?<=(.))-(?=\w)", lambda hyphen: " " if unicodedata.category(hyphen[1])[0] in "LMN" else "-", text
    )


@dataclass(frozen=True)
class Label:
    name: str
    description: str | None = None
    origin: str = field(default="", compare=False)  # such as "labels.txt, line 3", for messages
    other_descriptions: tuple[str, ...] = ()  # from further lines that repeat its name

    @cached_property
    def words(self) -> str:
        """What the encoder is told."""
        return canonical(self.description or self.name)

    @cached_property
    def key(self) -> str:
        return name_key(self.name)

    @property
    def lines(self) -> list[str]:
        """As `parse_labels` reads them."""
        return [f"{self.name}\t{one or ''}" for one in (self.description, *self.other_descriptions)]

    @property
    def other_wordings(self) -> list["Label"]:
        """Each further description as a label of its own, whose name no other label has."""
        return [Label(f"{self.key} ({one})", one, self.origin) for one in self.other_descriptions]

    @property
    def is_none(self) -> bool:
        return self.key == NONE_LABEL

    @property
    def is_code(self) -> bool:
        """Whether the encoder is told only something like `sku_0412` or `class 17`."""
        words = re.findall(r"[^\W\d]+", self.words)
        plain = all(word.isascii() and (len(word) <= 3 or word in _CODE_WORDS) for word in words)
        return plain and any(map(str.isdigit, self.words))

    def error(self, fault: str) -> LabelError:
        shown = self.name if len(self.name) <= 60 else f"{self.name[:57]}..."
        return LabelError(f'{self.origin}: "{shown}" {fault}')


def parse_labels(lines: Iterable[str]) -> list[Label]:
    """Labels given one by one, each as `label` or `label<TAB>description`, and taken as typed."""
    cells = (line.replace("\ufeff", "").split("\t") for line in lines)
    labels = checked_labels(label_of(row, f"label {number}") for number, row in enumerate(cells, start=1))
    if not labels:
        raise LabelError("The list of labels is empty.")
    return labels


def label_of(cells: Iterable[str], origin: str) -> Label:
    """From a name and perhaps a description, among empty cells."""
    name, *descriptions = [cell.strip() for cell in cells if cell.strip()] or [""]
    label = Label(name, descriptions[0] if descriptions else None, origin)
    if len(descriptions) > 1:
        raise label.error(
            "has more than two columns. Write label<TAB>description, or head those two columns "
            '"label" and "description".'
        )
    return label


def checked_labels(candidates: Iterable[Label]) -> list[Label]:
    """Those that are not blank, nor the mark for none of them, which a list of folders may hold.

    Those that share a name are one label, with each of their descriptions.
    """
    by_name: dict[str, list[Label]] = {}
    for count, label in enumerate(label for label in candidates if label.name and not label.is_none):
        text = label.name + (label.description or "")
        if count == MAX_LABELS:
            raise too_many_labels(label.origin)
        if undecodable(text):
            raise LabelError(f"{label.origin}: {NOT_UTF8}")
        if len(text) > MAX_LINE_CHARACTERS:
            raise label.error("is too long for the encoder. Shorten it to a phrase.")
        by_name.setdefault(label.name, []).append(label)
    return [_joined(*same) if same[1:] else same[0] for same in by_name.values()]


def _joined(first: Label, *repeats: Label) -> Label:
    others = {label.words: label.description or label.name for label in repeats if label.words != first.words}
    return replace(first, other_descriptions=tuple(others.values()))


def too_many_labels(origin: str) -> LabelError:
    return LabelError(f"{origin}: over the limit of {MAX_LABELS:,} labels.")


def without(labels: Iterable[Label], others: Iterable[Label]) -> list[Label]:
    keys = {label.key for label in others}
    return [label for label in labels if label.key not in keys]


def with_missing(labels: Sequence[Label], others: Iterable[Label]) -> list[Label]:
    return [*labels, *without(others, labels)]


def with_wordings(labels: Sequence[Label]) -> list[Label]:
    """The labels, and after them their other wordings. Each has one description."""
    return [
        *(replace(label, other_descriptions=()) if label.other_descriptions else label for label in labels),
        *(wording for label in labels if label.other_descriptions for wording in label.other_wordings),
    ]


def distinct_readings(labels: Iterable[Label]) -> set[str]:
    """The `words` that say something to the encoder, and that only one of the labels has."""
    return {
        words for words, count in Counter(label.words for label in labels).items() if words and count == 1
    }


def check_encodable(labels: Sequence[Label]) -> None:
    """The faults that show without the text encoder, so that they can be raised before it is fetched."""
    labels = with_wordings(labels)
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


def refuse_same_class(labels: Sequence[Label]) -> None:
    """Where labels are looked up by name, two spellings of one name would be the same class."""
    if repeat := _first_repeat(labels, [label.key for label in labels]):
        first, second = repeat
        raise second.error(f'and "{first.name}" ({first.origin}) name the same class. Remove one.')


def _first_repeat(labels: Sequence[Label], keys: Iterable[Hashable]) -> tuple[Label, Label] | None:
    earlier: dict[Hashable, Label] = {}
    for label, key in zip(labels, keys, strict=True):
        if key in earlier:
            return earlier[key], label
        earlier[key] = label
    return None
