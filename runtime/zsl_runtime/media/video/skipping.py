"""Spares the decoder the H.264 frames that no sampled frame depends on.

At one frame a second, decoding all thirty costs more than the model does.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import av

from zsl_runtime.media.video.tracks import Packet

Skip = Literal["DEFAULT", "NONREF", "ALL"]  # what the decoder may leave out

_MOST_HELD_PACKETS = 300
_IDR_SLICE = 5


def can_skip(track: av.VideoStream) -> bool:
    """Whether it is H.264 as MP4 and Matroska store it, with four bytes of length before each unit."""
    header = track.codec_context.extradata or b""
    return track.codec_context.name == "h264" and len(header) > 4 and header[0] == 1 and header[4] & 3 == 3


def with_skips(
    packets: Iterable[Packet], interval_of: Callable[[int], float]
) -> Iterator[tuple[Packet, Skip]]:
    """Every packet, in order. The decoder still parses those that it skips, and so notices most damage."""
    earliest: dict[float, int] = {}
    held: list[Packet] = []  # until it is known whether a sampled frame follows them
    was_first = False
    for packet in packets:
        is_first = True
        if packet.pts is not None:
            interval = interval_of(packet.pts)
            earliest[interval] = min(packet.pts, earliest.get(interval, packet.pts))
            is_first = earliest[interval] == packet.pts
        needed, was_first = is_first or was_first, is_first  # a frame's second field may have its own packet
        starts_afresh = packet.is_keyframe and _is_idr(bytes(packet))
        if needed or starts_afresh or len(held) >= _MOST_HELD_PACKETS:
            yield from ((earlier, "ALL" if starts_afresh else "NONREF") for earlier in held)
            held = []
        if needed:
            yield packet, "DEFAULT"
        else:
            held.append(packet)
    yield from ((earlier, "ALL") for earlier in held)


def _is_idr(units: bytes) -> bool:
    """Nothing refers back past an IDR frame. Other key frames make no such promise."""
    position = 4
    while position < len(units) and units[position] & 0x1F != _IDR_SLICE:
        position += int.from_bytes(units[position - 4 : position], "big") + 4
    return position < len(units)
