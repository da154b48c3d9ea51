"""Opens a file or stream in the same way under every supported version of PyAV."""

from collections.abc import Mapping
from typing import IO, Any

import av
from av.container import InputContainer

from zsl_runtime.media.video.tracks import DECODER_OPTIONS

Timeouts = tuple[float, float]  # seconds to open, and to read a packet

# What is read while FFmpeg studies a camera's stream is stale by the time that it is handed over.
LIVE_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
PYAV_VERSION = tuple(int(number) for number in av.__version__.split(".")[:2])
# Before version 19, a title that is not UTF-8 is an error by default.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if PYAV_VERSION < (19, 0) else {}


def open_input(location: str | IO[bytes], options: Mapping[str, str], **arguments: Any) -> InputContainer:
    """`options` go to whichever protocol, demuxer or decoder knows them. The rest is for `av.open`."""
    # Not as `container_options`, which warns of each one that the format has no use for.
    container: InputContainer = av.open(
        location, "r", options={**DECODER_OPTIONS, **options}, **_LENIENT, **arguments
    )
    return container
