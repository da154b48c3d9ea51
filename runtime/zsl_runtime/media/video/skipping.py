"""Spares the decoder the H.264 and H.265 frames that no sampled frame depends on.

At one frame a second, decoding all thirty costs more than the model does.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import av

from zsl_runtime.media.video.tracks import Packet

Skip = Literal["DEFAULT", "NONREF", "ALL"]  # what the decoder may leave out

_MOST_HELD_PACKETS = 300


class Codec(NamedTuple):
    length_size_at: int  # where its header says how many bytes each unit's length takes
    is_idr: Callable[[int], bool]  # by a unit's first byte
    between_samples: Skip


_CODECS = {
    "h264": Codec(4, lambda byte: byte & 0x1F == 5, "NONREF"),
    # What it calls no reference may be one for a higher temporal layer.
    "hevc": Codec(21, lambda byte: byte >> 1 in (19, 20), "DEFAULT"),
}


def skippable_codec(track: av.VideoStream) -> Codec | None:
    """If it is stored as in MP4 and Matroska, with four bytes of length before each unit."""
    header, codec = track.codec_context.extradata or b"", _CODECS.get(track.codec_context.name)
    if (
        codec
        and len(header) > codec.length_size_at
        and header[0] == 1
        and header[codec.length_size_at] & 3 == 3
    ):
        return codec
    return None


def with_skips(
    packets: Iterable[Packet], codec: Codec, interval_of: Callable[[int], float]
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
        starts_afresh = packet.is_keyframe and _is_idr(bytes(packet), codec)
        if needed or starts_afresh or len(held) >= _MOST_HELD_PACKETS:
            yield from ((earlier, "ALL" if starts_afresh else codec.between_samples) for earlier in held)
            held = []
        if needed:
            yield packet, "DEFAULT"
        else:
            held.append(packet)
    yield from ((earlier, "ALL") for earlier in held)


def _is_idr(units: bytes, codec: Codec) -> bool:
    """Nothing refers back past an IDR frame. Other key frames make no such promise."""
    position = 4
    while position < len(units) and not codec.is_idr(units[position]):
        position += int.from_bytes(units[position - 4 : position], "big") + 4
    return position < len(units)
