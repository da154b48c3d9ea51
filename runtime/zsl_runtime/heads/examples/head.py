"""A head that adds examples to what a bundle can say of the labels by itself."""

from collections.abc import Callable, Sequence

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NAMES
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import reads_any_name, stored_labels
from zsl_runtime.heads.blank import limits_by_likeness
from zsl_runtime.heads.examples.fusion import Fusion
from zsl_runtime.heads.examples.mislabelled import point_out_mislabelled
from zsl_runtime.heads.fixed_camera import name_scorer, presence_bars, requiring_presence, shows_one_place
from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, distinct_readings, name_key, without

# Fitting takes about 200 bytes for each.
MAX_EXAMPLES_TIMES_LABELS = 5_000_000
_MOST_LOG_ODDS = 27.631


def check_size(examples: int, labels: int) -> None:
    if examples * labels > MAX_EXAMPLES_TIMES_LABELS:
        raise DataError(
            f"{examples:,} examples times {labels:,} labels is over the limit of "
            f"{MAX_EXAMPLES_TIMES_LABELS:,}. Use fewer examples, or `zsl-edge train`."
        )


def example_head(
    bundle: Bundle,
    labels: Sequence[Label],
    examples: Features,
    load_plain: Callable[[Sequence[Label]], Head],
    request: LabelRequest,
) -> Head:
    """`load_plain` gives the bundle's head without examples, for some of the labels."""
    check_size(len(examples.targets), len(labels))
    bare = without(labels, examples.classes)
    ordered = [*examples.classes, *bare]
    is_named = np.array(_can_be_named(bundle, examples.classes, labels))
    named = [label for label, has_name in zip(examples.classes, is_named, strict=True) if has_name]
    # A head for each side, since its fit is what puts its logits on the common scale.
    sides = [(np.flatnonzero(is_named), named), (np.arange(len(is_named), len(ordered)), bare)]
    heads = [(columns, load_plain(side)) for columns, side in sides if side]

    def by_names(vectors: Floats) -> Scores:
        """With logits as margins: a side's best is the log-odds that the side fits."""
        (margins, fits), novelty = np.full((2, len(vectors), len(ordered)), -np.inf), None
        for columns, head in heads:
            logits, fit, novelty, *_ = head.score(vectors)
            best_fit = fit.max(axis=1, keepdims=True).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)
            margins[:, columns], fits[:, columns] = logits - logits.max(axis=1, keepdims=True) + best_fit, fit
        return Scores(margins, fits, novelty)

    names = by_names(examples.vectors).logits
    fusion = Fusion(examples.vectors, examples.targets, names)
    point_out_mislabelled(fusion.held_out_logits, examples, ordered)
    is_seen = np.ones(len(ordered), bool)
    if bare:
        is_seen[len(is_named) :] = heads[-1][1].is_seen
    place = {label.key: index for index, label in enumerate(ordered)}
    order = np.array([place[label.key] for label in labels])

    def score(pictures: Pictures) -> Scores:
        margins, fits, novelty, *_ = by_names(pictures.vectors)
        logits, fits[:, : len(is_named)] = fusion.score(pictures.vectors, margins)
        return Scores((logits + request.favour_unseen * ~is_seen)[:, order], fits[:, order], novelty)

    def blank_limits(vectors: Floats) -> Reals:
        limits = limits_by_likeness(vectors, examples.vectors, examples.targets, len(ordered))
        for columns, head in heads:
            if head.blank_limits:
                limits[:, columns] = np.maximum(limits[:, columns], head.blank_limits(vectors))
        return limits[:, order]

    head = Head(labels, is_seen[order], score, blank_limits)
    if not shows_one_place(bundle, examples):
        return head
    scorer = name_scorer(bundle, labels, np.isfinite(names[0])[order], request.prompts)
    return requiring_presence(head, scorer, presence_bars(scorer, examples)[order.clip(max=len(is_named))])


def _can_be_named(bundle: Bundle, classes: Sequence[Label], labels: Sequence[Label]) -> list[bool]:
    """Whether the bundle can score each class without examples. The others need no name."""
    manifest, head = bundle.manifest, bundle.manifest.head
    trained = {name_key(label.name) for label in head.seen} if head else set()
    known = {label.key for label in stored_labels(bundle)}
    has_tables = head is not None and list(head.inputs) != [NAMES]
    readings = distinct_readings(labels)

    def can_be_named(label: Label) -> bool:
        if manifest.labels and label.key not in known:
            return False
        if label.key in trained or (has_tables and label.key in known):
            return True
        is_legible = label.words in readings and not label.is_code
        return is_legible and (reads_any_name(bundle) or label.key in known)

    return [can_be_named(label) for label in classes]
