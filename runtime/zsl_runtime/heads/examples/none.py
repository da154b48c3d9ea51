"""The margin against the `(none)` examples, which show none of the labels.

A label must match an image better than it matches the nearest such examples. That takes out what an empty
scene or a look-alike adds to the match, and costs nothing where the examples are unrelated to the labels.
"""

from dataclasses import replace

import numpy as np

from zsl_runtime.core.arrays import Floats, Reals, softmax
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.blank import LOGITS_A_COSINE
from zsl_runtime.heads.examples.fit import NEAR_COPIES
from zsl_runtime.heads.examples.head import MAX_EXAMPLES_TIMES_LABELS
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Pictures, Scores

MOST_NONE_EXAMPLES = 2_500  # each image is compared with each
_LEAD = 1.5  # in log-odds
_SAME_PICTURE = 1e-3
_NEAR = LOGITS_A_COSINE * (1 - NEAR_COPIES)


def with_none_examples(
    head: Head, examples: Floats, labelled: Floats | None = None, given: Features | None = None
) -> Head:
    """`given` are the run's own examples, which have their windows if it gives tags."""
    most = min(MOST_NONE_EXAMPLES, MAX_EXAMPLES_TIMES_LABELS // len(head.labels))
    examples = np.ascontiguousarray(examples[:: 1 + (len(examples) - 1) // most])
    windows_of = dict(zip(map(bytes, given.vectors), given.windows or (), strict=False)) if given else {}
    scored = head.in_batches(examples, None, [windows_of.get(bytes(vector)) for vector in examples])
    matches = np.concatenate([scores.margins[Margin.MATCH] for scores in scored]).clip(min=-DECISIVE)
    # An example reaches as far as the next one. Beyond that, it counts for less and less.
    reaches = np.sort(_distances(examples, examples))[:, :2][:, -1].clip(min=_NEAR)

    def score(pictures: Pictures) -> Scores:
        scores, distances = head.scorer(pictures), _distances(pictures.vectors, examples)
        nearest, match = distances.min(axis=1, keepdims=True), scores.margins[Margin.MATCH]
        weights = softmax(-distances / np.minimum(nearest, 1))  # so that an example is measured by itself
        lead = match - (weights[:, None] @ matches)[:, 0] - _LEAD
        lead += (nearest - np.asarray(reaches, like=match)[distances.argmin(axis=1), None]).clip(min=0)
        if labelled is not None:  # and so it does where a labelled example is nearer
            nearness = nearest / _distances(pictures.vectors, labelled).min(axis=1, keepdims=True)
            lead += _NEAR * (nearness - 1).clip(min=0)
        # Only a near copy of one of them is called empty, since a faint animal may fall short too.
        unlike = np.maximum(lead, nearest - _NEAR)
        return scores._replace(
            margins=scores.margins | {Margin.UNLIKE_NONE: unlike, Margin.MATCH: np.minimum(match, lead)}
        )

    return replace(head, scorer=score)


def _distances(vectors: Floats, examples: Floats) -> Reals:
    """In logits. It takes a product for each image, so that no last digit depends on the batch."""
    distances: Reals = LOGITS_A_COSINE * (1 - (vectors[:, None] @ examples.T)[:, 0])
    return distances.clip(min=_SAME_PICTURE)
