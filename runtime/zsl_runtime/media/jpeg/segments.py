"""The parts of a JPEG file, by ITU-T T.81, annex B."""

import re
from collections.abc import Iterator
from typing import NamedTuple

BASELINE, PROGRESSIVE, SCAN = 0xC0, 0xC2, 0xDA
END = b"\xff\xd9"

_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = (BASELINE, 0xC1, 0xC9), (PROGRESSIVE, 0xCA)
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # restart markers belong to their scan


class Scans(NamedTuple):
    number: int
    end: int  # of the last one's data
    are_all_begun: bool  # none is missing, though the last may be cut off
    has_end_marker: bool


def segments(content: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each one's marker and body, and where that ends. A scan's data follows its body."""
    end = 2
    while (found := _MARKER.search(content, end)) and found[0] != END:
        start = found.end()
        end = start + int.from_bytes(content[start : start + 2], "big")
        yield found[0][1], content[start + 2 : end], end


def end_of_scan(content: bytes, start: int) -> int:
    found = _MARKER.search(content, start)
    return found.start() if found else len(content)


def scans_of(content: bytes) -> Scans:
    """Counts the scans up to the one that completes the picture, so that a trailer is not taken for one."""
    number, end, is_progressive = 0, len(content), False
    missing: set[tuple[int, int]] = set()  # components and their coefficients
    for marker, body, start in segments(content):
        if marker in _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES:
            is_progressive = marker in _PROGRESSIVE_FRAMES
            missing = {(component, place) for component in body[6::3] for place in range(64)}
        elif marker == SCAN and start <= len(content):
            number, end = number + 1, end_of_scan(content, start)
            first, last, precision = body[-3:] if is_progressive else (0, 63, 0)  # some cameras write zeros
            if precision & 15 == 0:  # down to the last bit
                missing -= {
                    (component, place) for component in body[1:-3:2] for place in range(first, last + 1)
                }
            if not missing:
                break
    return Scans(number, end, number > 0 and not missing, content.startswith(END, end))
