"""`--multi-label`: the log-odds that each label is in a picture, whatever else is there.

A name is matched against each window of the picture too, so that small things are found.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import SEEN_CLASSES
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.label_vectors import name_vectors, readable_by
from zsl_runtime.encoders.windows import COUNT
from zsl_runtime.heads.head import Head, Margin, Pictures, Scores
from zsl_runtime.heads.names import name_head
from zsl_runtime.heads.windows import WindowScorer
from zsl_runtime.labels.label import Label, distinct_readings, name_key
from zsl_runtime.labels.negation import find_negations
from zsl_runtime.labels.opposites import find_opposites

_WINDOW_SHARE = 2 / 3  # of a tag's match, which is a mean of its best window's and the whole picture's
_MOST_OTHERS_SHARE = 0.1  # of the other classes' images, that a seen label's name may fit


def with_tags(bundle: Bundle, head: Head, prompts: Sequence[str], unnamed: Collection[str] = ()) -> Head:
    """The labels whose keys are `unnamed` are not looked for by their names."""
    columns, names = _looked_for(bundle, head, prompts, unnamed)
    if not len(columns):
        return replace(head, gives_tags=True)
    scorer, is_seen = WindowScorer(bundle, [head.labels[column] for column in columns], names), head.is_seen

    def score(pictures: Pictures) -> Scores:
        scores = head.scorer(pictures)
        by_window = np.full((len(pictures.vectors), COUNT, len(head.labels)), -np.inf)
        for row, windows in enumerate(pictures.windows):
            if windows and not pictures.is_blank[row]:
                by_window[row][:, columns] = scorer.log_odds(windows)
        best, own = by_window.max(axis=1), scores.margins[Margin.MATCH]
        whole = own.copy()
        if is_seen[columns].any():
            whole[:, columns] = scorer.score(pictures).margins[Margin.MATCH]
        by_name = _WINDOW_SHARE * best + (1 - _WINDOW_SHARE) * whole
        # What a seen label's own pictures say still counts, and a thing in a window is no empty scene.
        match = np.where(is_seen | np.isinf(best), np.maximum(own, by_name), by_name)
        return scores._replace(
            margins=scores.margins
            | {Margin.PRESENCE: np.maximum(scores.margins[Margin.PRESENCE], by_name), Margin.MATCH: match},
            by_window=by_window,
        )

    return replace(head, scorer=score, gives_tags=True)


def _looked_for(
    bundle: Bundle, head: Head, prompts: Sequence[str], unnamed: Collection[str]
) -> tuple[NDArray[np.intp], Floats]:
    """The columns of the labels that are looked for in windows, and the vectors of their names."""
    if bundle.manifest.names and not bundle.gives_windows:
        log.info(f"{bundle.folder} is from an earlier release. Export it again to tag small things too.")
    if not (bundle.gives_windows and len(columns := _legible(bundle, head.labels))):
        return np.zeros(0, np.intp), np.zeros(0, np.float32)
    vectors = name_vectors(bundle, [head.labels[column] for column in columns], prompts)
    is_kept = np.count_nonzero(vectors, axis=1) > 0  # a baked bundle has no names for its trained classes
    is_kept &= [head.labels[column].key not in unnamed for column in columns]
    if (recipe := bundle.manifest.head) and (is_seen := head.is_seen[columns] & is_kept).any():
        seen = [head.labels[column] for column in columns[is_seen]]
        is_kept[is_seen] = _names_tell(
            bundle, seen, vectors[is_seen], [name_key(one.name) for one in recipe.seen]
        )
    return columns[is_kept], vectors[is_kept]


def _legible(bundle: Bundle, labels: Sequence[Label]) -> NDArray[np.intp]:
    """The labels whose names the encoder can read, and that name something which has a place."""
    readings, negated = distinct_readings(labels), {found.label for found in find_negations(labels)}
    placeless = negated | {labels[place] for place in find_opposites(labels)}
    has_vector = bool if bundle.manifest.text else readable_by(bundle, ())
    return np.flatnonzero(
        [
            label.words in readings and has_vector(label) and not (label.is_code or label in placeless)
            for label in labels
        ]
    )


def _names_tell(
    bundle: Bundle, seen: Sequence[Label], names: Floats, trained: Sequence[str]
) -> NDArray[np.bool_]:
    """True of `cat` beside `dog`, but not of `Felix`, or of `door open` beside `door closed`."""
    # A trained class's typical vector stands for its images.
    fits = name_head(bundle, seen, names).score(bundle.arrays(SEEN_CLASSES)["prototypes"]).fit_log_odds >= 0
    is_member = np.array(trained)[:, None] == np.array([label.key for label in seen])
    tell: NDArray[np.bool_] = is_selective(fits, is_member) & np.all(fits | ~is_member, axis=0)
    return tell


def is_selective(fits: NDArray[np.bool_], is_member: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For (images, labels): whether each label's name fits few of the images that are not its own."""
    few: NDArray[np.bool_] = np.sum(fits & ~is_member, axis=0) <= _MOST_OTHERS_SHARE * np.sum(
        ~is_member, axis=0
    )
    return few
