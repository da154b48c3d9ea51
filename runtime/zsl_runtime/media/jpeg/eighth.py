"""A camera's JPEG at 1/8 of its size: one pixel for each block. Any other kind is left to libjpeg."""

import math
import struct
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from zsl_runtime.media.jpeg.huffman import NO_AC, read_means, tables_of
from zsl_runtime.media.jpeg.segments import BASELINE, END, PROGRESSIVE, SCAN, end_of_scan, segments

_HUFFMAN, _QUANTISATION, _RESTART, _ADOBE = 0xC4, 0xDB, 0xDD, 0xEE
_METADATA = {*range(0xE0, 0xF0), 0xFE}
_YCBCR_IDS = (b"\1\2\3", b"\0\1\2")
_ALL_COEFFICIENTS, _MEANS_ONLY = b"\0\x3f", b"\0\0"
# From YCbCr (ITU-T T.871). Pillow's own conversion rounds down, which darkens a picture by half a level.
_TO_RGB = tuple(
    weight
    for blue, red in ((0, 1.402), (-0.344136, -0.714136), (1.772, 0))
    for weight in (1, blue, red, -128 * (blue + red))
)


@dataclass
class _Header:
    frame: bytes = b""
    is_progressive: bool = False
    scan: bytes = b""
    scan_start: int = 0
    restart: int = 0  # units between restart markers
    codes: dict[int, bytes] = field(default_factory=dict)
    dc_steps: dict[int, int] = field(default_factory=dict)


def decode_eighth(content: bytes, size: tuple[int, int]) -> Image.Image | None:
    """RGB. None unless the file is a YCbCr JPEG of `size`, whose first scan is whole and has all the means.

    The later scans of a progressive file are not looked at.
    """
    try:
        return _decode(content, _read_header(content), size)
    except Exception:  # also from numba, if its cache is damaged or its disk is full
        return None


def _read_header(content: bytes) -> _Header:
    header = _Header()
    for marker, body, end in segments(content):
        if marker in (BASELINE, PROGRESSIVE):
            header.frame, header.is_progressive = body, marker == PROGRESSIVE
        elif marker == SCAN:
            header.scan, header.scan_start = body, end
            break
        elif marker == _RESTART:
            (header.restart,) = struct.unpack(">H", body)
        elif marker == _HUFFMAN:
            while body:
                end = 17 + sum(body[1:17])
                header.codes[body[0]], body = body[1:end], body[end:]
        elif marker == _QUANTISATION and max(body[::65]) < 4:  # 8-bit tables
            header.dc_steps |= zip(body[::65], body[1::65], strict=True)
        elif marker not in _METADATA or (marker == _ADOBE and body[11] != 1):
            raise ValueError("another kind of JPEG")
    return header


def _decode(content: bytes, header: _Header, size: tuple[int, int]) -> Image.Image:
    frame, scan, (width, height) = header.frame, header.scan, size
    ids, sampling, quantisers = frame[6::3], frame[7::3], frame[8::3]
    across, down = divmod(sampling[0], 16)  # the blocks of brightness in a unit, which has one of each colour
    if not (
        frame[:6] == struct.pack(">BHHB", 8, height, width, 3)
        and ids in _YCBCR_IDS
        and {across, down} <= {1, 2}
        and sampling[1:] == b"\x11\x11"
        and (scan[0], scan[1:7:2]) == (3, ids)
        and scan[7:9] == (_MEANS_ONLY if header.is_progressive else _ALL_COEFFICIENTS)
    ):
        raise ValueError("another layout")
    components = [0] * (across * down) + [1, 2]
    names = [(choice >> 4, 16 | choice & 15) for choice in scan[2:7:2]]
    used = sorted({name for pair in names for name in pair})
    data, bits_left_out = content, 0
    if header.is_progressive:
        data, bits_left_out = content[: end_of_scan(content, header.scan_start)] + END, scan[9] & 15
    tables = np.stack(
        [
            NO_AC if name >= 16 and header.is_progressive else tables_of(header.codes[name], name >= 16)
            for name in used
        ]
    )
    blocks = np.array(
        [
            [index, *map(used.index, names[index]), header.dc_steps[quantisers[index]] << bits_left_out]
            for index in components
        ],
        np.int64,
    )
    rows, columns = math.ceil(height / 8 / down), math.ceil(width / 8 / across)
    means = read_means(
        np.frombuffer(data, np.uint8, offset=header.scan_start),
        tables,
        blocks,
        rows * columns,
        header.restart,
    )
    means = means.reshape(rows, columns, -1)
    whole = columns * across, rows * down
    brightness = means[..., :-2].reshape(rows, columns, down, across).swapaxes(1, 2).reshape(whole[::-1])
    colours = (
        Image.fromarray(means[..., index]).resize(whole, Image.Resampling.NEAREST) for index in (-2, -1)
    )
    picture = Image.merge("RGB", [Image.fromarray(brightness), *colours])
    return picture.crop((0, 0, math.ceil(width / 8), math.ceil(height / 8))).convert("RGB", _TO_RGB)
