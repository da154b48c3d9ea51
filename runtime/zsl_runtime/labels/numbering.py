"""Tells class numbers, as in `0 cat` and `cat<TAB>0`, from names with a number, such as `2 euro`."""

import re
from collections.abc import Callable, Sequence

from zsl_runtime.labels.label import MAX_LINE_CHARACTERS, Label
from zsl_runtime.labels.wording import has_article

_INDEX = r"(?P<number>\d{1,9})"
_PLURAL = re.compile(r"(?<![su])s\b|\b(people|men|women|children)\b", re.IGNORECASE)


def count_classes(numbers: Sequence[int]) -> bool:
    """Whether they count from 0, or from 1 with few gaps. Part numbers, years and sizes do not."""
    return _are_distinct(numbers) and (
        min(numbers) == 0 or (min(numbers) == 1 and 1 < max(numbers) < 2 * len(numbers))
    )


def are_descriptions(texts: Sequence[str]) -> bool:
    return bool(texts) and 2 * sum(has_article(text.lstrip('"')) for text in texts) >= len(texts)


def _are_distinct(values: Sequence[object], share: float = 0.9) -> bool:
    """Whether nearly all differ. Even ImageNet has two classes called "crane"."""
    return len(set(values)) >= share * len(values)


def _in_first_column(numbers: list[int], rests: list[str]) -> bool:
    """`1001<TAB>blue mug` and `7<TAB>the digit seven` are a label and its description."""
    return any("\t" in rest for rest in rests) or (count_classes(numbers) and not are_descriptions(rests))


def _beside_names(numbers: list[int], rests: list[str]) -> bool:
    are_counts = 1 in numbers and all(
        bool(_PLURAL.search(rest)) == (number != 1) for number, rest in zip(numbers, rests, strict=True)
    )
    return count_classes(numbers) and _are_distinct(rests, 0.75 if 0 in numbers else 0.9) and not are_counts


# Each way to number a line, and whether its numbers and the rest of each line bear it out.
_Test = Callable[[list[int], list[str]], bool]
_FORMS: tuple[tuple[str, _Test], ...] = (
    (rf'(?P<rest>.+?)\t"?-?{_INDEX}([.,]\d+)?"?(\t[\d.,]+){{0,3}}', lambda numbers, rests: True),
    (rf'"?{_INDEX}(\.0|[.):])?"?\t(?P<rest>.+)', _in_first_column),
    (
        rf"{_INDEX} *([.)] +|[-\u2013] +|[:=,;|] *(?!\d))(?P<rest>.+)",
        lambda numbers, _: _are_distinct(numbers),
    ),
    (rf"{_INDEX} +(?P<rest>.+)", _beside_names),
    (r"n(?P<number>\d{8})[ ,:]+(?P<rest>.+)", lambda numbers, rests: True),  # WordNet's ids
    (rf"(?P<rest>[^\t]*[^\d\s]) ?[:=,;|] *{_INDEX}", _beside_names),
    (rf"(?P<rest>[^\t]*\S) +{_INDEX}", lambda numbers, rests: 0 in numbers and _beside_names(numbers, rests)),
)


def without_class_numbers(lines: list[str], origins: Sequence[str]) -> list[str]:
    """`lines` have tabs between their cells. All must be numbered, or none."""
    for form, is_numbering in _FORMS:
        matches = [re.fullmatch(form, line) if len(line) <= MAX_LINE_CHARACTERS else None for line in lines]
        numbers = [int(match["number"]) for match in matches if match]
        rests = [match["rest"] for match in matches if match]
        if 2 * len(rests) <= len(lines) or not is_numbering(numbers, rests):
            continue
        if len(rests) == len(lines):
            lines = rests
        # Below the first line, one with a description shows that the numbers are labels too.
        elif (odd := matches.index(None)) == 0 or "\t" not in lines[odd]:
            raise Label(lines[odd].split("\t")[0], origin=origins[odd]).error(
                "has no class number, unlike most lines. Number it, or remove it if it is a title. If the "
                'numbers are part of the labels, make the first line "label<TAB>description".'
            )
    return lines
