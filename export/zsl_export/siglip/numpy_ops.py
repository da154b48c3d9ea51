"""Transformer parts in NumPy, for what export measures of a model. Tokens are (tokens, width)."""

import numpy as np

from zsl_export.siglip.layers import Attention, Linear, Mlp, Norm
from zsl_runtime.core.arrays import Floats


def attend(asking: Floats, tokens: Floats, attention: Attention) -> tuple[Floats, Floats]:
    """The update, and the mean share of attention that each token gets."""
    query, key, value = (
        _apply(layer, rows).reshape(len(rows), attention.heads, -1).swapaxes(0, 1)
        for layer, rows in ((attention.query, asking), (attention.key, tokens), (attention.value, tokens))
    )
    logits = query @ key.swapaxes(1, 2) * np.float32(attention.head_size**-0.5)
    shares = np.exp(logits - logits.max(axis=2, keepdims=True))
    shares /= shares.sum(axis=2, keepdims=True)
    mixed = (shares @ value).swapaxes(0, 1).reshape(len(asking), -1)
    return _apply(attention.out, mixed), shares.mean(axis=(0, 1))


def feed_forward(tokens: Floats, mlp: Mlp) -> Floats:
    """Either GELU is close enough to the tanh form for this."""
    hidden = _apply(mlp.up, normalised(tokens, mlp.norm))
    hidden *= 0.5 + 0.5 * np.tanh(hidden * (0.7978846 + 0.0356774 * hidden * hidden))
    return _apply(mlp.down, hidden)


def normalised(tokens: Floats, norm: Norm) -> Floats:
    centred = tokens - tokens.mean(axis=-1, keepdims=True)
    normal: Floats = centred / np.sqrt(centred.var(axis=-1, keepdims=True) + norm.epsilon) * norm.gain
    return normal + norm.bias


def _apply(layer: Linear, tokens: Floats) -> Floats:
    return tokens @ layer.weight + layer.bias
