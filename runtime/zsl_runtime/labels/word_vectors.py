"""Reads word vectors in GloVe's or word2vec's text format, and builds a label's vector from them."""

import codecs
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from zsl_runtime.bundle.manifest import WORD_VECTORS
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import DataError, cause_of
from zsl_runtime.core.files import NOT_UTF8
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.table import Table
from zsl_runtime.labels.wording import without_article, word_key

# A file up to this size is kept whole. From a larger one only the labels' words are taken.
KEPT_WHOLE_BYTES = 20_000_000
_LONGEST_LINE_BYTES = 1_000_000
_FORMAT = "Word vectors must be text: on each line a word, then its numbers, separated by spaces."


def read_word_vectors(path: Path, labels: Sequence[Label], first_words: int = 0) -> Table:
    """`Red_Fox` serves "red fox". Of several spellings the plainest wins.

    Of a large file, only the labels' words are kept, and the `first_words`, which are the commonest.
    """
    needed = {key for label in labels for key in (phrase_of(label), *phrase_of(label).split())}
    vectors: dict[str, Floats] = {}
    plain: set[str] = set()
    size = 0
    try:
        keep_all = path.stat().st_size <= KEPT_WHOLE_BYTES
        for place, line in _lines(path):
            if not size:
                fields = line.split()
                if len(fields) == 2 and all(field.isdigit() for field in fields):  # word2vec's header
                    continue
                size = len(_numbers(place, fields[1:]))
            word = line.split(None, 1)[0].decode(errors="replace")
            key = word_key(word)
            if key and key not in plain and (keep_all or key in needed or len(vectors) < first_words):
                spelling, *numbers = line.rsplit(None, size)
                if len(numbers) != size:
                    raise DataError(f"{place}: {len(numbers)} numbers, where earlier lines have {size}.")
                # Some files have "words" with spaces in them.
                if len(spelling.split()) == 1 and (key not in vectors or word == key):
                    vectors[key] = _numbers(place, numbers)
                    plain |= {word} & {key}
    except OSError as error:
        raise DataError(f"Cannot read {path}: {cause_of(error)}.") from None
    if not size:
        raise DataError(f"{path} is empty. {_FORMAT}")
    return Table(
        WORD_VECTORS, str(path), list(vectors), np.array(list(vectors.values()), np.float32).reshape(-1, size)
    )


def label_vector(label: Label, table: Table) -> Floats | None:
    """The whole phrase's vector, or else the mean of its words' directions; None if a word is missing."""
    phrase = phrase_of(label)
    words = [phrase] if phrase in table.rows else phrase.split()
    if not words or not all(word in table.rows and table.rows[word].any() for word in words):
        return None
    return unit_length(np.mean([unit_length(table.rows[word]) for word in words], axis=0))


def phrase_of(label: Label) -> str:
    return without_article(word_key(label.description or label.name))


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        number = 0
        while block := file.readline(_LONGEST_LINE_BYTES):
            if len(block) == _LONGEST_LINE_BYTES:
                raise DataError(f"{path}, line {number + 1}: the line is too long. {_FORMAT}")
            for line in block.splitlines():
                number += 1
                if b"\0" in line:
                    raise DataError(f"{path}, line {number}: {NOT_UTF8} {_FORMAT}")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield f"{path}, line {number}", line


def _numbers(place: str, fields: Sequence[bytes]) -> Floats:
    try:
        with np.errstate(over="ignore"):
            vector = np.array([float(field) for field in fields], np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not vector.size or not np.isfinite(vector).all():
        raise DataError(f"{place}: not a word followed by finite numbers. {_FORMAT}")
    return vector
