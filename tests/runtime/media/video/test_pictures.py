from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import Image

from clips import MATRICES, read, scene, write_clip
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.media.decode import decode_parts
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.files import read_video
from zsl_runtime.media.video.pictures import decode_frame

LOSSLESS = {"qp": "0"}
# Saturated colours show a wrong matrix, and black and white a wrong range.
COLOURS = np.uint8([[220, 30, 30], [30, 200, 40], [40, 40, 220], [0, 0, 0], [255, 255, 255], [128, 128, 128]])
BARS = np.tile(COLOURS.repeat(16, axis=0), (64, 1, 1))


def bar_colours(clip):
    return read(clip)[0][0][32, 8::16].astype(int)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("span", ["MPEG", "JPEG"])
def test_range_matrix_and_depth_follow_their_tags(pixels, matrix, span):
    clip = write_clip("clip.mp4", [BARS], options=LOSSLESS, pixels=pixels, matrix=matrix, span=span)
    if pixels == "yuv444p":  # the file really holds what its tags say
        with av.open(clip) as file:
            luma = next(file.decode()).planes[0]
        red, blue = {"BT.601": (0.299, 0.114), "BT.709": (0.2126, 0.0722), "BT.2020": (0.2627, 0.0593)}[
            matrix
        ]
        level = COLOURS[0] @ [red, 1 - red - blue, blue]
        assert bytes(luma)[8] == pytest.approx(level if span == "JPEG" else 16 + level * 219 / 255, abs=1)
    assert np.abs(bar_colours(clip) - COLOURS).max() <= 2


def test_untagged_video_and_mjpeg_keep_their_colours():
    untagged = write_clip("clip.mp4", [BARS], options=LOSSLESS)
    mjpeg = write_clip("clip.avi", [BARS], codec="mjpeg", pixels="yuvj420p")
    assert max(np.abs(bar_colours(clip) - COLOURS).max() for clip in (untagged, mjpeg)) <= 3


def test_hdr10_is_not_left_washed_out():
    """The clip is made by the formulas of BT.2087 and BT.2100, with white at 203 cd/m2."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = ((scene("cat") / 255) ** 2.4 @ to_bt2020.T * 203 / 10_000) ** 0.1593017578125
    signal = np.uint8(np.rint(255 * ((0.8359375 + 18.8515625 * light) / (1 + 18.6875 * light)) ** 78.84375))

    def tag(track):
        track.codec_context.color_trc = ColorTrc.SMPTE2084
        track.codec_context.color_primaries = ColorPrimaries.BT2020

    clip = write_clip("clip.mp4", [signal], pixels="yuv420p10le", matrix="BT.2020", prepare=tag)
    assert np.abs(read(clip)[0][0] - scene("cat").astype(int)).mean() < 8  # untreated, 23


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_rotation_and_mirroring_are_applied(degrees, mirrored):
    upright = scene("astronaut", (96, 64))
    stored = np.ascontiguousarray(np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90))
    clip = write_clip(
        "clip.mov",
        [stored],
        codec="png",
        pixels="rgb24",
        prepare=lambda track: track.set_display_rotation(degrees, hflip=mirrored),
    )
    assert np.array_equal(read(clip)[0][0], upright)


def test_pixels_are_made_square():
    def widen(track):
        track.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read(write_clip("clip.mp4", [BARS], prepare=widen))[0][0].shape == (64, 144, 3)


def turn_and_widen(track):
    track.set_display_rotation(90, hflip=True)
    track.codec_context.sample_aspect_ratio = Fraction(4, 3)


def tag_as_hlg(track):
    track.codec_context.color_trc = ColorTrc.ARIB_STD_B67


@pytest.mark.parametrize("recipe", [ImageRecipe(64, 48, "bilinear"), ImageRecipe(56, 56, "bicubic", 64)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"matrix": "BT.709", "span": "JPEG"},
        {"prepare": turn_and_widen},
        {"pixels": "yuv420p10le", "matrix": "BT.2020", "prepare": tag_as_hlg},
    ],
)
def test_a_large_frame_is_shrunk_first_to_nearly_the_same_pixels(recipe, settings):
    frame = next(read_video(str(write_clip("clip.mp4", [scene("astronaut")], **settings)), 1)).content
    regions = [None, Region(31, 17, 151, 201), Region(20, 8, 200, 232), Region(0, 0, 999, 9)]
    quick, exact = decode_frame(frame, recipe, regions), decode_parts(frame(), recipe, regions)
    assert (quick.info, str(quick.parts[-1])) == (exact.info, str(exact.parts[-1]))
    errors = np.array(quick.parts[:-1], int) - np.array(exact.parts[:-1])
    assert 0 < np.abs(errors).mean(axis=(1, 2, 3)).max() < 4
    assert np.abs(errors.mean(axis=(1, 2))).max() < (3 if settings.get("prepare") is tag_as_hlg else 1)


def test_a_frame_and_the_same_picture_as_a_png_give_the_same_row(classifier):
    picture = scene("cat", (640, 360))
    Image.fromarray(picture).save("cat.png")
    write_clip("rgb.mkv", [picture], codec="ffv1", pixels="bgr0")
    write_clip("yuv.mp4", [picture], options=LOSSLESS, matrix="BT.709")
    photo, rgb, yuv = classifier.classify(["cat.png", "rgb.mkv", "yuv.mp4"])
    assert replace(rgb, source="cat.png", time=None) == photo
    assert (yuv.label, yuv.score, yuv.fit) == pytest.approx((photo.label, photo.score, photo.fit), abs=0.01)
