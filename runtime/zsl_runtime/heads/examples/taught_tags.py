"""Examples teach tags: each shows the tags that it has, and that the other taught tags are absent.

A tag is found by its name, by likeness to its examples, or by both, going by which of them is right about the
examples. A logistic regression for each tag then corrects what is still wrong on them.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, sigmoid, unit_length
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.windows import COUNT, Windows
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Pictures, Scores
from zsl_runtime.heads.nouns import everyday_nouns
from zsl_runtime.heads.tags import is_selective

_FEWEST_TO_DOUBT = 3  # examples that an everyday noun must miss, since users correct just what was missed
_PRIOR_VARIANCE = 20.0  # of the correction, in log-odds
_ROUNDS = 40


def taught_tags(
    head: Head, add_tags: Callable[[Head, Collection[str]], Head], examples: Features, given: Features | None
) -> Head:
    """`add_tags` makes a head look for its labels' names too, except those with the keys that it is given."""
    class_of = {label.key: index for index, label in enumerate(examples.classes)}
    columns = np.flatnonzero([label.key in class_of for label in head.labels])
    labels = [label for label in head.labels if label.key in class_of]
    vectors, rows = np.unique(examples.vectors, return_inverse=True, axis=0)
    shows = np.zeros((len(vectors), len(class_of)), bool)
    shows[rows.ravel(), examples.targets] = True
    has_tag = shows[:, [class_of[label.key] for label in labels]]
    # A baked example has no windows, so the whole picture stands for each.
    windows_of = dict(zip(map(bytes, given.vectors), given.windows or (), strict=False)) if given else {}
    windows = [windows_of.get(bytes(one)) or Windows.of(np.tile(one, (COUNT, 1))) for one in vectors]

    def matches(of: Head) -> Reals:
        batches = of.in_batches(vectors, None, windows)
        return np.concatenate([scores.margins[Margin.MATCH][:, columns] for scores in batches])

    def shifted(inner: Head, shift: Callable[[Floats], Reals | float]) -> Head:
        def score(pictures: Pictures) -> Scores:
            scores = inner.scorer(pictures)
            match = scores.margins[Margin.MATCH].copy()
            match[:, columns] += shift(pictures.vectors)
            return scores._replace(margins=scores.margins | {Margin.MATCH: match})

        return replace(inner, scorer=score)

    by_likeness, by_name = matches(head), matches(add_tags(shifted(head, lambda _: -np.inf), ()))
    # By likeness, a picture must fit a tag better than any example without that tag does.
    bars = np.where(has_tag, 0, by_likeness).max(axis=0).clip(min=0)
    name_fits = by_name >= 0
    found = np.sum(name_fits & has_tag, axis=0) / has_tag.sum(axis=0)
    is_noun = np.isin([label.words for label in labels], everyday_nouns().names)
    is_trusted = (found >= 0.5) | (is_noun & (has_tag.sum(axis=0) < _FEWEST_TO_DOUBT))
    # Where likeness needs a bar, as among photos of chairs, even a name that often misses does better.
    is_named = is_selective(name_fits, has_tag) & (is_trusted | (bars > 0))
    bars[is_named & (found > 0) & (bars > 0)] += DECISIVE  # the name alone
    unnamed = {label.key for label in compress(labels, ~is_named)}
    tags = add_tags(shifted(head, lambda _: -bars), unnamed)
    by_either = np.maximum(by_likeness - bars, np.where(is_named, by_name, -np.inf))
    return shifted(tags, _correction(vectors, has_tag, by_either))


def _correction(vectors: Floats, has_tag: NDArray[np.bool_], log_odds: Reals) -> Callable[[Floats], Reals]:
    """Newton's method with a bound in place of the curvature, so that all tags share one inverse."""
    centre = vectors.mean(axis=0)

    def directions(images: Floats) -> Floats:
        return np.nan_to_num(unit_length(images - centre))  # a lone example is the centre itself

    inputs = directions(vectors)
    step = np.linalg.inv(inputs.T @ inputs / 4 + np.eye(len(centre)) / _PRIOR_VARIANCE)
    weights = np.zeros((len(centre), has_tag.shape[1]))
    for _ in range(_ROUNDS):
        errors = has_tag - sigmoid(log_odds + inputs @ weights)
        weights += step @ (inputs.T @ errors - weights / _PRIOR_VARIANCE)
    # A product for each image, so that no last digit depends on the batch.
    return lambda images: (directions(images)[:, None] @ weights)[:, 0]
