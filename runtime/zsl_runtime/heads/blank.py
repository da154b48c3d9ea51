"""The content margin: whether a picture shows enough to judge by, or is what a label describes."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, is_traced
from zsl_runtime.heads.background import WRITING
from zsl_runtime.heads.head import SHARPNESS, Pictures
from zsl_runtime.heads.nouns import everyday_nouns
from zsl_runtime.labels.label import Label

_FEATURELESS = "blank screen, blurry background, sky, night sky, cloud, fog, snow, sea, lake"
# The encoder does not know what these look like, but they are what a blank frame is called.
_CALLED_BLANK = re.compile(
    r"(an? )?((camera|lens|video) )?"
    r"(black|white|gr[ae]y|dark|darkness|blank|nothing|covered|blocked|no signal|loss)"
    r"( (screen|frame|image|picture|page|camera|lens))?"
)
_SLACK = 4.0  # calm sea is a blank picture too, so a label for something featureless need only come near
# Two blank frames of one kind are this alike, and a blank frame and a photo are not.
_ALIKE = 0.9
LOGITS_A_COSINE = 40


class ContentByName:
    """In a blank picture, a label must describe it better than the nouns do, as "red" or "static" may."""

    def __init__(self, labels: Sequence[Label], nearest_nouns: NDArray[np.intp]) -> None:
        nouns = everyday_nouns()
        self._blank, self._writing = nouns.names.index("blank screen"), nouns.rows(WRITING)
        self.is_called_blank = np.array([bool(_CALLED_BLANK.fullmatch(label.words)) for label in labels])
        is_featureless = np.isin(nearest_nouns, nouns.rows(_FEATURELESS))
        self._slacks = np.where(self.is_called_blank, np.inf, _SLACK * is_featureless).astype(np.float32)
        # No noise looks like a subject. Where one leads, the encoder has found something in a very dim photo.
        self._left_out = np.zeros((2, 1, len(nouns.names)), np.float32)
        self._left_out[0, 0, self._blank] = self._left_out[
            1, 0, nouns.rows("animal, person, vehicle")
        ] = -np.inf

    def margins(self, logits: Reals, nouns: Reals, is_blank: NDArray[np.bool_]) -> Reals:
        """The encoder sees a blank screen also where the pixels show bars, or the words NO SIGNAL."""
        best_other, rival = (nouns + self._left_out).max(axis=2)
        # To the pixels' test, a page of small print is as even as noise.
        is_blank = is_blank & (nouns[:, self._writing].max(axis=1) < nouns.max(axis=1))
        lead = np.where(is_blank, -np.inf, best_other - nouns[:, self._blank])
        margins: Reals = logits - rival[:, None]
        margins += self._slacks  # in place, since there may be very many labels
        np.maximum(margins, lead[:, None], out=margins)
        margins *= SHARPNESS
        return margins


def content_by_likeness(pictures: Pictures, references: Floats, targets: NDArray[np.int64]) -> Reals:
    """In a blank picture, a class must have an example, or a mean, that is much the same picture.

    `targets` count the classes from 0, in order.
    """
    vectors, is_blank, classes = pictures.vectors, pictures.is_blank, targets.max(initial=-1) + 1
    if not (classes and (is_traced(is_blank) or is_blank.any())):
        return np.full((len(vectors), classes), np.inf)
    cosines = (vectors[:, None] @ references.T)[:, 0].astype(np.float64)
    nearest = np.maximum.reduceat(cosines, np.searchsorted(targets, range(classes)), axis=1).clip(min=0)
    return np.where(is_blank[:, None], LOGITS_A_COSINE * (nearest - _ALIKE), np.inf)
