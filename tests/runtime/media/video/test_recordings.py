"""What camcorders, dashcams and surveillance recorders write."""

import struct
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clips import panning, read, write_clip
from zsl_edge import Classifier
from zsl_runtime.media.formats import VIDEO_START, holds_video, is_image_file
from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.media.sources import Finder
from zsl_runtime.media.video.files import read_video
from zsl_runtime.media.video.stills import Still

TENTHS = [number / 10 for number in range(25)]
H264 = {"codec": "libx264", "options": {"g": "10"}}
H265 = {"codec": "libx265", "options": {"x265-params": "keyint=10:log-level=none:pools=none"}}
MPEG2 = {"codec": "mpeg2video", "options": {"g": "10", "bf": "2", "qmax": "3"}}
RECORDINGS = {
    "dashcam.ts": H264,
    "h265.ts": H265,
    "camcorder.MTS": H264,
    "disc.m2ts": MPEG2,
    "transport_stream.mp4": H264 | {"format": "mpegts"},
    "program_stream.mp4": H264 | {"format": "vob"},
    "old.mpg": MPEG2,
    "bare.m2v": MPEG2,
    "pi.h264": H264,
    "recorder.264": H264,
    "recorder.h265": H265,
    "recorder.hevc": H265,
    "dahua.dav": None,
    **({"hxvs.264": None, "hxvt.265": None} if "hxvs" in av.formats_available else {}),
    "trail.asf": H264,
    "old.wmv": {"codec": "wmv2", "options": {"g": "10", "qmax": "3"}},
    "relay.flv": H264,
    "b_frames.avi": H264,
}


@cache
def ramp(first=0, count=25):
    """Each frame shows its own number."""
    return [np.full((64, 64, 3), 20 + 4 * number, np.uint8) for number in range(first, first + count)]


def number_of(picture):
    return round((np.mean(picture) - 20) / 4)


def write_dav(path, pictures):
    """Dahua's format, which FFmpeg only reads: H.264 frames, each between a header and a footer."""
    with av.open(write_clip("plain.h264", pictures, options={"g": "10", "bf": "0"})) as plain:
        packets = [packet for packet in plain.demux() if packet.size]
    with open(path, "wb") as file:
        for number, packet in enumerate(packets):
            kind, length = 0xFD if packet.is_keyframe else 0xFC, packet.size + 40
            date = 24 << 26 | 6 << 22 | 1 << 17 | number // 10
            file.write(struct.pack("<4sB3xIIIHBx", b"DHAV", kind, number, length, date, 100 * number, 8))
            file.write(bytes([0x80, 0, 8, 8, 0x81, 0, 8, 10]) + bytes(packet))
            file.write(struct.pack("<4sI", b"dhav", length))
    return Path(path)


def write_hxvs(path, pictures):
    """As network cameras save it: each frame after its time in milliseconds, on a clock that never stops."""
    is_h265 = path.endswith(".265")
    options = (
        {"x265-params": H265["options"]["x265-params"] + ":bframes=0"} if is_h265 else {"g": "10", "bf": "0"}
    )
    with av.open(
        write_clip(
            "plain.hevc" if is_h265 else "plain.h264",
            pictures,
            codec=(H265 if is_h265 else H264)["codec"],
            options=options,
        )
    ) as plain:
        packets = [packet for packet in plain.demux() if packet.size]
    with open(path, "wb") as file:
        file.write(struct.pack("<4sII4x", b"HXVT" if is_h265 else b"HXVS", 64, 64))
        for number, packet in enumerate(packets):
            time, kind = 7_000_000 + 100 * number, 1 if packet.is_keyframe else 2
            file.write(struct.pack("<4sIII", b"HXVF", packet.size, time, kind) + bytes(packet))
    return Path(path)


def write_recording(name):
    if RECORDINGS[name]:
        return write_clip(name, ramp(), **RECORDINGS[name])
    return (write_dav if name.endswith(".dav") else write_hxvs)(name, ramp())


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_is_found_and_gives_each_frame_at_its_time(name):
    write_recording(name)
    assert f"./{name}" in [item.origin.source for item in Finder(videos=True).find(["."])]
    assert holds_video(name)
    assert VIDEO_START.match(Path(name).read_bytes()[:16])
    frames, errors = read(name)
    assert (list(frames), errors) == (TENTHS, [])
    assert [number_of(frame) for frame in frames.values()] == list(range(25))
    *sampled, end = read_video(name, 1)
    assert [item.origin.time for item in sampled] == [0, 1, 2]
    assert isinstance(end, EndOfVideo)
    assert end.origin.time == pytest.approx(2.5, abs=0.1)
    stills = [number_of(Still(name, time)()) for time in (0, 0.9, 1, 1.25, 2.4, 9)]
    assert stills == [0, 9, 10, 13, 24, 24]


def test_a_bare_stream_has_the_rate_that_it_states():
    assert list(read(write_clip("pi.h264", ramp(0, 5), rate=4))[0]) == [0, 0.25, 0.5, 0.75, 1]


