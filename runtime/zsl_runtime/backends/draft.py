"""An exact image encoder together with its quicker draft."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.cpu import Backend, Batch
from zsl_runtime.core.arrays import Floats


@dataclass
class WithDraft:
    """As a `Backend` it is exact. If there is a `stem`, the other two read its output, of one image."""

    exact: Backend
    merged: Backend
    stem: Backend | None = None

    def __post_init__(self) -> None:
        self.batch_size = min(self.exact.batch_size, self.merged.batch_size)

    @property
    def trial_sizes(self) -> Sequence[int]:
        return sorted({min(size, self.batch_size) for size in self.exact.trial_sizes})

    def run(self, batch: Batch) -> Floats:
        return self.exact.run(self.stem.run(batch) if self.stem else batch)

    def draft(self, batch: NDArray[Any]) -> tuple[Floats, Callable[[NDArray[np.bool_]], Floats]]:
        """The drafts, and a function that gives the exact outputs of some of the images."""
        shared = self.stem.run(batch) if self.stem else batch
        return self.merged.run(shared), lambda wanted: self.exact.run(shared if self.stem else shared[wanted])
