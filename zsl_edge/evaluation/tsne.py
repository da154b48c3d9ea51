"""An exact t-SNE map (van der Maaten and Hinton 2008) of about a thousand images and their classes.

Class vectors do not share a scale with image vectors, and in some heads not even a space. So an image's
neighbours are the nearest images, and a class's neighbours are the images that it scores highest.
"""

import numpy as np

from zsl_runtime.core.arrays import Reals

_PERPLEXITY = 20
_STEPS, _EXAGGERATED_STEPS, _EXAGGERATION = 500, 120, 12


def map_images_and_classes(vectors: Reals, affinities: Reals) -> Reals:
    """(images + classes, 2) in the unit square. `affinities` is (classes, images); larger is closer."""
    images, count = len(vectors), len(vectors) + len(affinities)
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -np.inf)
    joint = np.zeros((count, count), np.float32)
    if images > 1:
        joint[:images, :images] = _neighbour_shares(similarity, min(_PERPLEXITY, images / 4))
    joint[images:, :images] = _neighbour_shares(affinities, min(_PERPLEXITY, images / len(affinities)))
    joint = (joint + joint.T) / (2 * joint.sum())

    points = 1e-4 * np.random.default_rng(0).standard_normal((count, 2), np.float32)
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        early = step < _EXAGGERATED_STEPS
        across, down = (axis[:, None] - axis for axis in points.T)
        closeness = 1 / (1 + across**2 + down**2)
        np.fill_diagonal(closeness, 0)
        pull = (joint * (_EXAGGERATION if early else 1) - closeness / closeness.sum()) * closeness
        gradient = pull.sum(axis=1, keepdims=True) * points - pull @ points
        velocity = (0.5 if early else 0.8) * velocity - count / (_EXAGGERATION if early else 1) * gradient
        points += velocity
    spread: Reals = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    return spread


def _neighbour_shares(similarity: Reals, perplexity: float) -> Reals:
    """Each row's softmax, at the temperature that spreads it over about `perplexity` neighbours."""
    gaps = similarity - similarity.max(axis=1, keepdims=True)
    low, high = np.full((len(gaps), 1), -10.0), np.full((len(gaps), 1), 15.0)
    for _ in range(20):
        log_sharpness = (low + high) / 2
        shares: Reals = np.exp(gaps * np.exp(log_sharpness))
        shares /= shares.sum(axis=1, keepdims=True)
        entropy = -np.sum(shares * np.log(shares + 1e-30), axis=1, keepdims=True)
        too_flat = entropy > np.log(max(perplexity, 1.5))
        low, high = np.where(too_flat, log_sharpness, low), np.where(too_flat, high, log_sharpness)
    return shares
