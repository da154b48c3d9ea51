"""A very large progressive JPEG. libjpeg would hold 2 bytes for each of its samples, whatever the reduction.

The first scan gives each block's mean. Where that is too coarse, libjpeg adds detail from brightness alone.
"""

import struct

from PIL import Image, ImageChops

from zsl_runtime.media.jpeg.segments import END, PROGRESSIVE, SCAN, end_of_scan, segments

_STRIP_ROWS = 64  # of blocks


def brightness_detail(content: bytes) -> bytes:
    """A greyscale JPEG of the first component, in which every block's mean is 128."""
    parts, brightness = [content[:2]], b""
    for marker, body, end in segments(content):
        data = b""
        if marker == PROGRESSIVE:
            body, brightness = body[:5] + b"\1" + body[6:7] + b"\x11" + body[8:9], body[6:7]
        elif marker == SCAN:
            if body[1:2] != brightness or body[-3] == 0:  # colour, or means
                continue
            data = content[end : end_of_scan(content, end)]
        parts += [struct.pack(">BBH", 0xFF, marker, 2 + len(body)), body, data]
    return b"".join([*parts, END])


def with_detail(means: Image.Image, detail: Image.Image, reduction: int) -> Image.Image:
    side = 8 // reduction  # of a block
    picture = Image.new("RGB", detail.size)
    for top in range(0, means.height, _STRIP_ROWS):
        blocks = means.crop((0, top, means.width, top + _STRIP_ROWS))
        strip = blocks.resize((side * blocks.width, side * blocks.height), Image.Resampling.NEAREST)
        ripples = detail.crop((0, side * top, strip.width, side * top + strip.height)).convert("RGB")
        picture.paste(ImageChops.add(strip, ripples, offset=-128), (0, side * top))
    return picture
