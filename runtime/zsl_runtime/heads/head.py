"""What every kind of head is, once its labels are loaded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, sigmoid
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.windows import COUNT, Windows
from zsl_runtime.labels.label import Label

_MOST_IMAGES_AT_ONCE, _MOST_LOGITS_AT_ONCE = 256, 1 << 22
# A lead in logits that leaves the loser a score of zero, and keeps the order on each side.
DECISIVE = 50
# The log-odds that a logit is worth in the content and presence margins, which vary little in one scene.
SHARPNESS = 3


class Margin(str, Enum):
    """The tests that a label must pass, in the order in which they are taken."""

    CONTENT = "the picture shows enough to judge by"
    PRESENCE = "something stands out from the background"
    UNLIKE_NONE = "the label fits the picture better than it fits the (none) examples"
    MATCH = "the picture shows this label, and not something else"


Margins = dict[Margin, Reals]  # the log-odds that each label passes each test that a head makes


class Pictures(NamedTuple):
    """A batch, as a head sees it."""

    vectors: Floats
    is_blank: NDArray[np.bool_]  # whether each one's pixels have no content
    windows: Sequence[Windows | None] = ()
    closer: Sequence[Part | None] = ()  # a close look at what moved in each


class Scores(NamedTuple):
    """A row for each image, and a column for each label."""

    logits: Reals  # which label is best
    margins: Margins
    novelty_log_odds: Reals | None = None  # from a gate: that each image is of no seen class
    # Of tags: (images, windows, labels), -inf where none was looked for, and inf if a close look found it.
    by_window: Reals | None = None

    @property
    def fit_log_odds(self) -> Reals:
        """Each label's smallest margin."""
        return reduce(np.minimum, self.margins.values())

    @property
    def fit(self) -> Reals:
        """Of each image's best-fitting label, from 0 to 1."""
        return sigmoid(self.fit_log_odds.max(axis=1))

    def of_columns(self, columns: NDArray[np.intp]) -> "Scores":
        """`columns` is (1, new labels), or has a row for each image."""
        pick = partial(np.take_along_axis, indices=columns, axis=1)
        margins = {margin: pick(log_odds) for margin, log_odds in self.margins.items()}
        windows = None if self.by_window is None else np.take_along_axis(self.by_window, columns[:, None], 2)
        return Scores(pick(self.logits), margins, self.novelty_log_odds, windows)


def joined_margins(logits: Reals, sides: Iterable[tuple[NDArray[Any], Margins]]) -> Margins:
    """From the margins of some of the columns each. A label passes a test that its side does not make."""
    joined: Margins = {}
    for columns, margins in sides:
        for margin, log_odds in margins.items():
            joined.setdefault(margin, np.full_like(logits, np.inf, np.float64, "C"))[:, columns] = log_odds
    return joined


@dataclass(frozen=True)
class Head:
    labels: Sequence[Label]
    is_seen: NDArray[np.bool_]
    # No image's row depends on another's, and no branch on a value, so that export can trace it.
    scorer: Callable[[Pictures], Scores]
    ignores_banners: bool = False  # whether the text that a camera prints is to be hidden from the encoder
    gives_tags: bool = False  # whether each label that fits is given, and not only the best
    ranks_close_looks: bool = False  # whether its own logits take account of `Pictures.closer`

    def score(
        self,
        vectors: Floats,
        is_blank: NDArray[np.bool_] | None = None,
        windows: Sequence[Windows | None] = (),
    ) -> Scores:
        blank = np.zeros(len(vectors), bool) if is_blank is None else is_blank
        return self.scorer(Pictures(vectors, blank, windows))

    def in_batches(
        self,
        vectors: Floats,
        is_blank: NDArray[np.bool_] | None = None,
        windows: Sequence[Windows | None] = (),
        closer: Sequence[Part | None] = (),
    ) -> Iterator[Scores]:
        """For any number of images, in bounded memory."""
        blank = np.zeros(len(vectors), bool) if is_blank is None else is_blank
        logits_each = len(self.labels) * (COUNT if self.gives_tags else 1)
        size = min(_MOST_IMAGES_AT_ONCE, 1 + _MOST_LOGITS_AT_ONCE // logits_each)
        for part in (np.s_[start : start + size] for start in range(0, len(vectors), size)):
            yield self.scorer(Pictures(vectors[part], blank[part], windows[part], closer[part]))
