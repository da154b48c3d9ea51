"""Carries over the vectors that were cached under decoding version 2, where they are still right.

Encoding an archive again could take days. The picture is decoded once more, but spared the model.
"""

import re

EARLIER_DECODING = 2

_JPEG_OR_8_BIT_PNG = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n.{6}IHDR.{8}\x08[\0\2]", re.DOTALL)
_TRANSPARENT_OR_HDR = re.compile(rb"tRNS|cICP")


def decodes_as_earlier(content: bytes) -> bool:
    """Deep, transparent and HDR pictures were misread, so whatever might be one is encoded again."""
    if not _JPEG_OR_8_BIT_PNG.match(content):
        return False
    return content.startswith(b"\xff") or not _TRANSPARENT_OR_HDR.search(content, 0, content.find(b"IDAT"))
