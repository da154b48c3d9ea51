"""Writes real video files."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image
from skimage import data

from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.video.files import read_video

_SCENES = {"cat": data.chelsea, "rocket": data.rocket, "astronaut": data.astronaut, "wall": data.brick}
MATRICES = {"BT.709": 1, "BT.601": 6, "BT.2020": 9}
_CODECS = {".webm": "libvpx-vp9", ".avi": "mpeg4"}
_QUICKLY = {"libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"}, "libx264": {"preset": "veryfast"}}


@cache
def scene(name, size=(320, 240)):
    return np.asarray(Image.fromarray(_SCENES[name]()).convert("RGB").resize(size))


def panning(count, size=(96, 64)):
    """Frames that all differ, and that an encoder predicts from each other."""
    return [np.roll(scene("cat", size), number, axis=1) for number in range(count)]


def noisy(pictures, levels, seed=0):
    """With a sensor's noise."""
    grain = np.random.default_rng(seed).standard_normal((len(pictures), *pictures[0].shape), np.float32)
    return list((np.array(pictures) + levels * grain).round().clip(0, 255).astype(np.uint8))


def write_clip(
    path, pictures, *, rate=10, times=None, codec=None, options=None, muxer=None, format=None, sound=0,
    pixels="yuv420p", matrix=None, span=None, prepare=None,
):  # fmt: skip
    """`matrix` and `span` set and tag colours, `prepare` is given the track, and `sound` is in seconds."""
    with av.open(f"file:{path}", "w", format=format, container_options=muxer) as file:
        codec = codec or _CODECS.get(Path(path).suffix, "libx264")
        track = file.add_stream(codec, rate, _QUICKLY.get(codec, {}) | (options or {}))
        encoder = track.codec_context
        encoder.height, encoder.width = pictures[0].shape[:2]
        encoder.pix_fmt = pixels
        tick = encoder.time_base = Fraction(1, 1000 if times else rate)
        frames = [av.VideoFrame.from_ndarray(picture) for picture in pictures]
        for frame in frames if matrix else ():
            frame.colorspace = encoder.colorspace = MATRICES[matrix]
        exact = {"format": pixels, "interpolation": 0x40002, "dst_color_range": span, "threads": 1}
        frames = [frame.reformat(**exact) for frame in frames]
        if span:
            encoder.color_range = frames[0].color_range
        if prepare:
            prepare(track)
        if sound:
            add_sound(file, sound)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = round(times[number] * 1000) if times else number, tick
            file.mux(track.encode(frame))
        file.mux(track.encode())
    return Path(path)


def add_sound(file, seconds):
    track = file.add_stream("aac", 8000, layout="mono")
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.float32), "fltp", "mono")
    silence.sample_rate, silence.pts = 8000, 0
    file.mux([*track.encode(silence), *track.encode()])


def read(path, fps=0):
    """The sampled frames as {time: pixels}, and the errors."""
    items = list(read_video(str(path), fps))
    frames = {item.origin.time: np.asarray(item.content()) for item in items if isinstance(item, Picture)}
    return frames, [item.cause for item in items if isinstance(item, Failure)]


def write_still_and_clip(still, clip, in_still, in_clip):
    Path("in").mkdir()
    exif = Image.Exif()
    if in_still:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = b"Apple iOS\0\0\1MM" + in_still.encode()
    Image.new("RGB", (16, 16)).save(still, "JPEG", exif=exif)
    with av.open(clip, "w", container_options={"movflags": "use_metadata_tags"}) as file:
        if in_clip:
            file.metadata["com.apple.quicktime.content.identifier"] = in_clip
        track = file.add_stream("mpeg4", rate=5, width=16, height=16)
        file.mux([*track.encode(av.VideoFrame(16, 16, "yuv420p")), *track.encode()])
