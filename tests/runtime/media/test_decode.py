import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageColor, ImageDraw
from PIL.PngImagePlugin import PngInfo

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.decode import decode
from zsl_runtime.media.region import Region

RECIPE = ImageRecipe(32, 32, "bilinear")
WHITE = [255, 255, 255]
CORNERS = np.array([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [220, 220, 60]]], np.uint8)
PICTURE = CORNERS.repeat(48, axis=0).repeat(64, axis=1)
# What a camera stores for each orientation, given the upright picture.
STORED = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: lambda upright: upright.swapaxes(0, 1),
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).swapaxes(0, 1),
    8: lambda upright: np.rot90(upright, -1),
}


def corners_of(path):
    return decode(str(path), RECIPE)[np.ix_([4, 27], [4, 27])].astype(int)


def write_png(name, width, height, depth, colour_type, scanlines, key=None):
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))]
    chunks += [(b"tRNS", key)] if key else []
    chunks += [(b"IDAT", zlib.compress(scanlines)), (b"IEND", b"")]
    body = b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
    Path(name).write_bytes(b"\x89PNG\r\n\x1a\n" + body)


@pytest.mark.parametrize("ending", ["jpg", "png", "gif", "bmp", "tif", "webp", "avif", "heic", "ppm", "jp2"])
def test_formats(ending):
    Image.fromarray(PICTURE).save(f"a.{ending}")
    np.testing.assert_allclose(corners_of(f"a.{ending}"), CORNERS, atol=8)
    np.testing.assert_array_equal(
        decode(Path(f"a.{ending}").read_bytes(), RECIPE), decode(f"a.{ending}", RECIPE)
    )


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp", "avif", "heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_orientations(orientation, ending):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(STORED[orientation](PICTURE)).save(f"a.{ending}", exif=exif.tobytes())
    np.testing.assert_allclose(corners_of(f"a.{ending}"), CORNERS, atol=8)


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(("mode", "ending"), [("L", "tif"), ("RGBA", "tif"), ("RGB", "png")])
def test_a_tagged_photo_gives_the_pixels_of_an_upright_one(orientation, mode, ending, photos):
    upright = np.asarray(Image.open(photos / "cat.jpg").convert(mode))
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(STORED[orientation](upright)).save(f"a.{ending}", exif=exif.tobytes())
    np.testing.assert_array_equal(decode(f"a.{ending}", RECIPE), decode(upright, RECIPE))


def test_a_huge_photo_is_turned_too():
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(STORED[6](PICTURE)).resize((5000, 6500)).save("a.jpg", exif=exif.tobytes())
    np.testing.assert_allclose(corners_of("a.jpg"), CORNERS, atol=8)


def test_broken_metadata_does_not_hide_the_photo():
    Image.fromarray(PICTURE).save("a.png", exif=b"Exif\0\0nonsense", icc_profile=b"nonsense")
    np.testing.assert_array_equal(corners_of("a.png"), CORNERS)


@pytest.mark.parametrize(("mode", "ending"), [("CMYK", "jpg"), ("CMYK", "tif"), ("P", "png"), ("L", "jpg")])
def test_colour_modes(mode, ending):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(f"a.{ending}")
    expected = (CORNERS @ [0.299, 0.587, 0.114])[..., None].repeat(3, axis=2) if mode == "L" else CORNERS
    np.testing.assert_allclose(corners_of(f"a.{ending}"), expected, atol=4)


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    renamed = swapped.replace("sRGB".encode("utf-16-be"), "BGR ".encode("utf-16-be"))
    Image.fromarray(PICTURE[..., ::-1]).save("a.png", icc_profile=renamed)
    np.testing.assert_allclose(corners_of("a.png"), CORNERS, atol=2)


