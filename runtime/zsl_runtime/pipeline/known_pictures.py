"""What the user said about a picture stands, when that very picture is classified."""

import os
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.flat_index import FlatIndex
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats, is_traced
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Scores

# Cosines. A copy differs by a GPU's rounding at most, where a camera trap's next frame reaches 0.999.
_SAME = 0.9999
_MAY_BE_A_DRAFT = 0.9  # of the same picture

Place = tuple[str, float | None, UnitBox | None]  # a real path, a frame's time and a region's box


class KnownPictures:
    """The examples, given or baked, which are recognised by their vectors and so under any name."""

    def __init__(
        self, bundle: Bundle, given: Features | None, head: Head, empty: Container[Place] = ()
    ) -> None:
        """Those that the user accepted as `empty` teach nothing, and are recognised by their paths."""
        self._empty = empty
        labelled, none = gather_examples(bundle, given, head.labels, head.gives_tags)
        columns: dict[bytes, list[int]] = {bytes(vector): [] for vector in (() if none is None else none)}
        if labelled:
            column_of = {label.key: column for column, label in enumerate(head.labels)}
            for vector, target in zip(labelled.vectors, labelled.targets, strict=True):
                columns.setdefault(bytes(vector), []).append(column_of[labelled.classes[target].key])
        self._has_label = np.zeros((len(columns), len(head.labels)), bool)
        for row, own in enumerate(columns.values()):
            self._has_label[row, own] = True
        if columns:
            vectors = np.array([np.frombuffer(vector, np.float32) for vector in columns])
            self._index = FlatIndex(vectors, by_inner_product=True, gpu=None)
        self._frames: dict[tuple[object, ...], dict[str, Floats]] = defaultdict(dict)  # by time and box
        self._has_baked = bool(bundle.manifest.examples)
        self._file_sizes = set(map(_file_size, given.paths or ())) if given else set()
        if given and given.paths and given.times and given.boxes:
            for path, time, box, vector in zip(
                given.paths, given.times, given.boxes, given.vectors, strict=True
            ):
                if time is not None:
                    self._frames[time, box][os.path.realpath(path)] = vector

    def __len__(self) -> int:
        return len(self._has_label)

    def may_be(self, path: str) -> bool:
        """Whether this file may be a copy of an example. Baked ones have left nothing to tell by."""
        return self._has_baked or bool(self._file_sizes and _file_size(path) in self._file_sizes)

    def may_include(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Only its exact vector tells whether such a picture is an example."""
        is_near: NDArray[np.bool_] = self._index.products(stacked(drafts)[0]).max(axis=1) >= _MAY_BE_A_DRAFT
        return is_near

    def applied(self, scores: Scores, images: Sequence[Part]) -> Scores:
        vectors = np.array(list(map(self._own_vector, images)))
        return self.applied_to_vectors(scores, vectors, np.array([[self.is_empty(one)] for one in images]))

    def applied_to_vectors(
        self, scores: Scores, vectors: Floats, is_empty: NDArray[np.bool_] | None = None
    ) -> Scores:
        """An example's own labels pass every test, and the others fail. They keep their order."""
        cosines = self._index.products(vectors)
        is_example = cosines.max(axis=1, keepdims=True) >= _SAME
        is_known = is_example if is_empty is None else is_example | is_empty
        if not (is_traced(vectors) or is_known.any()):
            return scores
        is_own = np.asarray(self._has_label, like=vectors)[cosines.argmax(axis=1)] & is_example
        verdicts = np.where(is_own, np.float32(DECISIVE), np.float32(-DECISIVE))
        margins = {}
        for margin, log_odds in scores.margins.items():
            # Failing this one would call every (none) example blank.
            is_overruled = is_own if margin is Margin.CONTENT else is_known
            margins[margin] = np.where(
                is_overruled, verdicts + log_odds.clip(-DECISIVE / 2, DECISIVE / 2), log_odds
            )
        logits = np.where(is_own, scores.logits.max(axis=1, keepdims=True) + DECISIVE, scores.logits)
        return scores._replace(logits=logits, margins=margins)

    def is_empty(self, image: Part) -> bool:
        origin = image.origin
        return (
            bool(self._empty)
            and (os.path.realpath(str(origin.source)), origin.time, origin.box) in self._empty
        )

    def _own_vector(self, image: Part) -> Floats:
        """A video's frame may have been given the vector of an earlier one, which looked the same."""
        origin = image.origin
        videos = self._frames.get((origin.time, origin.box))
        return videos.get(os.path.realpath(str(origin.source)), image.vector) if videos else image.vector


def _file_size(path: str) -> int | None:
    with suppress(OSError):
        return os.path.getsize(path)
    return None
