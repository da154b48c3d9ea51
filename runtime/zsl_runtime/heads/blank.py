"""Which labels may fit a picture that has no content, as the most fit log-odds that each may have."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.heads.head import Scores
from zsl_runtime.heads.nouns import everyday_nouns
from zsl_runtime.labels.label import Label

_FEATURELESS = "blank screen, blurry background, sky, night sky, cloud, fog, snow, sea, lake"
# The encoder does not know what these look like, but they are what a blank frame is called.
_CALLED_BLANK = re.compile(
    r"(an? )?((camera|lens|video) )?"
    r"(black|white|gr[ae]y|dark|darkness|blank|nothing|covered|blocked|no signal|loss)"
    r"( (screen|frame|image|picture|page|camera|lens))?"
)
_LEAD, _SLACK = 0.5, 3.5
_DOUBT = 2.0  # without the pixels' word, it may be a photo of a monitor that is off
# Two blank frames of one kind are this alike, and a blank frame and a photo are not.
_ALIKE, _LOGITS_A_COSINE = 0.9, 40


class BlankByName:
    """A label must describe the picture better than any noun does, as "red" or "static noise" may.

    Calm sea is a blank picture too, so a label for something featureless need only come near "blank screen".
    """

    def __init__(self, labels: Sequence[Label], nearest_nouns: NDArray[np.intp]) -> None:
        nouns = everyday_nouns()
        self._blank = nouns.names.index("blank screen")
        self.is_called_blank = np.array([bool(_CALLED_BLANK.fullmatch(label.words)) for label in labels])
        self._featureless = np.flatnonzero(np.isin(nearest_nouns, nouns.rows(_FEATURELESS)))
        # No noise looks like these. Where they lead, the encoder has found something in a very dim photo.
        self._rivals = np.delete(np.arange(len(nouns.names)), nouns.rows("animal, person, vehicle"))

    def limit_if_blank(self, scores: Scores, logits: Reals, nouns: Reals) -> None:
        """In place, where the encoder sees a blank screen though the pixels show bars or NO SIGNAL."""
        looks_blank = nouns[:, self._blank] > nouns.max(axis=1) - _LEAD
        if looks_blank.any():
            limits = self.limits(logits[looks_blank], nouns[looks_blank]) + _DOUBT
            part = Scores(scores.logits[looks_blank], scores.fit_log_odds[looks_blank]).limited(limits)
            scores.logits[looks_blank], scores.fit_log_odds[looks_blank] = part.logits, part.fit_log_odds

    def limits(self, logits: Reals, nouns: Reals) -> Reals:
        limits: Reals = logits - (nouns[:, self._rivals].max(axis=1, keepdims=True) + _LEAD)
        limits[:, self._featureless] = logits[:, self._featureless] - nouns[:, [self._blank]] + _SLACK
        limits[:, np.flatnonzero(self.is_called_blank)] = np.inf
        return limits


def limits_by_likeness(vectors: Floats, references: Floats, targets: NDArray[np.int64], labels: int) -> Reals:
    """A label must have an example, or a class mean, that is much the same picture.

    A few images set a wide bar, which a blank picture would often clear.
    """
    nearest = np.zeros((labels, len(vectors)))
    np.maximum.at(nearest, targets, (vectors[:, None] @ references.T)[:, 0].T)
    return _LOGITS_A_COSINE * (nearest.T - _ALIKE)
