"""Learns to tell from a token how much attention later blocks will give it, so that merging can spare it.

A block's attention is a poor guide: SigLIP gathers what it knows of the whole image in a few tokens that
stand out only later. The fit is made at export on drawn scenes, so it needs no data and suits any SigLIP.
"""

import math
from collections.abc import Callable

import numpy as np

from zsl_export.siglip.layers import Attention, Linear, Mlp, Norm
from zsl_export.siglip.merging import Merge, tokens_kept
from zsl_export.siglip.weights import Siglip
from zsl_export.synthetic import scenes
from zsl_runtime.core.arrays import Floats, unit_length

_TOKENS_TO_FIT = 6272  # 32 scenes in the default model
_RIDGE = 0.1
_STRETCH = 1.4  # the ridge draws predictions towards their mean


def plan_merges(model: Siglip, advance: Callable[[], None]) -> dict[int, Merge]:
    """By the index of their block. `advance` is called after each block."""
    side, patches = model.image_recipe().width, model.patches()
    count = len(patches.embedding.bias)
    kept = tokens_kept(model.vision.depth, count)
    images = patches.embed(scenes(min(32, math.ceil(_TOKENS_TO_FIT / count)), side, seed=0))
    before_merging, received = {}, []
    for index, block in enumerate(model.vision.blocks()):
        attended = [_attend(normal, normal, block.attention) for normal in _normalised(images, block.norm)]
        images += np.stack([update for update, _ in attended])
        received.append(np.concatenate([shares for _, shares in attended]))
        if index in kept:
            before_merging[index] = unit_length(np.concatenate(images - images.mean(axis=2, keepdims=True)))
        images += np.stack([_feed_forward(tokens, block.mlp) for tokens in images])
        advance()
    pooling = model.vision.pooling()
    probe = pooling.probe[None]
    received.append(
        np.concatenate(
            [_attend(probe, normal, pooling.attention)[1] for normal in _normalised(images, pooling.norm)]
        )
    )
    return {
        index: Merge(kept[index], _ridge_fit(tokens, np.log(np.mean(received[index + 1 :], axis=0) + 1e-9)))
        for index, tokens in before_merging.items()
    }


def _ridge_fit(unit_tokens: Floats, targets: Floats) -> Floats:
    centred = unit_tokens - unit_tokens.mean(axis=0)
    count, width = centred.shape
    spread = centred.T @ centred + _RIDGE * count / width * np.eye(width)
    return (_STRETCH * np.linalg.solve(spread, centred.T @ targets)).astype(np.float32)


def _attend(asking: Floats, tokens: Floats, attention: Attention) -> tuple[Floats, Floats]:
    """One image's update, and the mean share of attention that each token gets."""
    query, key, value = (
        _apply(layer, rows).reshape(len(rows), attention.heads, -1).swapaxes(0, 1)
        for layer, rows in ((attention.query, asking), (attention.key, tokens), (attention.value, tokens))
    )
    logits = query @ key.swapaxes(1, 2) * np.float32(attention.head_size**-0.5)
    shares = np.exp(logits - logits.max(axis=2, keepdims=True))
    shares /= shares.sum(axis=2, keepdims=True)
    mixed = (shares @ value).swapaxes(0, 1).reshape(len(asking), -1)
    return _apply(attention.out, mixed), shares.mean(axis=(0, 1))


def _feed_forward(tokens: Floats, mlp: Mlp) -> Floats:
    """Either GELU is close enough to the tanh form for this."""
    hidden = _apply(mlp.up, _normalised(tokens, mlp.norm))
    hidden *= 0.5 + 0.5 * np.tanh(hidden * (0.7978846 + 0.0356774 * hidden * hidden))
    return _apply(mlp.down, hidden)


def _normalised(tokens: Floats, norm: Norm) -> Floats:
    centred = tokens - tokens.mean(axis=-1, keepdims=True)
    normal: Floats = centred / np.sqrt(centred.var(axis=-1, keepdims=True) + norm.epsilon) * norm.gain
    return normal + norm.bias


def _apply(layer: Linear, tokens: Floats) -> Floats:
    return tokens @ layer.weight + layer.bias
