import os
import struct
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from clips import add_sound, panning, read, scene, write_clip
from zsl_runtime.media.video import ffmpeg, pictures
from zsl_runtime.media.video.sampler import Sampler

CONTAINERS = ["mp4", "mov", "mkv", "webm", "avi"]
TENTHS = [number / 10 for number in range(25)]
INDEX_FIRST = {"movflags": "faststart"}


@pytest.mark.parametrize("ending", CONTAINERS)
def test_frames_are_sampled_by_time(ending):
    clip = write_clip(f"clip.{ending}", panning(25))
    for fps, times in {0: TENTHS, 50: TENTHS, 1: [0, 1, 2], 2: [0, 0.5, 1, 1.5, 2], 0.01: [0]}.items():
        frames, errors = read(clip, fps)
        assert (list(frames), errors) == (times, [])


@pytest.mark.parametrize("ending", CONTAINERS)
@pytest.mark.parametrize("start", [0, 7.25])
def test_uneven_times_are_kept_and_count_from_the_first(ending, start):
    start *= ending != "avi"  # it has no way to say so
    clip = write_clip(f"clip.{ending}", panning(4), times=[start + time for time in (0, 0.1, 0.2, 5)])
    assert list(read(clip)[0]) == [0, 0.1, 0.2, 5]
    assert list(read(clip, 1)[0]) == [0, 5]


def test_times_rounded_to_milliseconds_lose_no_frame():
    assert len(read(write_clip("clip.mkv", panning(30), rate=30), 30)[0]) == 30


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("count", [1, 25])
def test_avi_with_b_frames_gets_times_in_order(codec, count):
    shades = [np.full((64, 64, 3), 20 + 8 * number, np.uint8) for number in range(count)]
    frames, errors = read(write_clip("clip.avi", shades, codec=codec, options={"bf": "2", "qmax": "3"}))
    assert (list(frames), errors) == (TENTHS[:count], [])
    assert [round((frame.mean() - 20) / 8) for frame in frames.values()] == list(range(count))


def encoded_as(codec, settings):
    return {"codec": f"lib{codec}", "options": {f"{codec}-params": f"{settings}:scenecut=0:log-level=none"}}


@pytest.mark.parametrize(
    ("codec", "settings"),
    [
        ("x264", "keyint=250"),
        ("x264", "keyint=12:b-adapt=0"),
        ("x264", "keyint=12:open-gop=1:b-adapt=0"),
        ("x264", "keyint=12:intra-refresh=1"),
        ("x264", "interlaced=1"),
        ("x265", "keyint=12:rd=1"),
        ("x265", "keyint=12:open-gop=0:b-adapt=0:temporal-layers=3:rd=1"),
    ],
)
@pytest.mark.parametrize("fps", [0.3, 1, 3])
def test_skipping_frames_changes_no_pixel(codec, settings, fps):
    clip = write_clip("clip.mp4", panning(60), **encoded_as(codec, settings))
    every, (sampled, errors) = read(clip)[0], read(clip, fps)
    assert (len(sampled), errors) == (np.ceil(6 * fps), [])
    assert all(np.array_equal(frame, every[time]) for time, frame in sampled.items())


@pytest.mark.parametrize("codec", ["x264", "x265"])
def test_frames_that_are_not_sampled_are_not_converted_and_few_are_decoded(codec, classifier, monkeypatch):
    clip = write_clip("clip.mp4", panning(90), rate=30, **encoded_as(codec, "keyint=30:open-gop=0"))
    converted, decoded, convert, takes = [], [], pictures.picture_of, Sampler.takes
    monkeypatch.setattr(pictures, "picture_of", lambda *given: converted.append(1) or convert(*given))
    monkeypatch.setattr(Sampler, "takes", lambda *given: decoded.append(1) or takes(*given))
    assert [row.time for row in classifier.classify(clip)] == [0, 1, 2]
    assert len(converted) == 3
    assert len(decoded) < 15


@pytest.mark.parametrize("ending", CONTAINERS)
@pytest.mark.parametrize("fps", [0, 1])
@pytest.mark.parametrize("harm", ["cut", "zeroed end", "hole"])
def test_a_harmed_file_gives_its_good_frames_and_then_an_error(ending, fps, harm):
    options = {"g": "10"} | ({"qmin": "4", "qmax": "4"} if ending == "avi" else {})  # even frame sizes
    muxer = INDEX_FIRST if ending in ("mp4", "mov") else None
    clip = write_clip(f"clip.{ending}", panning(60, (160, 120)), options=options, muxer=muxer)
    whole, content = read(clip)[0], clip.read_bytes()
    kept, lost = len(content) * 6 // 10, len(content) // (6 if harm == "hole" else 1)
    rest = b"" if harm == "cut" else bytes(len(content[kept : kept + lost])) + content[kept + lost :]
    clip.write_bytes(content[:kept] + rest)
    frames, (error,) = read(clip, fps)
    assert "cut off or damaged" in error
    assert {0, 1, 2} <= set(frames) < set(whole)
    if harm == "cut":
        assert all(np.array_equal(frame, whole[time]) for time, frame in frames.items())
    if harm == "hole" and ending in ("mp4", "mov"):
        assert 5 in frames


