"""A label that has several descriptions is won by whichever of them suits the picture best."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.labels.label import Label, with_wordings


def wordings_head(labels: Sequence[Label], load: Callable[[Sequence[Label]], Head]) -> Head:
    """`load` gives a head with a column for each wording."""
    inner = load(wordings := with_wordings(labels))
    if len(wordings) == len(labels):
        return inner
    owners = np.repeat(np.arange(len(labels)), [len(label.other_descriptions) for label in labels])
    owners = np.r_[: len(labels), owners]
    order = np.argsort(owners, kind="stable")
    starts = np.searchsorted(owners[order], np.arange(len(labels)))

    def score(pictures: Pictures) -> Scores:
        scores = inner.scorer(pictures)
        fits, logits = scores.fit_log_odds[:, order], scores.logits[:, order]
        is_best = fits >= np.maximum.reduceat(fits, starts, axis=1)[:, owners[order]]
        best = np.maximum.reduceat(np.where(is_best, order, 0), starts, axis=1)
        return scores.of_columns(best)._replace(logits=np.maximum.reduceat(logits, starts, axis=1))

    return replace(inner, labels=labels, is_seen=inner.is_seen[: len(labels)], scorer=score)
