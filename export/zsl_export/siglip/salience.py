"""Learns to tell from a token how much attention later blocks will give it, so that merging can spare it.

A block's attention is a poor guide: SigLIP gathers what it knows of the whole image in a few tokens that
stand out only later. The fit is made at export on drawn scenes, so it needs no data and suits any SigLIP.
"""

import math
from collections.abc import Callable

import numpy as np

from zsl_export.siglip.merging import Merge, tokens_kept
from zsl_export.siglip.numpy_ops import attend, feed_forward, normalised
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
        attended = [attend(normal, normal, block.attention) for normal in normalised(images, block.norm)]
        images += np.stack([update for update, _ in attended])
        received.append(np.concatenate([shares for _, shares in attended]))
        if index in kept:
            before_merging[index] = unit_length(np.concatenate(images - images.mean(axis=2, keepdims=True)))
        images += np.stack([feed_forward(tokens, block.mlp) for tokens in images])
        advance()
    pooling = model.vision.pooling()
    probe = pooling.probe[None]
    received.append(
        np.concatenate(
            [attend(probe, normal, pooling.attention)[1] for normal in normalised(images, pooling.norm)]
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
