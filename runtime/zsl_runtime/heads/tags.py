"""`--multi-label`: the log-odds that each label is in a picture, whatever else is there.

They are the head's fit for the whole picture, or the label's value in its best window if that is higher.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import SEEN_CLASSES
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import default_prompts, name_vectors, readable_by
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.examples.none import NoneExamples
from zsl_runtime.heads.head import Head
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.negation import usable_negations
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.heads.windows import WindowScorer, box_around_best
from zsl_runtime.labels.label import Label, distinct_readings, name_key
from zsl_runtime.labels.negation import find_negations

# A seen label is looked for by name only if that fits most of its own images, and hardly any of the others.
_LEAST_MEMBERS_SHARE, _MOST_OTHERS_SHARE = 0.5, 0.1
_SURE = 5.0  # a bundle keeps no windows of its (none) examples, so anything may be in them


@dataclass(frozen=True)
class TagScores:
    """Of one picture."""

    log_odds: Reals  # of each label
    novelty_log_odds: float | None
    by_window: Reals | None  # (windows, names)
    names: NDArray[np.intp]  # each label's column of that, or -1

    def box(self, label: int) -> UnitBox | None:
        if self.by_window is None or self.names[label] < 0:
            return None
        return box_around_best(self.by_window[:, self.names[label]])


class Tagger:
    def __init__(self, bundle: Bundle, request: LabelRequest, head: Head, gpu: Gpu | None = None) -> None:
        """`head` is the one that was loaded for `request`."""
        seen = {label.key for label, is_seen in zip(head.labels, head.is_seen, strict=True) if is_seen}
        # Baked in format 2, a negated label has no thing apart from itself. The head has settled it.
        negations = [
            found for found in usable_negations(bundle, head.labels, seen) if found.thing != found.label
        ]
        request = replace(request, prompts=request.prompts or default_prompts(bundle, head.labels))
        shown_by = {
            side: found.subject or found.thing
            for found in negations
            for side in filter(None, (found.label, found.opposite))
        }
        self._head = head
        if negations:  # a thing gets the value that it would have without its negation in the list
            plain = [label for label in head.labels if label not in shown_by]
            parts = [part for found in negations for part in found.parts]
            self._head = load_head(bundle, replace(request, labels=list(dict.fromkeys(plain + parts))), gpu)
        column = {label.key: index for index, label in enumerate(self._head.labels)}
        place = {label: index for index, label in enumerate(head.labels)}
        self._columns = np.array([column[shown_by.get(label, label).key] for label in head.labels])
        self._sides = [
            (place[side], sign, column[found.thing.key], found.subject is not None)
            for found in negations
            for side, sign in ((found.label, -1), (found.opposite, 1))
            if side
        ]
        self._search = _WindowSearch.of(bundle, request, self._head)
        names = np.full(len(column), -1)
        if self._search:
            names[self._search.columns] = range(len(self._search.columns))
        self._names = names[self._columns]
        self._names[[place[found.label] for found in negations if not found.subject]] = -1  # it is nowhere

    def score(self, images: Sequence[Part]) -> Iterator[TagScores]:
        remaining = iter(images)
        for scores in self._head.in_batches(*stacked(images)):
            novelty = scores.novelty_log_odds
            for row, fits in enumerate(scores.fit_log_odds.astype(np.float64)):
                yield self._score(next(remaining), fits, None if novelty is None else float(novelty[row]))

    def _score(self, image: Part, fits: Reals, novelty: float | None) -> TagScores:
        by_window = None
        if (search := self._search) and image.windows and not image.is_blank:
            by_window = search.scorer.log_odds(image.windows)
            best = by_window.max(axis=0)
            if search.none:
                (bars,), _ = search.none.bars(image.vector[None])
                best = best - bars.clip(min=0)
            fits[search.columns] = np.maximum(fits[search.columns], best)
        log_odds = fits[self._columns]
        for side, sign, thing, has_subject in self._sides:
            log_odds[side] = min(sign * fits[thing], log_odds[side] if has_subject else np.inf)
        return TagScores(log_odds, novelty, by_window, self._names)


@dataclass(frozen=True)
class _WindowSearch:
    columns: NDArray[np.intp]  # of the head's labels that are looked for by name
    scorer: WindowScorer
    none: NoneExamples | None

    @classmethod
    def of(cls, bundle: Bundle, request: LabelRequest, head: Head) -> "_WindowSearch | None":
        if not bundle.gives_windows:
            if bundle.manifest.names:
                log.info(
                    f"{bundle.folder} is from an earlier release. Export it again to tag small things too."
                )
            return None
        if not len(columns := _legible(bundle, head.labels)):
            return None
        labels = [head.labels[column] for column in columns]
        vectors = name_vectors(bundle, labels, request.prompts)
        examples, none = gather_examples(bundle, request.examples, head.labels)
        is_kept = np.count_nonzero(vectors, axis=1) > 0  # a baked bundle has no names for its trained classes
        if (is_seen := head.is_seen[columns] & is_kept).any():
            seen = [labels[row] for row in np.flatnonzero(is_seen)]
            is_kept[is_seen] = _names_tell(bundle, seen, vectors[is_seen], examples)
        if not is_kept.any():
            return None
        scorer = WindowScorer(bundle, [labels[row] for row in np.flatnonzero(is_kept)], vectors[is_kept])
        if none is None:
            return cls(columns[is_kept], scorer, None)
        given = request.examples
        windows = dict(zip(map(bytes, given.vectors), given.windows or (), strict=False)) if given else {}

        def best_windows(vectors: Floats) -> Reals:
            found = (windows.get(bytes(vector)) for vector in vectors)
            unseen = np.full(is_kept.sum(), _SURE)
            return np.array([scorer.log_odds(some).max(axis=0) if some else unseen for some in found])

        labelled = examples.vectors if examples else None
        return cls(columns[is_kept], scorer, NoneExamples(none, int(is_kept.sum()), best_windows, labelled))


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
