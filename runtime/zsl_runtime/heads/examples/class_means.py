"""How alike an image is to each class of examples, once what varies within classes is played down."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, unit_length
from zsl_runtime.heads.whitening import Whitener

# A direction is halved in variance where the classes vary this many times more than on average.
_RIDGE = 4.0
_NOISY_COUNT = 8.0  # the mean of so many examples is as much noise as signal, or of fewer in tight classes
_TINY = 1e-12


class Likeness(NamedTuple):
    """A row for each image, and a column for each class."""

    cosine: Reals  # to the class's mean, as the encoder has it: it tells the class from the rest of the world
    contrast: Reals  # the same, whitened and seen from the centre of the classes: it tells them apart
    evidence: Reals  # contrast from where members begin. It weighs less, either way, for a noisy mean


class ClassMeans:
    held_out: Likeness  # of each example, as if it were a new image. A lone one has no evidence for its class
    distinctness: (
        float  # up to 1. Where the classes are nearly one picture, their contrasts differ so much less
    )

    def __init__(self, vectors: Floats, targets: NDArray[np.int64]) -> None:
        """Every class from 0 to the largest of `targets` has an example."""
        counts = np.bincount(targets)
        is_member, sizes = targets[:, None] == np.arange(len(counts)), counts[targets, None]
        means = np.stack([vectors[members].mean(axis=0) for members in is_member.T])
        self._whiten = Whitener(vectors - means[targets], _RIDGE)
        whitened = self._whiten(means)
        # The origin counts as one more class, so that one or two classes still have a direction each.
        self._centre = whitened.sum(axis=0) / np.float32(len(means) + 1)
        self._means, self._contrasts = unit_length(means), unit_length(whitened - self._centre)
        alike = (self._contrasts @ self._contrasts.T)[~np.eye(len(counts), dtype=bool)]
        self.distinctness = float(np.clip(1 - alike.mean(), _TINY, 1)) if len(alike) else 1

        cosine = vectors @ self._means.T
        peers = unit_length(sizes * means[targets] - vectors * (sizes > 1))
        cosine[is_member] = np.sum(vectors * peers, axis=1)
        images = self._whiten(vectors) - self._centre
        contrast = _held_out_contrast(images, whitened - self._centre, targets, self._whiten.floor)

        is_tested = is_member & (sizes > 1)
        usual = contrast[is_tested].mean() if is_tested.any() else 0
        noisy_count = max(_NOISY_COUNT * (1 - usual) ** 2, _TINY)
        # How closely the mean of so many examples follows the true mean, from 0 to 1.
        self._trust, trust = (np.sqrt(n / (n + noisy_count)) for n in (counts, counts - is_member))
        rivals = np.where(is_member, -np.inf, contrast / self._trust).max(axis=1)
        members = contrast[is_tested] / trust[is_tested]
        # Members begin halfway between the upper edge of the rivals and their own lower edge, if known.
        edges = [rivals.mean() + rivals.std()] if len(counts) > 1 else []
        edges += [members.mean() - members.std()] if len(members) else []
        self._boundary = np.mean(edges or [1])
        self.held_out = Likeness(cosine, contrast, self._evidence(contrast, trust))

    def likeness(self, vectors: Floats) -> Likeness:
        apart = vectors[:, None]  # a product for each image, so that no last digit depends on the batch
        contrast = (unit_length(self._whiten(apart) - self._centre) @ self._contrasts.T)[:, 0]
        return Likeness((apart @ self._means.T)[:, 0], contrast, self._evidence(contrast, self._trust))

    def _evidence(self, contrast: Reals, trust: Reals) -> Reals:
        evidence: Reals = trust * (contrast - self._boundary * trust)
        return evidence


def _held_out_contrast(images: Reals, means: Reals, targets: NDArray[np.int64], floor: float) -> Reals:
    """Leave-one-out without refitting, by Sherman-Morrison, for whitened and centred vectors.

    Without an example, the direction of its residual is shrunk less. That is the same as giving every vector
    one more coordinate: its product with the example's `stretch`.
    """

    def dot(first: Reals, second: Reals) -> Reals:
        products: Reals = np.sum(first * second, axis=1, keepdims=True)
        return products

    sizes = np.bincount(targets)[targets, None]
    residuals, growth = images - means[targets], sizes / np.maximum(sizes - 1, 1)
    stretch = residuals / np.sqrt(np.maximum(floor / growth - dot(residuals, residuals), _TINY))
    extra = dot(images, stretch)

    def cosines(products: Reals, squares: Reals, extras: Reals) -> Reals:
        lengths = np.sqrt((dot(images, images) + extra**2) * (squares + extras**2))
        found: Reals = (products + extra * extras) / np.maximum(lengths, _TINY)
        return found

    contrast = cosines(images @ means.T, dot(means, means).T, stretch @ means.T)
    peers = images - growth * residuals
    contrast[np.arange(len(targets)), targets] = cosines(
        dot(images, peers), dot(peers, peers), dot(peers, stretch)
    )[:, 0]
    return contrast