@pytest.mark.parametrize("starts", [(0, 0), (500, 0), (3, 50_000)], ids=["again", "earlier", "much later"])
@pytest.mark.parametrize("name", ["dashcam.ts", "program_stream.mp4"])
def test_time_runs_on_where_recordings_are_joined(name, starts):
    parts = [
        write_clip(
            name, ramp(25 * part), muxer={"output_ts_offset": str(start)}, **RECORDINGS[name]
        ).read_bytes()
        for part, start in enumerate(starts)
    ]
    Path(name).write_bytes(b"".join(parts))
    frames, errors = read(name)
    assert (list(frames), errors) == ([number / 10 for number in range(50)], [])
    assert [number_of(Still(name, time)()) for time in (1, 2.4, 2.5, 3.5)] == [10, 24, 25, 35]


def test_a_track_is_followed_when_its_number_changes():
    parts = [
        write_clip("clip.ts", ramp(), muxer={"mpegts_start_pid": pid}).read_bytes() for pid in ("256", "300")
    ]
    Path("clip.ts").write_bytes(b"".join(parts))
    frames, errors = read("clip.ts", 1)
    assert (list(frames), errors) == ([0, 1, 2, 3, 4], [])


def test_a_pause_is_kept_and_the_end_of_the_33_bit_clock_is_no_jump():
    start = 2**33 // 90_000
    clip = write_clip(
        "clip.ts", ramp(0, 4), times=[start + time for time in (0, 0.1, 1, 40)], options={"bf": "0"}
    )
    assert list(read(clip)[0]) == [0, 0.1, 1, 40]


@pytest.mark.parametrize("name", ["dashcam.ts", "h265.ts", "disc.m2ts"])
def test_a_recording_may_start_anywhere_but_a_hole_is_damage(name):
    clip = write_clip(name, panning(60, (160, 120)), **RECORDINGS[name])
    whole, content = list(read(clip)[0].values()), clip.read_bytes()
    with av.open(clip) as file:
        packets = [packet for packet in file.demux() if packet.size]
    key_frames = [packet.pos for packet in packets if packet.is_keyframe]
    clip.write_bytes(content[packets[4].pos + 50 :])
    assert holds_video(name)
    frames, errors = read(clip)
    assert errors == []
    assert len(frames) >= 45
    assert all(map(np.array_equal, frames.values(), whole[-len(frames) :]))
    clip.write_bytes(content[: key_frames[2] + 600] + content[key_frames[2] + 1400 :])
    frames, (error,) = read(clip)
    assert "damaged" in error
    assert {0, 1, 4, 5.9} <= set(frames)
    assert all(np.array_equal(frame, whole[round(10 * time)]) for time, frame in frames.items())


def test_a_cut_off_asf_file_says_so():
    clip = write_clip("clip.wmv", panning(60, (160, 120)), **RECORDINGS["old.wmv"])
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    frames, (error,) = read(clip, 1)
    assert 1 in frames
    assert "cut off" in error


@pytest.mark.parametrize("ending", ["ts", "mts", "mpg", "h264", "265", "dav", "wmv"])
def test_an_encrypted_recording_gives_an_error_and_no_frame(ending):
    Path(name := f"secret.{ending}").write_bytes(np.random.default_rng(0).bytes(20_000))
    assert len(list(Finder(videos=True).find(["."]))) == 1
    frames, errors = read(name)
    assert (frames, len(errors)) == ({}, 1)


def test_text_with_the_ending_of_a_video_is_skipped():
    for name, encoding in {
        "a.ts": "utf-8",
        "b.d.mts": "utf-8-sig",
        "c.ts": "utf-16",
        "log.264": "cp1252",
    }.items():
        Path(name).write_text("Global: {\n\tconst café = 1;\r\n}" * 40, encoding)
    Path("empty.ts").touch()
    finder = Finder(videos=True)
    assert (list(finder.find(["."])), finder.skipped) == ([], 5)


@given(st.from_regex(r"(G|G@|DHAV|DAHUA|IMKH|FLV)?[\w/.@ ]{1,20}", fullmatch=True), st.sampled_from("\n\0"))
def test_a_list_of_paths_starts_like_no_video(path, separator):
    assert not VIDEO_START.match(f"{path}{separator}".encode() * 3)


@pytest.mark.parametrize("start", [b"\xff\x0a\xfa\x7f", b"\0\0\0\x0cJXL \r\n\x87\n"])
def test_jpeg_xl_is_a_photo_under_any_name(start):
    for name in ("photo", "photo.mp4"):
        Path(name).write_bytes(start)
        assert (is_image_file(name), holds_video(name)) == (True, False)
    assert is_image_file("broken.JXL")


@pytest.mark.parametrize("format", ["GIF", "JPEG2000", "BMP", "TIFF", "AVIF"])
def test_a_photo_starts_like_no_video(format):
    Image.fromarray(ramp()[0]).save("photo", format)
    assert not holds_video("photo")


def test_a_region_in_pixels_does_not_follow_a_recording_to_another_size(tiny):
    small, large = (
        write_clip("part.h264", panning(10, size)).read_bytes() for size in [(96, 64), (192, 128)]
    )
    Path("both.h264").write_bytes(small + large)
    Path("large.h264").write_bytes(large)
    classifier = Classifier(["cat"], bundle=tiny.folder, closed_set=True)
    regions = {"fixed": (48, 0, 48, 64), "half": (0.5, 0, 0.5, 1)}
    rows = list(classifier.classify(["both.h264", "large.h264"], region=regions))
    assert [row.status for row in rows] == ["ok", "ok", "error", "ok", "ok", "ok"]
    assert rows[2].error.endswith("fractions: 0.5,0,0.5,1")
