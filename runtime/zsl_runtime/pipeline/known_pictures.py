"""What the user said about a picture stands, when that very picture is classified."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Scores

# Cosines. A copy differs by a GPU's rounding at most, where a camera trap's next frame reaches 0.999.
_SAME = 0.9999
_MAY_BE_A_DRAFT = 0.9  # of the same picture
_IMAGES_AT_ONCE = 256


class KnownPictures:
    """The examples, given or baked, which are recognised by their vectors and so under any name."""

    def __init__(self, bundle: Bundle, given: Features | None, head: Head) -> None:
        labelled, none = gather_examples(bundle, given, head.labels, head.gives_tags)
        columns: dict[bytes, list[int]] = {bytes(vector): [] for vector in (() if none is None else none)}
        if labelled:
            column_of = {label.key: column for column, label in enumerate(head.labels)}
            for vector, target in zip(labelled.vectors, labelled.targets, strict=True):
                columns.setdefault(bytes(vector), []).append(column_of[labelled.classes[target].key])
        self._vectors = np.array([np.frombuffer(vector, np.float32) for vector in columns])
        self._columns = list(columns.values())
        self._frames: dict[tuple[object, ...], dict[str, Floats]] = defaultdict(dict)  # by time and box
        if given and given.paths and given.times and given.boxes:
            for path, time, box, vector in zip(
                given.paths, given.times, given.boxes, given.vectors, strict=True
            ):
                if time is not None:
                    self._frames[time, box][os.path.realpath(path)] = vector

    def __len__(self) -> int:
        return len(self._columns)

    def may_include(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Only its exact vector tells whether such a picture is an example."""
        return self._nearest(stacked(drafts)[0], _MAY_BE_A_DRAFT) >= 0

    def applied(self, scores: Scores, images: Sequence[Part]) -> Scores:
        """An example's own labels pass every test, and the others fail. They keep their order."""
        nearest = self._nearest(np.array(list(map(self._own_vector, images))), _SAME)
        if not len(rows := np.flatnonzero(nearest >= 0)):
            return scores
        verdicts = np.zeros(scores.logits.shape, np.float32)
        verdicts[rows] = -DECISIVE
        for row in rows:
            verdicts[row, self._columns[nearest[row]]] = DECISIVE
        margins = {}
        for margin, log_odds in scores.margins.items():
            # Failing this one would call every (none) example blank.
            is_overruled = verdicts > 0 if margin is Margin.CONTENT else verdicts != 0
            margins[margin] = np.where(
                is_overruled, verdicts + log_odds.clip(-DECISIVE / 2, DECISIVE / 2), log_odds
            )
        logits = np.where(verdicts > 0, scores.logits.max(axis=1, keepdims=True) + DECISIVE, scores.logits)
        return scores._replace(logits=logits, margins=margins)

    def _own_vector(self, image: Part) -> Floats:
        """A video's frame may have been given the vector of an earlier one, which looked the same."""
        origin = image.origin
        videos = self._frames.get((origin.time, origin.box))
        return videos.get(os.path.realpath(str(origin.source)), image.vector) if videos else image.vector

    def _nearest(self, vectors: Floats, least_cosine: float) -> NDArray[np.intp]:
        """The index of an example for each, or -1 if none is as near as that."""
        nearest = []
        for start in range(0, len(vectors), _IMAGES_AT_ONCE):
            cosines = vectors[start : start + _IMAGES_AT_ONCE] @ self._vectors.T
            nearest.append(np.where(cosines.max(axis=1) >= least_cosine, cosines.argmax(axis=1), -1))
        return np.concatenate(nearest)
