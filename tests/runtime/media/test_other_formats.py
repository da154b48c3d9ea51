"""TIFF with more bands, JPEG XL and camera RAW."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from picture_files import CAT, saved, tiff
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.decode import decode, info_of
from zsl_runtime.media.readers import camera_raw
from zsl_runtime.media.readers.raster import open_raster

FULL_SIZE = ImageRecipe(96, 64, "bilinear")
INFRARED = 255 - CAT[..., :1]


def bands(samples, planar=False, **options):
    if planar:
        return tiff(np.moveaxis(samples, 2, 0), photometric="minisblack", planarconfig="separate", **options)
    return tiff(samples, photometric="minisblack", planarconfig="contig", **options)


@pytest.mark.parametrize("layout", [{}, {"compression": "zlib", "rowsperstrip": 7}, {"tile": (48, 80)}])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "samples", [CAT, np.dstack([CAT, INFRARED]), CAT * np.uint16(257), CAT / np.float32(255)]
)
def test_the_first_three_of_a_few_bands_are_rgb(samples, planar, layout):
    np.testing.assert_array_equal(decode(bands(samples, planar, **layout), FULL_SIZE), CAT)


def test_a_fourth_band_is_not_taken_for_transparency():
    content = tiff(np.dstack([CAT, INFRARED]), photometric="rgb", extrasamples=["unspecified"])
    np.testing.assert_array_equal(decode(content, FULL_SIZE), CAT)


def test_gdals_names_for_the_bands_are_followed():
    items = "".join(
        f'<Item name="COLORINTERP" sample="{band}" role="colorinterp">{name}</Item>'
        for band, name in enumerate(["Blue", "Green", "Red"], 1)
    )
    tag = (42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")
    content = bands(np.dstack([INFRARED, CAT[..., ::-1], INFRARED]), extratags=[tag])
    np.testing.assert_array_equal(decode(content, FULL_SIZE), CAT)


@pytest.mark.parametrize("write", [bands, tiff])
def test_many_unnamed_bands_are_not_guessed_at(write):
    with pytest.raises(ImageError, match="has 6 bands"):
        decode(write(np.dstack([CAT, CAT])), FULL_SIZE)


@pytest.mark.parametrize("usecontainer", [False, True])
@pytest.mark.parametrize(
    "picture", [CAT, CAT[..., 0], np.dstack([CAT, INFRARED])], ids=["rgb", "grey", "rgba"]
)
def test_jpeg_xl(picture, usecontainer):
    content = imagecodecs.jpegxl_encode(picture.copy(), lossless=True, effort=1, usecontainer=usecontainer)
    np.testing.assert_array_equal(decode(content, FULL_SIZE), decode(picture, FULL_SIZE))
    with pytest.raises(ImageError, match="JPEG XL file is cut off"):
        decode(content[: len(content) // 2], FULL_SIZE)


def test_an_animated_jpeg_xl_gives_its_first_frame():
    content = imagecodecs.jpegxl_encode(np.stack([CAT, 255 - CAT]), lossless=True, effort=1)
    np.testing.assert_array_equal(decode(content, FULL_SIZE), CAT)


def test_a_jpeg_xl_made_from_a_jpeg_is_turned():
    exif = Image.Exif()
    exif[274] = 6
    jpeg = saved(np.rot90(CAT), "JPEG", exif=exif, quality=95)
    assert np.abs(decode(imagecodecs.jpegxl_encode_jpeg(jpeg), FULL_SIZE) - CAT.astype(int)).mean() < 4


@given(st.integers(1, 600), st.integers(1, 40))
def test_the_size_in_a_jpeg_xl_header(width, height):
    content = imagecodecs.jpegxl_encode(np.zeros((height, width), np.uint8), lossless=True, effort=1)
    assert open_raster(io.BytesIO(content)).size == (width, height)


def dng(picture, preview, orientation=1, **preview_options):
    """The first picture is a preview, which a TIFF reader would take for the photo."""
    light = np.uint16((picture.repeat(4, axis=0).repeat(4, axis=1) / 255) ** 2.2 * 65535)
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        tags = [(50706, "B", 4, (1, 4, 0, 0)), (50728, "2I", 3, (1,) * 6), (274, "H", 1, orientation)]
        tags += [(tag, "s", 0, "2024:05:06 07:08:09") for tag in (306, 36867)]
        writer.write(preview, subfiletype=1, subifds=1, extratags=tags, metadata=None, **preview_options)
        pattern = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
        writer.write(mosaic, photometric="cfa", extratags=pattern, metadata=None)
    return file.getvalue()


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (6, 1), (3, 2), (8, 3)])
def test_a_dng_is_developed_if_its_preview_is_too_small(orientation, quarter_turns):
    pixels = decode(dng(np.rot90(CAT, quarter_turns), np.zeros((8, 12, 3), np.uint8), orientation), FULL_SIZE)
    assert np.corrcoef(pixels.ravel(), CAT.ravel())[0, 1] > 0.95


def test_a_dng_has_its_date():
    assert info_of(dng(CAT, CAT)).taken == "2024-05-06T07:08:09"


def test_libraw_tells_the_date_where_the_tags_do_not(monkeypatch):
    monkeypatch.setattr(camera_raw, "tiff_time", lambda file: None)
    assert info_of(dng(CAT, CAT)).taken == "2024-05-06T07:08:09"


def test_a_dngs_preview_is_used_if_it_is_large_enough():
    preview = np.rot90(CAT).repeat(2, axis=0).repeat(2, axis=1)
    content = dng(np.rot90(255 - CAT), preview, 6, compression="jpeg", rowsperstrip=1000)
    assert np.abs(decode(content, FULL_SIZE) - CAT.astype(int)).mean() < 5


@pytest.mark.parametrize(
    "start", [b"II*\0\x10\0\0\0CR\2\0", b"\0\0\0\x18ftypcrx ", b"FUJIFILMCCD-RAW ", b"IIU\0"]
)
def test_camera_raw_that_cannot_be_read_is_named(start):
    with pytest.raises(ImageError, match="camera RAW"):
        decode(start + bytes(2000), FULL_SIZE)
