"""Transformer weights as plain arrays, and the algebra that folds one step into the next."""

from dataclasses import dataclass

import numpy as np

from zsl_runtime.core.arrays import Floats


@dataclass(frozen=True)
class Norm:
    gain: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True)
class Linear:
    """x @ weight + bias."""

    weight: Floats
    bias: Floats

    def after_gain_of(self, norm: Norm) -> "Linear":
        """The same map, for an input that is normalised but lacks the norm's gain and bias."""
        return Linear(norm.gain[:, None] * self.weight, self.bias + norm.bias @ self.weight)

    def reading(self, rotation: Floats) -> "Linear":
        """The same map, for an input that has been multiplied by the orthogonal `rotation`."""
        return Linear(rotation.T @ self.weight, self.bias)

    def then(self, matrix: Floats) -> "Linear":
        return Linear(self.weight @ matrix, self.bias @ matrix)


@dataclass(frozen=True)
class Mlp:
    norm: Norm
    up: Linear
    down: Linear
    gelu: str  # ONNX's name for the variant: "tanh" or "none"


@dataclass(frozen=True)
class Attention:
    heads: int
    query: Linear
    key: Linear
    value: Linear
    out: Linear

    @property
    def head_size(self) -> int:
        return len(self.query.bias) // self.heads


@dataclass(frozen=True)
class Block:
    norm: Norm
    attention: Attention
    mlp: Mlp


@dataclass(frozen=True)
class Pooling:
    """Attention from one learned probe over the normalised tokens, then an MLP."""

    norm: Norm
    probe: Floats
    attention: Attention
    mlp: Mlp


def flat_rotation(size: int) -> Floats:
    """An orthogonal matrix that spreads each input evenly over all outputs: a DCT with seeded row signs."""
    angles = np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(size) + 0.5)
    signs = np.random.default_rng(0).choice([-1, 1], (size, 1))
    rotation: Floats = (signs * np.sqrt(2 / size) * np.cos(angles)).astype(np.float32)
    return rotation
