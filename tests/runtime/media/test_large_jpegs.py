"""Reduced-size decoding. With a small recipe, files of a few hundred pixels count as large."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.media.decode import decode, upright_copy
from zsl_runtime.media.jpeg import huffman, loading
from zsl_runtime.media.jpeg.eighth import decode_eighth
from zsl_runtime.media.region import Region

pytestmark = pytest.mark.slow

RECIPE = ImageRecipe(24, 16, "bilinear")
PHOTO = Image.fromarray(data.astronaut()).resize((1003, 757))  # the last blocks are partly outside it


def jpeg_of(picture, **options):
    file = io.BytesIO()
    picture.save(file, "JPEG", **options)
    return file.getvalue()


def in_full(path, *how):
    return decode(upright_copy(Image.open(path)), *how).astype(int)


@given(
    st.tuples(st.integers(8, 90), st.integers(8, 90)),
    st.sampled_from([5, 50, 90, 100]),
    st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]),
    st.booleans(),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([0, 8, 255]),
)
def test_the_block_means_are_libjpegs(size, quality, subsampling, optimize, restart, noise):
    grain = np.random.default_rng(0).integers(0, noise + 1, (*size[::-1], 1), np.uint8)
    # libjpeg keeps more of subsampled colour than its block means.
    smooth = PHOTO.resize(size) if subsampling == "4:4:4" else PHOTO.resize(size).convert("L").convert("RGB")
    options = {"subsampling": subsampling, "optimize": optimize, "restart_marker_blocks": restart}
    content = jpeg_of(Image.fromarray(np.asarray(smooth) + grain), quality=quality, **options)
    expected = Image.open(io.BytesIO(content))
    expected.draft(None, (size[0] // 8, size[1] // 8))
    np.testing.assert_allclose(np.array(decode_eighth(content, size), int), np.array(expected, int), atol=1)


def test_colours_are_rounded_as_by_libjpeg():
    content = jpeg_of(PHOTO, subsampling="4:4:4")
    expected = Image.open(io.BytesIO(content))
    expected.draft(None, (PHOTO.width // 8, PHOTO.height // 8))
    assert np.mean(np.array(decode_eighth(content, PHOTO.size)) != np.array(expected)) < 0.01


@settings(max_examples=150)
@given(
    st.dictionaries(st.integers(0, 1500), st.integers(0, 255), min_size=1, max_size=5), st.integers(0, 1500)
)
def test_damage_never_takes_the_kernels_out_of_bounds(damage, cut):
    """Run as plain Python, where a bad index raises."""
    content = bytearray(jpeg_of(PHOTO.resize((40, 24)), restart_marker_blocks=2, optimize=True))
    for place, value in damage.items():
        content[place % len(content)] = value
    content[cut:-2] = b""
    faults = []

    def watched(kernel):
        def run(*arguments):
            try:
                with np.errstate(over="ignore"):
                    return kernel.py_func(*arguments)
            except IndexError as fault:
                faults.append(fault)
                raise

        return run

    picture = decode_eighth(bytes(content), (40, 24))
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_unstuff", "_refill", "_read"):
            patch.setattr(huffman, name, watched(getattr(huffman, name)))
        assert decode_eighth(bytes(content), (40, 24)) == picture
    assert not faults


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    "region", [None, "0.1,0.2,0.6,0.5", "420,30,300,330", "500,600,200,150", "3,5,40,30"]
)
@pytest.mark.parametrize("edge", [None, 26])
def test_turns_regions_and_crops_match_the_full_decode(orientation, region, edge):
    exif = Image.Exif()
    exif[274] = orientation
    PHOTO.save("a.jpg", exif=exif, quality=90, subsampling="4:4:4")
    how = ImageRecipe(24, 16, "bilinear", edge), region and Region.parse(region)
    assert np.abs(decode("a.jpg", *how) - in_full("a.jpg", *how)).mean() < 2


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("RGB", {"progressive": True}), ("RGB", {"keep_rgb": True}), ("L", {}), ("CMYK", {})],
)
def test_every_kind_is_reduced_alike(mode, options):
    PHOTO.convert(mode).save("a.jpg", **options)
    assert 0 < np.abs(decode("a.jpg", RECIPE) - in_full("a.jpg", RECIPE)).mean() < 1.5


def test_a_phones_second_picture_and_trailer_are_passed_over():
    PHOTO.save("a.jpg")
    PHOTO.save("b.jpg", "MPO", save_all=True, append_images=[PHOTO.rotate(180)])
    Path("b.jpg").write_bytes(Path("b.jpg").read_bytes() + b"a video")
    np.testing.assert_array_equal(decode("b.jpg", RECIPE), decode("a.jpg", RECIPE))


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9", bytes(200_000)], ids=["none", "end marker", "zeros"])
def test_half_a_large_jpeg_is_an_error(ending):
    whole = jpeg_of(PHOTO)
    Path("a.jpg").write_bytes(whole[: len(whole) // 2] + ending)
    with pytest.raises(ImageError, match="truncated"):
        decode("a.jpg", RECIPE)


KINDS = [{}, {"optimize": True}, {"restart_marker_rows": 1}, {"progressive": True}]
TRAILERS = {"none": b"", "zeros": bytes(5000), "data": np.random.default_rng(0).bytes(3000) + b"SEFT"}


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("size", [(60, 45), (400, 300)])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read(size, trailer, options):
    whole = jpeg_of(PHOTO.resize(size), subsampling="4:4:4", **options)
    pixels = decode(whole[:-2] + TRAILERS[trailer], RECIPE)
    np.testing.assert_allclose(pixels.astype(int), decode(whole, RECIPE), atol=1)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_cut_off_jpeg_is_an_error_whatever_follows(share, trailer, options):
    whole = jpeg_of(PHOTO, **options)
    with pytest.raises(ImageError, match="truncated"):
        decode(whole[: int(share * len(whole))] + TRAILERS[trailer], RECIPE)


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:0"])
@pytest.mark.parametrize("region", [None, "500,500,200,200", "800,550,100,100", "400,180,40,30"])
def test_a_very_large_progressive_jpeg_is_built_on_its_first_scan(region, subsampling, monkeypatch):
    region = region and Region.parse(region)
    content = jpeg_of(PHOTO, progressive=True, subsampling=subsampling, quality=90)
    by_libjpeg = decode(content, RECIPE, region).astype(int)
    monkeypatch.setattr(loading, "_MOST_PROGRESSIVE_PIXELS", 0)
    assert 0 < np.abs(decode(content, RECIPE, region) - by_libjpeg).mean() < 3
    with pytest.raises(ImageError, match="truncated"):
        decode(content[: len(content) // 2], RECIPE)


def test_a_damaged_kernel_cache_costs_no_photo(monkeypatch):
    PHOTO.save("a.jpg")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path("kernels").absolute()))
    script = (
        "from zsl_runtime.media.decode import ImageRecipe, decode; "
        "print(decode('a.jpg', ImageRecipe(24, 16, 'bilinear')).mean())"
    )
    before = float(subprocess.check_output([sys.executable, "-c", script]))
    assert [index.write_bytes(b"") for index in Path("kernels").rglob("*.nbi")]
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(before, abs=0.5)


def test_a_region_outside_is_refused_in_the_files_own_pixels():
    PHOTO.save("a.jpg")
    with pytest.raises(ImageError, match="1003 x 757"):
        decode("a.jpg", RECIPE, Region.parse("500,0,600,700"))


def test_the_encoder_sees_a_12_megapixel_photo_as_in_full_and_a_small_one_exactly(pretrained):
    encoder = ImageEncoder(pretrained)
    PHOTO.save("small.jpg")
    np.testing.assert_array_equal(decode("small.jpg", encoder.recipe), in_full("small.jpg", encoder.recipe))
    Image.fromarray(data.coffee()).resize((4032, 3024)).save("large.jpg", quality=92)
    reduced, full = decode("large.jpg", encoder.recipe), in_full("large.jpg", encoder.recipe).astype(np.uint8)
    assert encoder.encode(reduced) @ encoder.encode(full) >= 0.995
