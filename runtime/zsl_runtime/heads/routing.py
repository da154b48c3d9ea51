"""Weighs the seen labels against the unseen ones. Validation calls this too, on whole batches."""

from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals, soft_maximum
from zsl_runtime.heads.head import DECISIVE


class Routing(str, Enum):
    JOINT = "joint"  # the gate's evidence adds to the method's own
    WEIGHTED = "weighted"  # each side's softmax, times the gate's probability of that side
    HARD = "hard"  # the gate's side alone


def route(
    routing: Routing, seen: Reals, unseen: Reals, log_odds: Any, listed: NDArray[np.intp] | slice = np.s_[:]
) -> tuple[Reals, Reals]:
    """The logits of the `listed` seen classes, and of the unseen labels, which `log_odds` favours.

    `seen` covers every trained class. The gate vouches for those as a whole, so an image of an unlisted
    class must not pass its share on to the listed ones.
    """
    if routing is Routing.JOINT:
        return seen[..., listed], unseen + log_odds
    seen = (seen - soft_maximum(seen))[..., listed]
    if routing is Routing.WEIGHTED:
        return seen, unseen - soft_maximum(unseen) + log_odds
    lead = log_odds - soft_maximum(seen)
    seen, unseen = (side - side.max(axis=-1, keepdims=True) for side in (seen, unseen))
    return seen, unseen + lead + np.where(lead > 0, DECISIVE, -DECISIVE)
