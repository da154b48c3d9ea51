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
from zsl_runtime.heads.examples.space import evidence_of, trust_in
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.whitening import Whitener

# The statistics rest on at most so many images and labels, which keeps the cost linear.
_MOST_IMAGES, _MOST_LABELS = 10_000, 1_000
# Each is a range over which something grows from nothing to its full strength. A cluster needs a few images.
# Among few labels, one class that is cut in two looks just like two classes.
_IMAGES_A_LABEL, _LABELS_FOR_CLUSTERS, _LABELS_FOR_FREQUENCIES = (4, 10), (2.5, 5), (3, 8)
# Evenness is the effective share of the labels that occur. Unsure names look uneven by their own bias, so
# what counts as even depends on the mean score.
_UNEVEN, _MEAN_SCORES, _EVEN = 0.22, (0.55, 0.68), (0.5, 0.9)
_CLUSTER_WEIGHTS = (5.0, 18.0)  # if uneven, and if even
_FREQUENCY_WEIGHTS = (0.25, 0.9)  # with no clusters to hold in check, and with them
_ROUNDS, _WHITENING_ROUNDS, _RIDGE = 5, (0, 2), 12.0
_CENTRING = 0.9  # short of the whole mean, so that a folder of one class does not look like many
_USUAL_BOUNDARY = 0.3
_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class _Clusters:
    whiten: Whitener
    totals: Floats  # of each label's whitened images
    sizes: Floats
    cluster_weight: float
    frequency_weight: float

    def gains(self, whitened: Floats, shares: Floats) -> Floats:
        """What to add to (images, labels) logits. An image's own `shares` of the clusters are taken out."""
        squares, products = np.sum(whitened**2, axis=1, keepdims=True), whitened @ self.totals.T
        rest = np.einsum("ij,ij->i", self.totals, self.totals) - 2 * shares * products + shares**2 * squares
        cosines = (products - shares * squares) / np.sqrt(np.maximum(squares * rest, 1e-12))
        sizes = np.maximum(self.sizes - shares, 0)
        evidence = evidence_of(cosines.clip(-1, 1), trust_in(sizes), _USUAL_BOUNDARY)
        gains: Floats = self.cluster_weight * evidence + self.frequency_weight * np.log1p(sizes)
        return gains


def adapt(head: Head, vectors: Iterable[Floats], threshold: float) -> Head:
    """Images whose fit is below `threshold` teach it nothing, and no image's fit changes."""
    sample = _sample(head, vectors, threshold)
    if len(sample) <= _IMAGES_A_LABEL[0] or len(head.labels) < 2:
        return head
    images = np.stack(list(sample.values()))
    labels, logits = _likeliest_labels(head, images)
    centre = _CENTRING * images.mean(axis=0)
    images -= centre
    weights = _weights(logits)

    gains = np.zeros_like(logits)
    for round_ in range(_ROUNDS):
        shares = softmax(logits + gains)
        sizes = shares.sum(axis=0)
        if round_ in _WHITENING_ROUNDS:
            whiten = Whitener(images - shares @ (shares.T @ images / (sizes[:, None] + 1e-6)), _RIDGE)
            whitened = whiten(images)
        clusters = _Clusters(whiten, shares.T @ whitened, sizes, *weights)
        gains = clusters.gains(whitened, shares)
    gains_of: dict[int, Floats] = dict(zip(sample, gains, strict=True))

    def gains_for(vector: Floats) -> Floats:
        if (known := gains_of.get(_key(vector))) is None:
            known = clusters.gains(clusters.whiten(vector[None] - centre), np.zeros((1, 1), np.float32))[0]
        return known

    def score(vectors: Floats) -> Scores:
        scores = head.score(vectors)
        adapted = scores.logits.astype(np.float64)
        adapted[:, labels] += np.stack(list(map(gains_for, vectors)))
        return scores._replace(logits=adapted)

    return replace(head, score=score)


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
    even = np.interp(softmax(logits).max(axis=1).mean(), _MEAN_SCORES, _EVEN)
    evenness = _ramp((effective - 1) / (labels - 1), (_UNEVEN, even))
    strength, clustered = _ramp(images / effective, _IMAGES_A_LABEL), _ramp(effective, _LABELS_FOR_CLUSTERS)
    frequency = _ramp(labels, _LABELS_FOR_FREQUENCIES) * np.interp(clustered, (0, 1), _FREQUENCY_WEIGHTS)
    return (
        strength * clustered * float(np.interp(evenness, (0, 1), _CLUSTER_WEIGHTS)),
        strength * (1 - evenness) * float(frequency),
    )


def _ramp(value: float, span: tuple[float, float]) -> float:
    return float(np.interp(value, span, (0, 1)))


def _effective_labels(logits: Floats) -> float:
    """How many equally frequent labels would be as hard to guess, once stray guesses have died down."""
    counts: Reals = np.zeros(logits.shape[1], np.float32)
    for _ in range(3):
        counts = softmax(logits + np.log1p(counts)).sum(axis=0)
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-shares @ np.log(shares + 1e-30)))
