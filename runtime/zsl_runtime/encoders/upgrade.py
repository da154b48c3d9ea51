"""Carries over the vectors that were cached under decoding version 2, where they are still right.

Encoding an archive again could take days. The picture is decoded once more, but spared the model.
"""

import io
import re

from PIL import JpegImagePlugin, PngImagePlugin

from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp

EARLIER_DECODING = 2

_OPAQUE_8_BIT_PNG = re.compile(rb"\x89PNG\r\n.{6}IHDR.{8}\x08[\0\2]", re.DOTALL)
_TRANSPARENT_OR_HDR = re.compile(rb"tRNS|cICP")


def decodes_as_earlier(content: bytes) -> bool:
    """Deep, transparent and HDR pictures were misread, so whatever might be one is encoded again."""
    is_jpeg = content.startswith(b"\xff\xd8\xff")
    if not is_jpeg and (
        not _OPAQUE_8_BIT_PNG.match(content) or _TRANSPARENT_OR_HDR.search(content, 0, content.find(b"IDAT"))
    ):
        return False
    try:
        header = (JpegImagePlugin.JpegImageFile if is_jpeg else PngImagePlugin.PngImageFile)(
            io.BytesIO(content)
        )
    except (SyntaxError, OSError, ValueError):  # a PNG whose metadata only our own reader gets past
        return False
    return not isinstance(colour_space(header.info.get("icc_profile")), Cicp)
