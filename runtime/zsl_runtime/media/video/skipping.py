"""Which of a file's packets are kept from the decoder: those that no sampled frame needs, and damaged ones.

At one frame a second, decoding all thirty frames of H.264 or H.265 costs more than the model does.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, tee
from typing import Literal, NamedTuple

import av

from zsl_runtime.media.video.ffmpeg import Packet

Skip = Literal["DEFAULT", "NONREF", "ALL"]  # what the decoder may leave out

_MOST_HELD_PACKETS = 300


def with_damage_flagged(packets: Iterable[Packet]) -> Iterator[Packet]:
    """`is_corrupt` then holds from a hole to the next key frame. The packets must be on one clock.

    Where an MPEG transport stream's counter jumps, FFmpeg flags not the frame that is cut but the one before.
    It does so at a mere join of two recordings too. And the H.265 decoder passes damaged frames as sound.
    """
    current, *ahead = tee(packets, 3)
    following = (chain(islice(rest, step, None), [None] * step) for step, rest in enumerate(ahead, 1))
    is_cut = False
    sound_from = -math.inf  # by presentation time: what is shown before a key frame may rest on earlier ones
    for packet, last, first in zip(current, *following, strict=False):
        if is_cut:
            sound_from = math.inf
        elif sound_from == math.inf and packet.is_keyframe:
            sound_from = -math.inf if packet.pts is None else packet.pts
        is_cut = packet.is_corrupt and not (last and first and _is_join(last, first))
        packet.is_corrupt = is_cut or (
            sound_from == math.inf if packet.pts is None else packet.pts < sound_from
        )
        yield packet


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
    """The track's codec, if it is stored as in MP4 and Matroska, with a 4-byte length before each unit."""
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


def _is_join(last: Packet, first: Packet) -> bool:
    """Whether decoding starts afresh at `first`, with no frame missing after `last`."""
    return first.is_keyframe and (first.dts or 0) - (last.dts or 0) < 2 * (first.duration or 0)
