"""What every kind of head is, once its labels are loaded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, sigmoid
from zsl_runtime.encoders.windows import COUNT, Windows
from zsl_runtime.labels.label import Label

_MOST_IMAGES_AT_ONCE, _MOST_LOGITS_AT_ONCE = 256, 1 << 22


class Pictures(NamedTuple):
    """A batch, as a head sees it."""

    vectors: Floats
    is_blank: NDArray[np.bool_]  # whether each one's pixels have no content
    windows: Sequence[Windows | None] = ()


class Scores(NamedTuple):
    """A row for each image, and a column for each label."""

    logits: Reals  # which label is best
    fit_log_odds: Reals  # whether each label fits at all
    novelty_log_odds: Reals | None = None  # from a gate: that each image is of no seen class
    most_fit_log_odds: Reals | float = np.inf  # what `(none)` examples allow, whatever else raises a fit
    by_window: Reals | None = None  # of tags: (images, windows, labels), and -inf where none was looked for

    @property
    def fit(self) -> Reals:
        """Of each image's best-fitting label, from 0 to 1."""
        return sigmoid(self.fit_log_odds.max(axis=1))

    def limited(self, limits: Reals) -> "Scores":
        """With no fit above its limit. A label that a limit rules out falls behind those that still fit."""
        fits = np.minimum(self.fit_log_odds, limits)
        fitting = fits >= 0
        leader_fits = fitting[np.arange(len(fits)), self.logits.argmax(axis=1)]
        if not (rows := ~leader_fits & fitting.any(axis=1)).any():  # the usual case: no order changes
            return self._replace(fit_log_odds=fits)
        logits, before, caps = (
            self.logits.copy(),
            self.logits[rows],
            np.broadcast_to(limits, fits.shape)[rows],
        )
        best = np.where(fitting[rows], before, -np.inf).max(axis=1, keepdims=True)
        logits[rows] = np.where((caps < 0) & (before > best) & np.isfinite(best), best + caps, before)
        return self._replace(logits=logits, fit_log_odds=fits)


@dataclass(frozen=True)
class Head:
    labels: Sequence[Label]
    is_seen: NDArray[np.bool_]
    scorer: Callable[[Pictures], Scores]  # no image's row depends on another's
    # The most fit log-odds that each label may have, for pictures with no content.
    blank_limits: Callable[[Floats], Reals] | None = None
    ignores_banners: bool = (
        False  # whether text that is stamped on a picture is to be hidden from the encoder
    )
    gives_tags: bool = False  # whether each label that fits is given, and not only the best

    def score(
        self,
        vectors: Floats,
        is_blank: NDArray[np.bool_] | None = None,
        windows: Sequence[Windows | None] = (),
    ) -> Scores:
        blank = np.zeros(len(vectors), bool) if is_blank is None else is_blank
        scores = self.scorer(Pictures(vectors, blank, windows))
        if self.blank_limits and blank.any():
            limits = np.full_like(scores.fit_log_odds, np.inf)
            limits[blank] = self.blank_limits(vectors[blank])
            scores = scores.limited(limits.astype(scores.logits.dtype))
        return scores

    def in_batches(
        self,
        vectors: Floats,
        is_blank: NDArray[np.bool_] | None = None,
        windows: Sequence[Windows | None] = (),
    ) -> Iterator[Scores]:
        """For any number of images, in bounded memory."""
        logits_each = len(self.labels) * (COUNT if self.gives_tags else 1)
        size = min(_MOST_IMAGES_AT_ONCE, 1 + _MOST_LOGITS_AT_ONCE // logits_each)
        for part in (np.s_[start : start + size] for start in range(0, len(vectors), size)):
            yield self.score(vectors[part], None if is_blank is None else is_blank[part], windows[part])
