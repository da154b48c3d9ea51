"""Opens a file or stream in the same way under every supported version of PyAV, and chooses its track."""

from collections.abc import Mapping
from fractions import Fraction
from typing import IO, TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from zsl_runtime.core.errors import VideoError

Timeouts = tuple[float, float]  # seconds to open, and to read a packet

# What is read while FFmpeg studies a camera's stream is stale by the time that it is handed over.
LIVE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
PYAV_VERSION = tuple(int(number) for number in av.__version__.split(".")[:2])
# Before version 19, a title that is not UTF-8 is an error by default.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if PYAV_VERSION < (19, 0) else {}
if TYPE_CHECKING:  # only its stub is generic
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

MAX_FRAME_PIXELS = 70_000_000
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_MOST_STRETCH = 4


def open_input(location: str | IO[bytes], options: Mapping[str, str], **arguments: Any) -> InputContainer:
    """`options` go to whichever protocol, demuxer or decoder knows them. The rest is for `av.open`."""
    # Not as `container_options`, which warns of each one that the format has no use for.
    container: InputContainer = av.open(
        location, "r", options={**_DECODER_OPTIONS, **options}, **_LENIENT, **arguments
    )
    return container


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
    decoder.options = dict(_DECODER_OPTIONS)
    return track


def pixel_aspect(track: av.VideoStream) -> Fraction:
    aspect = track.sample_aspect_ratio
    if aspect and 1 / _MOST_STRETCH <= aspect <= _MOST_STRETCH:
        return Fraction(aspect.numerator, aspect.denominator)  # PyAV 19 has its own type
    return Fraction(1)
