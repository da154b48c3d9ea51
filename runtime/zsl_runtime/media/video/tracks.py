"""Which track of a file or stream is classified."""

from fractions import Fraction
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from zsl_runtime.core.errors import VideoError

if TYPE_CHECKING:  # only its stub is generic
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

MAX_FRAME_PIXELS = 70_000_000
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_MOST_STRETCH = 4


def video_track(container: InputContainer) -> av.VideoStream:
    """The default track, else the first. Cover art is no track. Raises `VideoError`."""
    tracks = [track for track in container.streams.video if Disposition.attached_pic not in track.disposition]
    if not tracks:
        raise VideoError("it has no video track")
    track = max(tracks, key=lambda track: Disposition.default in track.disposition)
    decoder = track.codec_context
    if not decoder:
        raise VideoError("its video codec is not supported")
    if decoder.width * decoder.height > MAX_FRAME_PIXELS:
        limit = f"{MAX_FRAME_PIXELS // 10**6} megapixels"
        raise VideoError(f"{decoder.width} x {decoder.height} pixels is over the limit of {limit} a frame")
    decoder.options = dict(DECODER_OPTIONS)
    return track


def pixel_aspect(track: av.VideoStream) -> Fraction:
    aspect = track.sample_aspect_ratio
    if aspect and 1 / _MOST_STRETCH <= aspect <= _MOST_STRETCH:
        return Fraction(aspect.numerator, aspect.denominator)  # PyAV 19 has its own type
    return Fraction(1)
