"""What the examples show about the labels' names.

A name's margin is the log-odds that it fits an image, or -inf for a label that has no usable name. The labels
that have examples come first.
"""

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals

_POOR_AND_GOOD_LEAD = (2.3, 4.3)  # of an example's name over the mean of the others


class NameMargins:
    is_described: NDArray[np.bool_]  # for each class, whether its name fits half of its examples
    quality: float  # from 0 for names that do not tell the classes apart, to 1

    def __init__(self, margins: Reals, targets: NDArray[np.int64]) -> None:
        """`margins` are those of the examples."""
        counts, is_named = np.bincount(targets), np.isfinite(margins[0])
        is_member = targets[:, None] == np.arange(len(is_named))
        self.is_described = np.bincount(targets, margins[is_member] > 0) >= counts / 2
        self.quality, self._bias = float(self.is_described.all()), np.zeros(len(is_named))
        if (names := is_named.sum()) > 1:
            leads = margins - margins[:, is_named].mean(axis=1, keepdims=True)
            lead = np.maximum(leads[is_member], 0).mean() * names / (names - 1)
            self.quality = float(np.interp(lead, _POOR_AND_GOOD_LEAD, (0, 1)))
            # A name that matches the examples of other classes says less by matching an image. One class
            # cannot show that of its own name, and few are drawn towards no bias, as if by one more.
            shares = (~is_member & is_named & (len(counts) > 1)) / counts[targets, None]
            bias = np.sum(np.where(is_named, leads, 0) * shares, axis=0) / (shares.sum(axis=0) + 1)
            self._bias = (1 - self.quality) * bias
        usual = np.stack([margins[targets == target].mean(axis=0) for target in range(len(counts))])
        self._ceilings = np.maximum(usual - self._bias, 0).T

    def corrected(self, margins: Reals) -> Reals:
        """Every label's margins without their bias.

        A name that does not describe its examples counts as an image's best name, so that the examples
        decide; but for no more than that name fitted them.
        """
        margins, classes = margins - self._bias, len(self.is_described)
        ceilings = np.asarray(self._ceilings, like=margins)[margins.argmax(axis=1)]
        best, own = np.minimum(margins.max(axis=1, keepdims=True, initial=0), ceilings), margins[:, :classes]
        np.copyto(own, np.maximum(own, best), where=~self.is_described)
        return margins