@pytest.mark.parametrize("ending", CONTAINERS)
def test_a_cameras_trailer_is_no_damage(ending):
    clip = write_clip(f"clip.{ending}", panning(5))
    clip.write_bytes(clip.read_bytes() + b"\xff\xfe GPS data" * 9)
    assert read(clip)[1] == []


@pytest.mark.parametrize(
    ("ending", "muxer"),
    [("mkv", None), ("mkv", {"live": "1"}), ("mp4", None), ("mp4", {"movflags": "frag_keyframe+delay_moov"})],
)
def test_longer_sound_and_streamed_files_are_no_damage(ending, muxer):
    frames, errors = read(write_clip(f"clip.{ending}", panning(15), sound=4, muxer=muxer), 1)
    assert (len(frames), errors) == (2, [])


def test_sound_alone_has_no_video_track_even_with_cover_art():
    with av.open("plain.mp4", "w") as file:
        add_sound(file, 1)

    def as_cover(track):
        track.disposition = av.stream.Disposition.attached_pic

    write_clip("cover.mp4", panning(1), codec="png", pixels="rgb24", sound=1, prepare=as_cover)
    with av.open("cover.mp4") as file:
        assert file.streams.video
    assert read("plain.mp4") == read("cover.mp4") == ({}, ["it has no video track"])


def test_what_is_no_video_says_so():
    whole = write_clip("clip.mp4", panning(25)).read_bytes()
    Path("headless.mp4").write_bytes(whole[: len(whole) // 2])
    Path("empty.mp4").touch()
    os.mkfifo("pipe.mp4")
    assert "header is cut off" in read("headless.mp4")[1][0]
    assert read("empty.mp4")[1] == ["the file is empty"]
    assert read("pipe.mp4")[1] == ["not a regular file"]


def test_a_huge_frame_is_refused_by_its_header(monkeypatch):
    monkeypatch.setattr(ffmpeg, "MAX_FRAME_PIXELS", 96 * 64 - 1)
    assert "96 x 64 pixels is over the limit" in read(write_clip("clip.mp4", panning(1)))[1][0]


def test_a_playlist_in_disguise_opens_nothing_else(web):
    write_clip("other.ts", panning(5))
    Path("concat.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    Path("list.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://{web.place}/other.ts\n"
    )
    Path("list.ts").write_bytes(Path("list.m3u8").read_bytes() + b"\0")
    for name in ("concat.mp4", "list.m3u8", "list.ts"):
        frames, (error,) = read(name)
        assert not frames
        assert "not a video in a supported format" in error
    assert web.requests == []


@pytest.mark.parametrize("name", ["concat:a.mp4", "12:30 %d?.mp4", "caf\udce9.mp4"], ids=range(3))
def test_any_file_name_is_only_a_name(name):
    write_clip("clip.mp4", panning(2)).rename(name)
    assert list(read(name)[0]) == [0, 0.1]


def test_a_trimmed_clip_starts_where_players_start_it():
    clip = write_clip("clip.mp4", panning(30), times=[number / 10 - 0.5 for number in range(30)])
    every, sampled = read(clip)[0], read(clip, 1)[0]
    assert (list(every), list(sampled)) == (TENTHS, [0, 1, 2])
    assert np.array_equal(every[1], sampled[1])


def test_videos_are_found_among_photos_by_ending_or_content(classifier, photos):
    Path("mixed").mkdir()
    write_clip("mixed/a.MOV", [scene("rocket")] * 12, format="mov")
    Image.open(photos / "cat.jpg").save("mixed/b.heic")
    write_clip("mixed/c", [scene("astronaut")], format="matroska")
    Image.open(photos / "cat.jpg").save("mixed/d.mp4", "AVIF")
    with av.open("mixed/e.m4a", "w") as file:
        add_sound(file, 1)
    Path("mixed/f.cr3").write_bytes(struct.pack(">I", 24) + b"ftypcrx " + bytes(12))
    skipped = classifier.skipped
    assert [(row.source[6:], row.time, row.label) for row in classifier.classify("mixed")] == [
        ("a.MOV", 0, "rocket"),
        ("a.MOV", 1, "rocket"),
        ("b.heic", None, "cat"),
        ("c", 0, "astronaut"),
        ("d.mp4", None, "cat"),
    ]
    assert classifier.skipped - skipped == 2


def test_a_title_in_another_encoding_is_no_fault():
    clip = write_clip("clip.mkv", panning(2), prepare=lambda track: track.metadata.update(title="cafe!"))
    clip.write_bytes(clip.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    frames, errors = read(clip)
    assert (list(frames), errors) == ([0, 0.1], [])
