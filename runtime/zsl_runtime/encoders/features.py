"""Labelled images as feature vectors: training data, test data, or a run's examples."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.labels.label import Label


@dataclass(frozen=True)
class Features:
    classes: list[Label]
    vectors: Floats  # unit length
    targets: NDArray[np.int64]  # indices into `classes`
    paths: list[str] | None = None
    unreadable: int = 0
    is_blank: NDArray[np.bool_] | None = None  # of each picture, where that is known
    times: list[float | None] | None = None  # of each frame: seconds into the video at its path
    boxes: list[UnitBox | None] | None = None  # of each crop
    windows: list[Windows | None] | None = None  # of each picture, in a run that has them

    def subset(self, kept: NDArray[np.bool_]) -> "Features":
        """Keeps only some of the images. The list of classes stays whole."""
        return replace(
            self,
            vectors=self.vectors[kept],
            targets=self.targets[kept],
            paths=self.paths and list(compress(self.paths, kept)),
            is_blank=None if self.is_blank is None else self.is_blank[kept],
            times=self.times and list(compress(self.times, kept)),
            boxes=self.boxes and list(compress(self.boxes, kept)),
            windows=self.windows and list(compress(self.windows, kept)),
        )

    def with_content(self) -> Floats:
        return self.vectors if self.is_blank is None else self.vectors[~self.is_blank]
