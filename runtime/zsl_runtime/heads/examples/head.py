"""A head that adds examples to what a bundle can say of the labels by itself."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NAMES
from zsl_runtime.core.arrays import Floats, Reals, unit_length
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import reads_any_name, stored_labels
from zsl_runtime.heads.background import LearntPresence
from zsl_runtime.heads.blank import content_by_likeness
from zsl_runtime.heads.close_looks import with_close_looks
from zsl_runtime.heads.examples.fusion import Fusion
from zsl_runtime.heads.examples.mislabelled import point_out_mislabelled
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Pictures, Scores, joined_margins
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, distinct_readings, name_key, without

# Fitting takes about 200 bytes for each.
MAX_EXAMPLES_TIMES_LABELS = 5_000_000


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
    heads = [(columns, with_close_looks(bundle, load_plain(side))) for columns, side in sides if side]
    # Only close looks need it. The sides might each be ranked by another look.
    all_names = cache(lambda: with_close_looks(bundle, load_plain([*named, *bare])))

    def by_names(pictures: Pictures) -> Scores:
        """With logits on one scale: a side's best is the log-odds that one of its labels matches."""
        logits = np.full((len(pictures.vectors), len(ordered)), -np.inf, like=pictures.vectors)
        sides = [(columns, head.scorer(pictures)) for columns, head in heads]
        for columns, side in sides:
            best = side.margins[Margin.MATCH].max(axis=1, keepdims=True).clip(-DECISIVE, DECISIVE)
            logits[:, columns] = side.logits - side.logits.max(axis=1, keepdims=True) + best
        margins = joined_margins(logits, ((columns, side.margins) for columns, side in sides))
        return Scores(logits, margins, sides[-1][1].novelty_log_odds if sides else None)

    names = by_names(Pictures(examples.vectors, np.zeros(len(examples.vectors), bool))).logits
    seen, unseen = np.split(np.arange(len(ordered)), [len(is_named)])
    typical = unit_length(np.stack([examples.vectors[examples.targets == one].sum(axis=0) for one in seen]))
    presence = LearntPresence(bundle, examples.vectors, typical)
    fusion = Fusion(examples.vectors, examples.targets, names, presence.is_needed)
    point_out_mislabelled(fusion.held_out_logits, examples, ordered)
    is_seen = np.ones(len(ordered), bool)
    if bare:
        is_seen[len(is_named) :] = heads[-1][1].is_seen
    place = {label.key: index for index, label in enumerate(ordered)}
    order = np.array([place[label.key] for label in labels])

    def score(pictures: Pictures) -> Scores:
        names = by_names(pictures)
        logits, match = fusion.score(_most_like(pictures, examples.vectors), names.logits)
        content = content_by_likeness(pictures, examples.vectors, examples.targets)
        if named:  # "fog" describes a blank picture, even if it is like none of its examples
            by_name = names.margins[Margin.CONTENT][:, seen]
            content = np.where(is_named, np.maximum(content, by_name), content)
        if heads and any(pictures.closer):
            # Examples are whole pictures, mostly of a scene. So they add to what a name sees in a close
            # look, and take nothing from it.
            is_close = np.array([[bool(look)] for look in pictures.closer])
            logits = np.where(is_close, _raised(all_names().scorer(pictures), logits, is_named), logits)
            by_name = names.margins[Margin.MATCH][:, seen]
            match = np.where(is_close & is_named, np.maximum(match, by_name), match)
        own = {
            Margin.CONTENT: content,
            **presence.margins(pictures.vectors),
            Margin.MATCH: match,
        }
        margins = joined_margins(
            logits,
            [(unseen, {margin: part[:, unseen] for margin, part in names.margins.items()}), (seen, own)],
        )
        logits += request.favour_unseen * ~is_seen
        return Scores(logits, margins, names.novelty_log_odds).of_columns(order[None])

    return Head(labels, is_seen[order], score, ranks_close_looks=True)


def _raised(names: Scores, fused: Reals, is_named: NDArray[np.bool_]) -> Reals:
    """The logits of names alone, which a sequence pools, raised where the examples speak for a class."""
    has_name = np.append(is_named, np.ones(fused.shape[1] - len(is_named), bool))
    best = partial(np.max, axis=1, keepdims=True)
    moved = (
        fused[:, has_name] + best(names.logits) - best(names.margins[Margin.MATCH]).clip(-DECISIVE, DECISIVE)
    )
    has_examples = np.flatnonzero(has_name) < len(is_named)
    raised = np.where(has_examples, np.maximum(moved, names.logits), names.logits)
    # A class without a name keeps the lead that its examples gave it.
    logits: Reals = fused - best(fused[:, has_name]) + best(raised)
    logits[:, has_name] = raised
    return logits


def _most_like(pictures: Pictures, examples: Floats) -> Floats:
    """Each picture's vector, or that of its close look if the examples are close-ups too."""
    vectors = pictures.vectors.copy() if any(pictures.closer) else pictures.vectors
    for row, look in enumerate(pictures.closer):
        if look and (examples @ look.vector).max() > (examples @ vectors[row]).max():
            vectors[row] = look.vector
    return vectors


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
