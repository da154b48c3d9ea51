"""Joins what a close look at the thing that moved says with what the whole picture says."""

from dataclasses import replace

import numpy as np

from zsl_runtime.encoders.part import stacked
from zsl_runtime.heads.head import Head, Margin, Pictures, Scores
from zsl_runtime.labels.opposites import find_opposites

# A patch of leaves fits some animal, so a close look passes a test only with this much to spare.
_HANDICAPS = {Margin.CONTENT: 0.0, Margin.PRESENCE: 12.0, Margin.MATCH: 2.0}


def with_close_looks(head: Head) -> Head:
    """The two looks' logits are averaged, and a label passes each test that it passes in either."""

    def score(pictures: Pictures) -> Scores:
        whole = head.scorer(pictures._replace(closer=()))
        if not (looks := list(filter(None, pictures.closer))):
            return whole
        close = head.score(*stacked(looks), [look.windows for look in looks])
        # "Day" and "night" are about the whole picture.
        columns = np.setdiff1d(range(len(head.labels)), list(find_opposites(head.labels)))
        rows = np.flatnonzero([look is not None for look in pictures.closer])
        both, logits, margins = np.ix_(rows, columns), whole.logits.copy(), {}
        logits[both] = (logits[both] + close.logits[:, columns]) / 2
        for margin, log_odds in whole.margins.items():
            margins[margin] = joined = log_odds.copy()
            joined[both] = np.maximum(joined[both], close.margins[margin][:, columns] - _HANDICAPS[margin])
        if whole.by_window is not None:
            row, column = np.nonzero(margins[Margin.MATCH] > whole.margins[Margin.MATCH])
            whole.by_window[row, :, column] = np.inf
        return whole._replace(logits=logits, margins=margins)

    return replace(head, scorer=score)
