"""Which packets of an MPEG transport stream are damaged.

Where the stream's counter jumps, FFmpeg flags not the frame that is cut but the one before. It does so at
a mere join of two recordings too. And the H.265 decoder passes damaged frames as sound.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, tee

from zsl_runtime.media.video.tracks import Packet


def with_damage_flagged(packets: Iterable[Packet]) -> Iterator[Packet]:
    """`is_corrupt` then holds from a hole to the next key frame. The packets must be on one clock."""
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


def _is_join(last: Packet, first: Packet) -> bool:
    """Whether decoding starts afresh at `first`, with no frame missing after `last`."""
    return first.is_keyframe and (first.dts or 0) - (last.dts or 0) < 2 * (first.duration or 0)
