"""The transductive pass: a head improved by the unlabelled images that it is about to label.

Images that the head gives one label form a cluster, and each image is drawn to the cluster that the others
say it is nearest. Where most labels are absent, that would split a real class among them. So the less
evenly the labels occur, the less clusters count, and the more each label's frequency does.
"""

import hashlib
import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from zsl_runtime.core.arrays import Floats, Reals, softmax
from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.heads.whitening import Whitener

# The statistics rest on at most so many images and labels, which keeps the cost linear.
_MOST_IMAGES, _MOST_LABELS = 10_000, 1_000
_IMAGES_AT_ONCE = 256
_FEWEST_LABELS = 3  # with two, one class that is cut in two looks just like two classes
_FEWEST_IMAGES_A_LABEL = 4
# Evenness is the effective share of the labels that occur. Unsure names look uneven by their own bias, so
# what counts as even grows with the square of the mean score.
_UNEVEN, _EVEN = 0.22, 1.6
_CLUSTER_WEIGHT = 18.0
_ROUNDS, _RIDGE = 3, 12.0


@dataclass(frozen=True)
class _Clusters:
    totals: Floats  # of each label's whitened images
    sizes: Floats
    cluster_weight: float
    frequency_weight: float

    def gains(self, whitened: Floats, shares: Floats | float = 0) -> Floats:
        """What to add to (images, labels) logits. Each image's `shares` of the clusters are taken out."""
        squares, products = np.sum(whitened**2, axis=1, keepdims=True), whitened @ self.totals.T
        rest = np.einsum("ij,ij->i", self.totals, self.totals) - 2 * shares * products + shares**2 * squares
        cosines = (products - shares * squares) / np.sqrt(np.maximum(squares * rest, 1e-12))
        frequencies = np.log1p(np.maximum(self.sizes - shares, 0))
        gains: Floats = self.cluster_weight * cosines.clip(-1, 1) + self.frequency_weight * frequencies
        return gains


def adapt(head: Head, vectors: Iterable[Floats], threshold: float) -> Head:
    """Images whose fit is below `threshold` teach it nothing, and no image's fit changes."""
    if (
        len(head.labels) < _FEWEST_LABELS
        or len(sample := _sample(head, vectors, threshold)) <= _FEWEST_IMAGES_A_LABEL
    ):
        return head
    images = np.stack(list(sample.values()))
    labels, logits = _likeliest_labels(head, images)
    centre = images.mean(axis=0)
    images -= centre
    shares, weights = softmax(logits), _weights(logits)
    whiten = Whitener(images - shares @ (shares.T @ images / (shares.sum(axis=0)[:, None] + 1e-6)), _RIDGE)
    whitened = whiten(images)
    for _ in range(_ROUNDS):
        clusters = _Clusters(shares.T @ whitened, shares.sum(axis=0), *weights)
        gains = clusters.gains(whitened, shares)
        shares = softmax(logits + gains)
    gains_of: dict[int, Floats] = dict(zip(sample, gains, strict=True))

    def gains_for(vector: Floats) -> Floats:
        known = gains_of.get(_key(vector))
        return clusters.gains(whiten(vector[None] - centre))[0] if known is None else known

    def score(pictures: Pictures) -> Scores:
        scores = head.scorer(pictures)
        adapted = scores.logits.astype(np.float64)
        adapted[:, labels] += np.stack(list(map(gains_for, pictures.vectors)))
        return scores._replace(logits=adapted)

    return replace(head, scorer=score)


def _key(vector: Floats) -> int:
    return int.from_bytes(hashlib.blake2b(vector.tobytes(), digest_size=8).digest(), "big")


def _sample(head: Head, vectors: Iterable[Floats], threshold: float) -> dict[int, Floats]:
    """The known images with the highest hashes, so that neither their order nor copies matter."""
    chosen: dict[int, Floats] = {}
    lowest_first: list[int] = []
    remaining = iter(vectors)
    while batch := {_key(vector): vector for vector in islice(remaining, _IMAGES_AT_ONCE)}:
        floor = lowest_first[0] if len(chosen) == _MOST_IMAGES else -1
        keys = [key for key in batch if key not in chosen and key > floor]
        scored = head.in_batches(np.array([batch[key] for key in keys]))
        for key, fit in zip(keys, (fit for scores in scored for fit in scores.fit), strict=True):
            if fit >= threshold:
                chosen[key] = batch[key]
                heapq.heappush(lowest_first, key)
                if len(chosen) > _MOST_IMAGES:
                    del chosen[heapq.heappop(lowest_first)]
    return dict(sorted(chosen.items()))


def _likeliest_labels(head: Head, images: Floats) -> tuple[slice | list[int], Floats]:
    """The labels that take part, and each image's logits for them."""
    labels: slice | list[int] = np.s_[:]
    if len(head.labels) > _MOST_LABELS:
        mass = sum(softmax(scores.logits).sum(axis=0) for scores in head.in_batches(images))
        labels = np.argsort(mass)[-_MOST_LABELS:].tolist()
    return labels, np.concatenate(
        [scores.logits[:, labels] for scores in head.in_batches(images)], dtype=np.float32
    )


def _weights(logits: Floats) -> tuple[float, float]:
    """Of the clusters, and of the labels' frequencies."""
    (images, labels), effective = logits.shape, _effective_labels(logits)
    if images <= _FEWEST_IMAGES_A_LABEL * effective:
        return 0, 0
    even = max(_EVEN * softmax(logits).max(axis=1).mean() ** 2, _UNEVEN)
    evenness = float(np.interp((effective - 1) / (labels - 1), (_UNEVEN, even), (0, 1)))
    return evenness * _CLUSTER_WEIGHT, 1 - evenness


def _effective_labels(logits: Floats) -> float:
    """How many equally frequent labels would be as hard to guess, once stray guesses have died down."""
    counts: Reals = np.zeros(logits.shape[1], np.float32)
    for _ in range(_ROUNDS):
        counts = softmax(logits + np.log1p(counts)).sum(axis=0)
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-shares @ np.log(shares + 1e-30)))
