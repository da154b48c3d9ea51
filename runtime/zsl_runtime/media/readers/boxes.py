"""The boxes that HEIF, AVIF, JPEG XL and QuickTime files are made of (ISO/IEC 14496-12)."""

import struct
from collections.abc import Iterator


def boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each one's kind and body."""
    while len(content) >= 8:
        length, kind = struct.unpack_from(">I4s", content)
        start = 8
        if length == 1:
            start, length = 16, int.from_bytes(content[8:16], "big")
        end = max(length, start) if length else len(content)
        yield kind, content[start:end]
        content = content[end:]


class Fields:
    """Reads a box's numbers in turn."""

    def __init__(self, body: memoryview) -> None:
        self.rest = body
        self.version, self.flags = self.next(1), self.next(3)

    def next(self, length: int) -> int:
        if length > len(self.rest):
            raise ValueError("its header is damaged")
        value, self.rest = int.from_bytes(self.rest[:length], "big"), self.rest[length:]
        return value