@pytest.mark.parametrize(
    ("ending", "dtype", "white"),
    [
        ("png", "<u2", 65535),
        ("tif", "<u2", 65535),
        ("tif", ">u2", 65535),
        ("pgm", "<u2", 65535),
        ("tif", "<f4", 1),
        ("tif", "<i4", 255),
    ],
)
def test_deep_grey_is_scaled_not_clipped(ending, dtype, white):
    Image.fromarray((PICTURE[..., 0] / 255 * white).astype(dtype)).save(f"a.{ending}")
    np.testing.assert_allclose(corners_of(f"a.{ending}")[..., 1], CORNERS[..., 0], atol=1)


@pytest.mark.parametrize("ending", ["png", "webp", "tif", "avif", "heic"])
def test_transparency_is_composited_on_white(ending):
    alpha = np.array([[0, 128], [255, 255]], np.uint8).repeat(48, axis=0).repeat(64, axis=1)
    Image.fromarray(np.dstack([PICTURE, alpha])).save(f"a.{ending}")
    np.testing.assert_allclose(corners_of(f"a.{ending}"), [[WHITE, [147, 227, 147]], CORNERS[1]], atol=8)


@pytest.mark.parametrize("ending", ["png", "gif"])
def test_a_transparent_palette_entry_is_white(ending):
    image = Image.fromarray(PICTURE).quantize(4)
    image.save(f"a.{ending}", transparency=image.getpixel((0, 0)))
    np.testing.assert_array_equal(corners_of(f"a.{ending}"), [[WHITE, CORNERS[0, 1]], CORNERS[1]])


@pytest.mark.parametrize(
    ("depth", "colour_type", "keyed_then_other", "key", "other"),
    [
        (1, 0, b"\x80", b"\0\1", 0),
        (2, 0, b"\x60", b"\0\1", 170),
        (4, 0, b"\x38", b"\0\3", 136),
        (8, 0, b"\x10\x80", b"\0\x10", 128),
        (16, 0, b"\x10\x01\x80\x80", b"\x10\x01", 128),
        (8, 2, b"\1\2\3\x80\x80\x80", b"\0\1\0\2\0\3", 128),
        (16, 2, b"\x10\1\x20\2\x30\3" + b"\x80" * 6, b"\x10\1\x20\2\x30\3", 128),
    ],
)
def test_a_colour_key_is_white_at_every_depth(depth, colour_type, keyed_then_other, key, other):
    write_png("a.png", 2, 1, depth, colour_type, b"\0" + keyed_then_other, key)
    np.testing.assert_array_equal(corners_of("a.png")[0], [WHITE, [other] * 3])


def test_an_animation_gives_its_first_frame():
    Image.fromarray(PICTURE).save("a.gif", save_all=True, append_images=[Image.fromarray(255 - PICTURE)])
    np.testing.assert_array_equal(corners_of("a.gif"), CORNERS)


def test_content_decides_the_format():
    Image.fromarray(PICTURE).save("a.JPG", "PNG")
    np.testing.assert_array_equal(corners_of("a.JPG"), CORNERS)


@pytest.mark.parametrize("ending", ["jpg", "png", "gif", "bmp", "tif", "webp", "avif", "heic"])
def test_half_a_file_is_an_error(ending, photos):
    path = Path(f"a.{ending}")
    Image.open(photos / "cat.jpg").save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError):
        corners_of(path)


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(200_000)], ids=["end marker", "zeros"])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_half_a_jpeg_is_not_filled_in(ending, mode, photos):
    Image.open(photos / "cat.jpg").convert(mode).save("a.jpg")
    whole = Path("a.jpg").read_bytes()
    Path("a.jpg").write_bytes(whole[: len(whole) // 2] + ending)
    with pytest.raises(ImageError, match="truncated"):
        corners_of("a.jpg")


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}]
)
@pytest.mark.parametrize("padding", [0, 100])
def test_a_jpeg_that_really_is_grey_is_read(options, padding):
    Image.new("RGB", (301, 203), (128, 128, 128)).save("a.jpg", **options)
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes() + bytes(padding))
    np.testing.assert_array_equal(corners_of("a.jpg"), 128)


