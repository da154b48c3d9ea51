"""Joins a close look at what moved with the look at the whole picture. docs/design/unknown.md explains it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Reals, sigmoid
from zsl_runtime.encoders.part import Part, stacked
from zsl_runtime.heads.background import Background
from zsl_runtime.heads.head import SHARPNESS, Head, Margin, Margins, Pictures, Scores
from zsl_runtime.labels.opposites import find_opposites

# A patch of leaves matches some animal. But a thing that moved fills its crop, so it must stand out more.
_PRESENCE_HANDICAP = 6.0
_TAG_HANDICAP = 2.0  # a blurred cat matches "dog" too, and tags do not compete
_SURE = 10  # log-odds


def presence_handicap(looks: Sequence[Part]) -> Reals:
    """For each close look. The plainer a movement is known to be, the less likely it is to be leaves."""
    handicaps: Reals = _PRESENCE_HANDICAP / np.sqrt([[look.change or 1] for look in looks])
    return handicaps


def with_close_looks(bundle: Bundle, head: Head) -> Head:
    """A label fits if it passes every test in either look. The close look ranks the labels if one fits it."""
    background = cache(lambda: Background(bundle))

    def score(pictures: Pictures) -> Scores:
        whole = head.scorer(pictures if head.ranks_close_looks else pictures._replace(closer=()))
        if not (looks := list(filter(None, pictures.closer))):
            return whole
        close = head.score(*stacked(looks), [look.windows for look in looks])
        tests = {margin: values - _TAG_HANDICAP * head.gives_tags for margin, values in close.margins.items()}
        own = tests.get(Margin.PRESENCE, np.full(close.logits.shape, np.inf))
        if bundle.manifest.names and np.isposinf(own).any():  # not every learnt class takes this test itself
            _, things, bar = background().of(stacked(looks)[0])
            tests[Margin.PRESENCE] = np.where(np.isposinf(own), SHARPNESS * (things - bar), own)
        rows = np.flatnonzero([look is not None for look in pictures.closer])
        # "Day" and "night" are about the whole picture.
        columns = np.setdiff1d(range(len(head.labels)), list(find_opposites(head.labels)))
        both = np.ix_(rows, columns)
        far, far_fits = _in_turn({margin: values[both] for margin, values in whole.margins.items()}, 0)
        near, near_fits = _in_turn(
            {margin: values[:, columns] for margin, values in tests.items()}, presence_handicap(looks)
        )
        logits, margins = whole.logits.copy(), {key: values.copy() for key, values in whole.margins.items()}
        for margin, values in margins.items():
            values[both] = np.maximum(far[margin], near[margin])
        if not head.ranks_close_looks:
            share = sigmoid(_best(near_fits) - np.minimum(_best(far_fits), 0))
            logits[both] = share * close.logits[:, columns] + (1 - share) * logits[both]
        if whole.by_window is not None:
            row, column = np.nonzero(near_fits > far_fits)
            whole.by_window[rows[row], :, columns[column]] = np.inf
        return whole._replace(logits=logits, margins=margins)

    return replace(head, scorer=score)


def _in_turn(margins: Margins, handicap: Reals | float) -> tuple[Margins, Reals]:
    """Margins in which a label that has failed one test fails the later ones too, and each label's fit."""
    taken, fits = {}, np.full_like(margins[Margin.MATCH], np.inf)
    for margin in filter(margins.__contains__, Margin):
        own = margins[margin] - handicap * (margin is Margin.PRESENCE)
        fits = np.minimum(fits, own)
        taken[margin] = np.where(fits < 0, fits, own)
    return taken, fits


def _best(fits: Reals) -> Reals:
    best: Reals = fits.clip(max=_SURE).max(axis=1, keepdims=True, initial=-_SURE)
    return best
