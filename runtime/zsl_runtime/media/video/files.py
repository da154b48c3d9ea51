"""A video file to its sampled frames."""

from collections.abc import Iterator

import av
from av.container import InputContainer

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.capture_time import creation_time, time_after
from zsl_runtime.media.decode import check_file
from zsl_runtime.media.items import EndOfVideo, Failure, Picture
from zsl_runtime.media.video.containers import FORMATS, format_of, is_whole
from zsl_runtime.media.video.ffmpeg import open_input
from zsl_runtime.media.video.pictures import Frame
from zsl_runtime.media.video.reader import Reader

_OPEN_OPTIONS = {
    # FFmpeg goes by content, and would follow a playlist named clip.mp4 to other files and hosts.
    "format_whitelist": ",".join(FORMATS),
    "protocol_whitelist": "file",
    "merge_pmt_versions": "1",  # joined transport streams may number their tracks differently
}
_UNREADABLE = "not a video in a supported format, or it is encrypted, or its header is cut off or damaged"


def open_video(path: str) -> InputContainer:
    check_file(path)
    # With its protocol, a name such as "concat:a.mp4" is only a name.
    return open_input(f"file:{path}", _OPEN_OPTIONS)


def read_video(path: str, fps: float, past_damage: bool = True) -> Iterator[Picture | EndOfVideo | Failure]:
    """The sampled frames that can be read, their end, and then a failure if anything was amiss."""
    try:
        with open_video(path) as container:
            reader, format = Reader(container), format_of(container)
            created = creation_time(container.metadata, format.dates_in_utc)
            sampled = False
            for time, frame in reader.sampled_frames(fps):
                if reader.damaged and not past_damage:
                    break
                sampled = True
                origin = Origin(path, time, taken=time_after(created, time))
                yield Picture(origin, Frame(frame, reader.aspect))
            yield EndOfVideo(Origin(path, reader.timeline.end), created)
            if reader.damaged or not is_whole(path, format):
                yield Failure(Origin(path), "the video is cut off or damaged, so frames may be missing")
            elif not sampled:
                yield Failure(Origin(path), "the video has no frame that can be decoded")
    except ZslError as error:
        yield Failure(Origin(path), str(error))
    except av.FFmpegError:
        yield Failure(Origin(path), _UNREADABLE)
    except OSError as error:
        yield Failure(Origin(path), f"cannot read the file: {cause_of(error)}")