@pytest.mark.parametrize("size", [(16_000, 16_000), (60_000, 60_000), (200_000, 1)])
def test_an_oversized_image_is_refused_from_its_header(size):
    write_png("a.png", *size, 8, 0, b"")
    with pytest.raises(ImageError, match="limit of 250 megapixels"):
        corners_of("a.png")


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read():
    Image.new("L", (16_384, 12_288), 77).save("a.jpg")
    np.testing.assert_allclose(corners_of("a.jpg"), 77, atol=1)


def test_the_import_leaves_pillows_limits_alone():
    limits = "(Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)"
    script = (
        f"from PIL import Image, PngImagePlugin; before = {limits}; "
        f"import zsl_runtime.media.decode, zsl_runtime.media.readers.png; assert {limits} == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("ending", ["jpg", "png", "gif", "bmp", "avif", "heic", "ppm", "jp2"])
def test_the_programs_limit_on_pixels_neither_counts_nor_changes(ending, monkeypatch):
    Image.fromarray(PICTURE).save(f"a.{ending}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    part = decode(f"a.{ending}", RECIPE, Region.parse("0,0,50,40"))
    np.testing.assert_allclose(part[16, 16], CORNERS[0, 0], atol=8)
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("add", [PngInfo.add_text, PngInfo.add_itxt])
def test_a_png_with_megabytes_of_text_is_read(add):
    text, exif = PngInfo(), Image.Exif()
    add(text, "XML:com.adobe.xmp", "history " * 500_000, zip=True)
    exif[274] = 6
    Image.fromarray(STORED[6](PICTURE)).save("a.png", pnginfo=text, exif=exif)
    np.testing.assert_array_equal(corners_of("a.png"), CORNERS)


def drawing(ink, outline=None, size=96):
    picture = Image.new("RGBA", (size, size))
    ImageDraw.Draw(picture).ellipse([size / 4] * 2 + [size * 3 / 4] * 2, ink, outline, size // 30)
    return picture


@pytest.mark.parametrize("ending", ["png", "gif", "webp", "tif"])
@pytest.mark.parametrize(
    ("ink", "outline", "background"),
    [
        ("white", None, 0),
        ("#c8c8c8", None, 0),
        ("lightyellow", None, 0),
        ("black", None, 255),
        ("red", None, 255),
        ("white", "black", 255),
        ("navy", "white", 255),  # a cut-out with a fringe
    ],
)
def test_a_drawing_stands_out_from_its_background(ink, outline, background, ending):
    drawing(ink, outline).save(f"a.{ending}", lossless=True)
    pixels = decode(f"a.{ending}", RECIPE)
    assert (pixels[0, 0].tolist(), tuple(pixels[16, 16])) == ([background] * 3, ImageColor.getrgb(ink))


def test_white_and_black_ink_both_show():
    pixels = decode(np.hstack([drawing("white"), drawing("black")]), RECIPE)
    assert pixels[16, [8, 16, 24], 0].tolist() == [255, 128, 0]


def test_thin_white_lines_on_a_large_page_show():
    page = np.zeros((1500, 1500, 4), np.uint8)
    page[701] = 255
    assert np.ptp(decode(page, RECIPE)) > 0


def test_a_pipe_is_refused_without_waiting():
    os.mkfifo("a.jpg")
    with pytest.raises(ImageError, match="not a regular file"):
        corners_of("a.jpg")


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["jpg", "png", "gif", "webp", "tif", "bmp", "ppm"]),
    st.dictionaries(st.integers(0, 200), st.integers(0, 255), max_size=4),
)
def test_any_damage_gives_pixels_or_an_image_error(ending, damage):
    path = Path(f"a.{ending}")
    Image.fromarray(PICTURE).save(path)
    content = bytearray(path.read_bytes())
    for position, value in damage.items():
        content[position % len(content)] = value
    path.write_bytes(content)
    try:
        assert decode(str(path), RECIPE).shape == (32, 32, 3)
    except ImageError as error:
        assert damage and str(error)
