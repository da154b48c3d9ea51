"""`fast`: a quick draft of a vector stands only where the exact one would get the same answer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.encoders.part import Part

# As shares of an exact run: what a draft costs, and how much of that a second run can take over on a CPU.
_DRAFT_COST, _STEM_COST = 0.62, 0.28
_ALLOWED_LOSS = 0.01
_FIRST_CREDIT, _MOST_CREDIT = 2.0, 10.0


class DraftCheck(Protocol):
    def for_image(self, image: Part) -> "DraftCheck":
        """It does not read the vector. It may have to embed examples, so the encoder's threads never ask."""

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        """Whether each one's answer is far from any other."""


def is_sure(check: DraftCheck, draft: Part) -> bool:
    return bool(check.for_image(draft).are_sure([draft])[0])


def are_sure(drafts: Sequence[Part], checks: Sequence[DraftCheck]) -> NDArray[np.bool_]:
    """Each check is asked once, for all of its drafts. A draft that has no vector is not sure."""
    places, sure = defaultdict[int, list[int]](list), np.zeros(len(drafts), bool)
    for place, (draft, check) in enumerate(zip(drafts, checks, strict=True)):
        if draft.vector.size:
            places[id(check)].append(place)
    for own in places.values():
        sure[own] = checks[own[0]].are_sure([drafts[place] for place in own])
    return sure


class DraftBudget:
    """Drafts are made only while they save time, which they do not where many answers are close calls.

    The credit is the time saved lately, in exact runs. Without any, each image earns a little towards another
    try, so drafts can never cost more than that little.
    """

    def __init__(self) -> None:
        self._credit = _FIRST_CREDIT

    def allows(self, images: int) -> bool:
        if self._credit <= 0:
            self._credit += _ALLOWED_LOSS * images
        return self._credit > 0

    def record(self, sure: NDArray[np.bool_], shares_a_stem: bool) -> None:
        cost = _DRAFT_COST * len(sure) + (1 - _STEM_COST * shares_a_stem) * int(np.sum(~sure))
        self._credit = min(_MOST_CREDIT, self._credit + len(sure) - cost)
