"""How alike an image is to each class of examples, once what varies within classes is played down."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, Reals, unit_length
from zsl_runtime.heads.whitening import Whitener

# A direction is halved in variance where the classes vary this many times more than on average.
_RIDGE, _RIDGE_IF_ALL_LONE = 6.0, 150.0
USUAL_NOISY_COUNT, _NOISY_COUNTS = 3.0, (0.1, 10.0)
_TINY = 1e-9


class Likeness(NamedTuple):
    """Cosines to each class's mean, on the last axis."""

    contrast: Reals  # whitened, and seen from the centre of the classes: it tells them apart
    plain: Reals  # as the encoder has it: it tells them from the rest of the world


class HeldOut(NamedTuple):
    """A row for each example, as if it were a new image. A lone example's own class means nothing."""

    member: Likeness  # its class keeps its other examples
    stranger: Likeness  # its class has none
    noisy_count: float  # with so many examples, a class's contrast is as much noise as signal


def trust_in(counts: NDArray[Any], noisy_count: float = USUAL_NOISY_COUNT) -> Any:
    """How closely the mean of so many images follows the true mean, from 0 to 1."""
    return np.sqrt(counts / (counts + noisy_count))


def evidence_of(contrast: Any, trust: Any, boundary: float) -> Any:
    """Above zero for a likely member of a class. It weighs less, either way, when its mean is noisy."""
    return trust * (contrast - boundary * trust)


class ExampleSpace:
    def __init__(self, vectors: Floats, targets: NDArray[np.int64]) -> None:
        """Every class from 0 to the largest of `targets` has an example."""
        self._vectors, self._targets = vectors, targets
        self.counts = np.bincount(targets)
        self._means = np.stack([vectors[targets == index].mean(axis=0) for index in range(len(self.counts))])
        # Lone examples show no variation within classes, so that between them stands in, more gently.
        all_lone = self.counts.max() == 1
        self._residuals = vectors - (vectors.mean(axis=0) if all_lone else self._means[targets])
        self._whiten = Whitener(self._residuals, _RIDGE_IF_ALL_LONE if all_lone else _RIDGE)
        whitened = self._whiten(self._means)
        # The origin counts as one more class, so that one or two classes still have a direction each.
        self._centre = whitened.sum(axis=0) / np.float32(len(whitened) + 1)
        self._contrasts, self._plain = unit_length(whitened - self._centre), unit_length(self._means)

    def likeness(self, vectors: Floats) -> Likeness:
        centred = unit_length(self._whiten(vectors) - self._centre)
        return Likeness(centred @ self._contrasts.T, vectors @ self._plain.T)

    def held_out(self) -> HeldOut:
        """Leave-one-out without refitting: an example only moves things along its own residual."""
        targets, rows = self._targets, np.arange(len(self._targets))
        sizes = self.counts[targets]
        others = np.maximum(sizes - 1, 1)
        images, means = (self._whiten(part).astype(np.float64) for part in (self._vectors, self._means))
        residuals = self._whiten(self._residuals).astype(np.float64)
        lengths = np.maximum(np.linalg.norm(residuals, axis=1), _TINY)
        along = residuals / lengths[:, None]
        # Sherman-Morrison: without the example, its direction is shrunk less.
        stretch = 1 / np.sqrt(np.maximum(1 - sizes / others * lengths**2 / self._whiten.floor, _TINY))
        image_was, means_were = np.sum(images * along, axis=1, keepdims=True), along @ means.T
        image_is, means_are = stretch[:, None] * image_was, stretch[:, None] * means_were
        means_are[rows, targets] -= stretch * lengths / others * (sizes > 1)

        gram = means @ means.T
        image_mean = images @ means.T - image_was * means_were + image_is * means_are
        image_image = np.sum(images**2, axis=1, keepdims=True) - image_was**2 + image_is**2
        mean_mean = np.diag(gram) - means_were**2 + means_are**2

        def contrast(present: Reals) -> Reals:
            shares = (
                present / np.maximum(present.sum(axis=1, keepdims=True), 1) * len(means) / (len(means) + 1)
            )

            def centre(values: Reals) -> Reals:
                total: Reals = np.sum(shares * values, axis=1, keepdims=True)
                return total

            mean_centre = shares @ gram - means_were * centre(means_were) + means_are * centre(means_are)
            image_centre, centre_centre = centre(image_mean), centre(mean_centre)
            squares = (image_image - 2 * image_centre + centre_centre) * (
                mean_mean - 2 * mean_centre + centre_centre
            )
            cosines: Reals = (image_mean - image_centre - mean_centre + centre_centre) / np.sqrt(
                np.maximum(squares, _TINY**2)
            )
            return cosines

        plain = self._vectors @ self._plain.T
        rest = sizes[:, None] * self._means[targets] - self._vectors * (sizes > 1)[:, None]
        plain[rows, targets] = np.sum(self._vectors * unit_length(rest), axis=1)
        is_other = targets[:, None] != np.arange(len(means))
        noisy_count = USUAL_NOISY_COUNT
        if sizes.max() > 1:
            noise = np.mean(((stretch * lengths) ** 2 * sizes / others)[sizes > 1])
            signal = np.mean(np.sum((means - self._centre) ** 2, axis=1) - noise / self.counts)
            noisy_count = float(np.clip(noise / max(signal, _TINY), *_NOISY_COUNTS))
        return HeldOut(
            Likeness(contrast(np.ones(is_other.shape)), plain),
            Likeness(contrast(1.0 * is_other), plain),
            noisy_count,
        )
