"""Extra unseen labels that no image belongs to, as in Socher et al. 2013. One that wins is a mistake."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from zsl_export.everyday_nouns import nouns_and_recipe
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ATTRIBUTES, NOUN_VECTORS, WORD_VECTORS
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import DataError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.label_vectors import choose_labels, name_vectors, stored_labels
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.descriptions import bundle_tables, describe
from zsl_runtime.labels.label import Label, name_key
from zsl_runtime.labels.word_vectors import read_word_vectors
from zsl_runtime.labels.wording import without_article

_COMMONEST_WORDS = 20_000
_SHOWN = 8


class DistractorKind(str, Enum):
    RANDOM = "random"
    NEAREST = "nearest"


@dataclass(frozen=True)
class Distractors:
    count: int
    kind: DistractorKind = DistractorKind.RANDOM
    seed: int = 0

    def choose(self, bundle: Bundle, request: LabelRequest, tested: Sequence[Label]) -> list[Label]:
        """`tested` are the labels that have images. A larger count extends a smaller one's choice."""
        if bundle.manifest.labels:
            raise DataError(f"{bundle.folder} has its labels baked in, so it takes no distractors.")
        head = bundle.manifest.head
        seen = {name_key(label.name) for label in head.seen} if head else set()
        targets = [label for label in choose_labels(bundle, tested) if label.key not in seen]
        if not targets:
            raise DataError("Distractors compete with unseen labels, and the data has no unseen class.")
        words, vectors, target_vectors = _vocabulary(bundle, request, targets)
        taken = {name for label in (*request.labels, *stored_labels(bundle)) for name in _forms(label)}
        free = [
            row for row, word in enumerate(words) if taken.isdisjoint([*_forms(word), *word.words.split()])
        ]
        if len(free) < self.count:
            raise DataError(
                f"--distractors can be at most {len(free):,}: the bundle can describe no other words. "
                "If it was trained with --word-vectors or --attributes, give a larger table."
            )
        if self.kind is DistractorKind.RANDOM:
            order = np.random.default_rng(self.seed).permutation(len(free))
        else:  # each target's nearest in turn, then each one's second nearest
            order = np.argsort(-unit_length(vectors[free]) @ target_vectors.T, axis=0, kind="stable").ravel()
        chosen = [words[free[place]] for place in list(dict.fromkeys(order.tolist()))[: self.count]]
        listed = ", ".join(word.name for word in chosen[:_SHOWN])
        log.info(f"Distractors ({self.kind.value}): {listed}{', ...' if len(chosen) > _SHOWN else '.'}")
        return chosen


def _vocabulary(
    bundle: Bundle, request: LabelRequest, targets: Sequence[Label]
) -> tuple[list[Label], Floats, Floats]:
    """The words that the head can describe, with their vectors and the targets' in the same space."""
    head = bundle.manifest.head
    tables = bundle_tables(bundle, head, request.tables, targets) if head else {}
    if not tables:
        nouns = bundle.array(NOUN_VECTORS)
        return nouns_and_recipe()[0], nouns, name_vectors(bundle, targets, request.prompts)
    if WORD_VECTORS in request.tables:
        tables[WORD_VECTORS][0] = read_word_vectors(request.tables[WORD_VECTORS], targets, _COMMONEST_WORDS)
    keys = {
        kind: {key: None for table in of_kind for key, row in table.rows.items() if row.any()}
        for kind, of_kind in tables.items()
    }
    kind = ATTRIBUTES if ATTRIBUTES in tables else WORD_VECTORS
    words = [
        Label(key, origin="--distractors")
        for key in keys[kind]
        if all(key in known for known in keys.values()) and (kind == ATTRIBUTES or key.isalpha())
    ]
    vectors = describe([*words, *targets], tables[kind])
    if kind == ATTRIBUTES:
        vectors = (vectors - vectors.mean(axis=0)) / np.maximum(np.ptp(vectors, axis=0), 1e-9)
    return words, vectors[: len(words)], vectors[len(words) :]


def _forms(label: Label) -> set[str]:
    """A label's plural is no distractor."""
    return {form + ending for form in (label.key, without_article(label.words)) for ending in ("", "s", "es")}
