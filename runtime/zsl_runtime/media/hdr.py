"""Tone-maps PQ and HLG photos and video to the standard range. The curves are in ITU-R BT.2100."""

from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from zsl_runtime.core.arrays import Reals

_PQ, _HLG = 16, 18
_BT2020_TO_BT709 = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_P3_TO_BT709 = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
_TO_BT709 = {1: np.eye(3).tolist(), 11: _P3_TO_BT709, 12: _P3_TO_BT709}  # BT.2020 is the rule for HDR
_BT2020_LUMINANCE = [[0.2627], [0.6780], [0.0593]]
_WHITE_NITS, _KNEE, _TABLE_SIDE = 203, 0.75, 49


class Cicp(NamedTuple):
    """A colour space by the code points of ITU-T H.273, which video, HEIF, AVIF, PNG and JPEG XL share."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (_PQ, _HLG)


def tone_mapped(image: Image.Image, space: Cicp) -> Image.Image:
    """An RGB image that is not HDR is left as it is."""
    return image.filter(_table_for(space)) if space.is_hdr else image


@cache
def _table_for(space: Cicp) -> ImageFilter.Color3DLUT:
    """Highlights are rolled off by their brightest channel, which keeps their hue."""
    blue, green, red = np.meshgrid(*[np.linspace(0, 1, _TABLE_SIDE)] * 3, indexing="ij")
    nits = (_pq_nits if space.transfer == _PQ else _hlg_nits)(np.stack([red, green, blue], axis=-1))
    light = (nits @ np.transpose(_TO_BT709.get(space.primaries, _BT2020_TO_BT709)) / _WHITE_NITS).clip(0)
    peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
    light *= (1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak
    return ImageFilter.Color3DLUT(_TABLE_SIDE, (light ** (1 / 2.4)).astype(np.float32))


def _pq_nits(signal: Reals) -> Reals:
    root = signal ** (1 / 78.84375)
    light: Reals = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    return 10_000 * light


def _hlg_nits(signal: Reals) -> Reals:
    """On the reference display, whose peak is 1,000 nits."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, highlights)
    nits: Reals = 1000 * (scene @ _BT2020_LUMINANCE) ** 0.2 * scene
    return nits
