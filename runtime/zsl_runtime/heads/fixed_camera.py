"""A fixed camera's empty frames resemble every class that was learnt from it, as they share its background.

So where the labelled images all show one place, a label fits only if something is there.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import EMPTY_VECTORS, NOUN_VECTORS, SEEN_CLASSES
from zsl_runtime.core.arrays import Floats, Reals, unit_length
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.heads.empty import EmptyScenes
from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.heads.names import NameScorer
from zsl_runtime.labels.label import Label, name_key

# Among a trained bundle's arrays for its seen classes, if their images showed one place.
STORED_NAMES, STORED_BARS = "names", "presence_bars"

_ONE_PLACE = 0.8  # the mean correlation between two images' logits for the empty scenes
_BAR = 1.5  # above that of names alone, since banners are shown here and make any frame less empty
# The bar stays this far below the median of all images, and below the upper quartile of the label's own.
_BELOW_ALL, _BELOW_CLASS = 4.0, 3.0
_IMAGES_A_CLASS = 32


def shows_one_place(bundle: Bundle, images: Features) -> bool:
    manifest, count = bundle.manifest, len(images.vectors)
    if count < 2 or not manifest.names or not (manifest.text or EMPTY_VECTORS in manifest.files):
        return False
    places = images.vectors @ EmptyScenes(bundle, bundle.array(NOUN_VECTORS)).vectors.T
    mean = unit_length(places - places.mean(axis=1, keepdims=True)).mean(axis=0)
    return bool((count * mean @ mean - 1) / (count - 1) >= _ONE_PLACE)


def presence_bars(scorer: NameScorer, images: Features) -> Reals:
    """For each class, and last for any other label.

    A class whose own images look empty, such as a texture or an open gate, gets a bar that they clear.
    """
    members = (images.vectors[images.targets == target] for target in range(len(images.classes)))
    presences = [scorer.presence(some[:: 1 + (len(some) - 1) // _IMAGES_A_CLASS]) for some in members]
    bars = np.array([*(np.quantile(some, 0.75) - _BELOW_CLASS for some in presences), np.inf])
    return bars.clip(max=min(_BAR, np.median(np.concatenate(presences)) - _BELOW_ALL))


def name_scorer(
    bundle: Bundle, labels: Sequence[Label], is_named: NDArray[np.bool_], prompts: Sequence[str]
) -> NameScorer:
    """A label without a usable name gets zeros. A trained class has the name that was stored, or none."""
    names = np.zeros((len(labels), bundle.array(NOUN_VECTORS).shape[1]), np.float32)
    is_encoded = is_named & [not label.is_code for label in labels]
    if recipe := bundle.manifest.head:
        row_of = {name_key(label.name): row for row, label in enumerate(recipe.seen)}
        rows = np.array([row_of.get(label.key, -1) for label in labels])
        if (stored := bundle.arrays(SEEN_CLASSES).get(STORED_NAMES)) is not None:
            names[rows >= 0] = stored[rows[rows >= 0]]
        is_encoded &= rows < 0
    if is_encoded.any():
        names[is_encoded] = name_vectors(bundle, list(compress(labels, is_encoded)), prompts)
    return NameScorer(bundle, labels, names)


def training_arrays(bundle: Bundle, images: Features, names: Floats) -> dict[str, Floats]:
    """What a trained bundle needs in place of its images."""
    if not shows_one_place(bundle, images):
        return {}
    names = names * np.array([[not label.is_code] for label in images.classes])
    bars = presence_bars(NameScorer(bundle, images.classes, names), images)
    return {STORED_NAMES: names, STORED_BARS: bars[:-1].astype(np.float32)}


def requiring_presence(head: Head, scorer: NameScorer, bars: Reals) -> Head:
    """`scorer` and `bars` are for the head's labels."""
    bars = np.where(scorer.is_scene, -np.inf, bars)

    def score(pictures: Pictures) -> Scores:
        return head.scorer(pictures).limited(scorer.presence(pictures.vectors)[:, None] - bars)

    return replace(head, scorer=score)
