"""Finds things by name in the windows of a picture."""

from collections.abc import Sequence

import numpy as np

from zsl_runtime.backends.flat_index import FlatIndex
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS
from zsl_runtime.core.arrays import Floats, Reals, soft_maximum
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.windows import ACROSS, Windows
from zsl_runtime.heads.background import TEMPERATURE
from zsl_runtime.heads.names import NameScorer
from zsl_runtime.labels.label import Label

_SLACK = 5.5  # how far a name may be behind the soft maximum of a window's nouns
_BOX_DEPTH = 2.0  # a box takes in the adjoining windows whose log-odds are this close to the best
_BOX_DECIMALS = 4


class WindowScorer(NameScorer):
    """A name competes only with the everyday nouns, so that no label's value depends on another's."""

    def __init__(self, bundle: Bundle, labels: Sequence[Label], vectors: Floats) -> None:
        super().__init__(bundle, labels, vectors)
        assert bundle.manifest.names
        self._scale, self._bias = bundle.manifest.names.logit_scale, bundle.manifest.names.logit_bias
        self._nouns = FlatIndex(bundle.array(NOUN_VECTORS), by_inner_product=True, gpu=None)

    def log_odds(self, windows: Windows) -> Reals:
        """(windows, labels)."""
        vectors = windows.vectors
        nouns = self._scale * self._nouns.products_together(vectors) + self._bias
        logits = self._with_kinds(self._labels.scores(vectors), nouns)
        return logits - soft_maximum(nouns, TEMPERATURE) + _SLACK


def box_around_best(log_odds: Reals, part: UnitBox | None) -> UnitBox | None:
    """In fractions of the picture, from one label's value in each window of the `part` that was encoded."""
    if np.isinf(log_odds[0]):
        return None
    close = {
        divmod(window, ACROSS) for window in np.flatnonzero(log_odds >= log_odds.max() - _BOX_DEPTH).tolist()
    }
    joined = [divmod(int(log_odds.argmax()), ACROSS)]
    for row, column in joined:  # which grows meanwhile
        beside = close & {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
        joined += beside
        close -= beside
    rows, columns = zip(*joined, strict=True)
    x, y, width, height = part or (0, 0, 1, 1)
    # Its edges are rounded, and not its size, so that rounding cannot push it out of the picture.
    left, right = (
        round(x + edge / ACROSS * width, _BOX_DECIMALS) for edge in (min(columns), max(columns) + 1)
    )
    top, bottom = (round(y + edge / ACROSS * height, _BOX_DECIMALS) for edge in (min(rows), max(rows) + 1))
    return left, top, round(right - left, _BOX_DECIMALS), round(bottom - top, _BOX_DECIMALS)
