"""The transductive pass: a head improved by the unlabelled images that it is about to label.

Images that the head gives one label form a cluster, and each image is drawn to the cluster that the others
say it is nearest. Where most labels are absent, that would split a real class among them. So the less
evenly the labels occur, the less clusters count, and the more each label's frequency does.
"""

import hashlib
import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from zsl_runtime.arrays import Floats, Reals, softmax
from zsl_runtime.verdict import Head, Verdict
from zsl_runtime.whitening import Whitener

# The statistics rest on at most so many images and labels, which keeps the cost linear.
_MOST_IMAGES, _MOST_LABELS = 10_000, 1_000
# Adapting begins at the first of these numbers of images, and has its full strength at the second.
_FEW_IMAGES = (20, 120)
# The effective share of labels that occur, if it is low and if it is high; and the weights at each.
_EVENNESS, _CLUSTER_WEIGHTS, _FREQUENCY_WEIGHTS = (0.3, 0.6), (6.0, 16.0), (0.7, 0.0)
_ROUNDS, _WHITENING_ROUNDS, _RIDGE = 5, (0, 2), 15.0
_CENTRING = 0.9  # short of the whole mean, so that a folder of one class does not look like many
_NOISY_COUNT, _USUAL_COSINE = 3, 0.3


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
        trust = np.sqrt(sizes / (sizes + _NOISY_COUNT))
        evidence = trust * (cosines.clip(-1, 1) - _USUAL_COSINE * trust)
        gains: Floats = self.cluster_weight * evidence + self.frequency_weight * np.log1p(sizes)
        return gains


def adapt(head: Head, vectors: Iterable[Floats], threshold: float) -> Head:
    """Images whose fit is below `threshold` teach it nothing, and no image's fit changes."""
    sample = _sample(head, vectors, threshold)
    strength = float(np.interp(len(sample), _FEW_IMAGES, (0, 1)))
    if not strength or len(head.labels) < 2:
        return head
    labels, logits = _likeliest_labels(head, list(sample.values()))
    images = np.stack(list(sample.values()))
    centre = _CENTRING * images.mean(axis=0)
    images -= centre
    evenness = _effective_labels(logits) / min(len(head.labels), len(images))
    weights = [
        strength * float(np.interp(evenness, _EVENNESS, own))
        for own in (_CLUSTER_WEIGHTS, _FREQUENCY_WEIGHTS)
    ]

    gains = np.zeros_like(logits)
    for round_ in range(_ROUNDS):
        shares = softmax(logits + gains)
        sizes = shares.sum(axis=0)
        if round_ in _WHITENING_ROUNDS:
            whiten = Whitener(images - shares @ (shares.T @ images / (sizes[:, None] + 1e-6)), _RIDGE)
            whitened = whiten(images)
        clusters = _Clusters(whiten, shares.T @ whitened, sizes, *weights)
        gains = clusters.gains(whitened, shares)
    gains_of = dict(zip(sample, gains, strict=True))

    def judge(vector: Floats) -> Verdict:
        verdict, own = head.judge(vector), gains_of.get(_key(vector))
        if own is None:
            own = clusters.gains(clusters.whiten(vector[None] - centre), np.zeros((1, 1), np.float32))[0]
        adapted = verdict.logits.copy()
        adapted[labels] += own
        return verdict._replace(logits=adapted)

    return replace(head, judge=judge)


def _key(vector: Floats) -> int:
    return int.from_bytes(hashlib.blake2b(vector.tobytes(), digest_size=8).digest(), "big")


def _sample(head: Head, vectors: Iterable[Floats], threshold: float) -> dict[int, Floats]:
    """The known images with the highest hashes, so that neither their order nor copies matter."""
    chosen: dict[int, Floats] = {}
    lowest_first: list[int] = []
    for vector in vectors:
        key = _key(vector)
        if key in chosen or (len(chosen) == _MOST_IMAGES and key < lowest_first[0]):
            continue
        if np.isfinite(vector).all() and head.judge(vector).fit >= threshold:
            chosen[key] = vector
            heapq.heappush(lowest_first, key)
            if len(chosen) > _MOST_IMAGES:
                del chosen[heapq.heappop(lowest_first)]
    return dict(sorted(chosen.items()))


def _likeliest_labels(head: Head, images: list[Floats]) -> tuple[slice | list[int], Floats]:
    """The labels that take part, and each image's logits for them."""
    labels: slice | list[int] = np.s_[:]
    if len(head.labels) > _MOST_LABELS:
        mass = sum(softmax(head.judge(image).logits) for image in images)
        labels = np.argsort(mass)[-_MOST_LABELS:].tolist()
    return labels, np.stack([head.judge(image).logits[labels] for image in images], dtype=np.float32)


def _effective_labels(logits: Floats) -> float:
    """How many equally frequent labels would be as hard to guess, once stray guesses have died down."""
    counts: Reals = np.zeros(logits.shape[1], np.float32)
    for _ in range(3):
        counts = softmax(logits + np.log1p(counts)).sum(axis=0)
    shares = counts[counts > 0] / counts.sum()
    return float(np.exp(-shares @ np.log(shares + 1e-30)))
