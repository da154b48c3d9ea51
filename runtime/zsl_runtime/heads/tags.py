"""`--multi-label`: the log-odds that each label is in a picture, whatever else is there.

They are the head's fit for the whole picture, or the label's value in its best window if that is higher.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import SEEN_CLASSES
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import name_vectors, readable_by
from zsl_runtime.encoders.windows import COUNT
from zsl_runtime.heads.examples.none import NoneExamples
from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.heads.windows import WindowScorer
from zsl_runtime.labels.label import Label, distinct_readings, name_key
from zsl_runtime.labels.negation import find_negations

# A seen label is looked for by name only if that fits most of its own images, and hardly any of the others.
_LEAST_MEMBERS_SHARE, _MOST_OTHERS_SHARE = 0.5, 0.1
_SURE = 5.0  # a bundle keeps no windows of its (none) examples, so anything may be in them


def with_tags(
    bundle: Bundle, head: Head, request: LabelRequest, examples: Features | None, none: Floats | None
) -> Head:
    columns, names = _looked_for(bundle, head, request.prompts, examples)
    if not len(columns):
        return replace(
            head, scorer=lambda pictures: head.score(*pictures), blank_limits=None, gives_tags=True
        )
    scorer = WindowScorer(bundle, [head.labels[column] for column in columns], names)
    given = request.examples
    windows_of = dict(zip(map(bytes, given.vectors), given.windows or (), strict=False)) if given else {}

    def best_windows(vectors: Floats) -> Reals:
        found, unseen = (windows_of.get(bytes(vector)) for vector in vectors), np.full(len(columns), _SURE)
        return np.array([scorer.log_odds(some).max(axis=0) if some else unseen for some in found])

    labelled = examples.vectors if examples else None
    background = None if none is None else NoneExamples(none, len(columns), best_windows, labelled)

    def score(pictures: Pictures) -> Scores:
        scores = head.score(*pictures)
        by_window = np.full((len(pictures.vectors), COUNT, len(head.labels)), -np.inf)
        for row, windows in enumerate(pictures.windows):
            if windows and not pictures.is_blank[row]:
                by_window[row][:, columns] = scorer.log_odds(windows)
        best = by_window.max(axis=1)
        if background:
            best[:, columns] -= background.bars(pictures.vectors)[0].clip(min=0)
        return scores._replace(fit_log_odds=np.maximum(scores.fit_log_odds, best), by_window=by_window)

    return replace(head, scorer=score, blank_limits=None, gives_tags=True)


def _looked_for(
    bundle: Bundle, head: Head, prompts: Sequence[str], examples: Features | None
) -> tuple[NDArray[np.intp], Floats]:
    """The columns of the labels that are looked for in windows, and the vectors of their names."""
    if bundle.manifest.names and not bundle.gives_windows:
        log.info(f"{bundle.folder} is from an earlier release. Export it again to tag small things too.")
    if not (bundle.gives_windows and len(columns := _legible(bundle, head.labels))):
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    vectors = name_vectors(bundle, [head.labels[column] for column in columns], prompts)
    is_kept = np.count_nonzero(vectors, axis=1) > 0  # a baked bundle has no names for its trained classes
    if (is_seen := head.is_seen[columns] & is_kept).any():
        seen = [head.labels[column] for column in columns[is_seen]]
        is_kept[is_seen] = _names_tell(bundle, seen, vectors[is_seen], examples)
    return columns[is_kept], vectors[is_kept]


def _legible(bundle: Bundle, labels: Sequence[Label]) -> NDArray[np.intp]:
    """The labels whose names the encoder can read, and would not read as their opposite."""
    readings, negated = distinct_readings(labels), {found.label for found in find_negations(labels)}
    has_vector = bool if bundle.manifest.text else readable_by(bundle, ())
    return np.flatnonzero(
        [
            label.words in readings and has_vector(label) and not (label.is_code or label in negated)
            for label in labels
        ]
    )


def _names_tell(
    bundle: Bundle, seen: Sequence[Label], names: Floats, examples: Features | None
) -> NDArray[np.bool_]:
    """True of `cat` beside `dog`, but not of `Felix`, or of `door open` beside `door closed`."""
    images = [examples.vectors] if examples else []
    keys = [examples.classes[target].key for target in examples.targets] if examples else []
    if recipe := bundle.manifest.head:  # a trained class's typical vector stands for its images
        images.append(bundle.arrays(SEEN_CLASSES)["prototypes"])
        keys += [name_key(label.name) for label in recipe.seen]
    fits = WindowScorer(bundle, seen, names).score(np.concatenate(images)).fit_log_odds >= 0
    is_member = np.array(keys)[:, None] == np.array([label.key for label in seen])
    tell: NDArray[np.bool_] = np.sum(fits & is_member, axis=0) >= _LEAST_MEMBERS_SHARE * is_member.sum(axis=0)
    tell &= np.sum(fits & ~is_member, axis=0) <= _MOST_OTHERS_SHARE * np.sum(~is_member, axis=0)
    return tell
