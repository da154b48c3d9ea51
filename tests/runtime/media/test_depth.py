"""Deep samples, whatever part of their range they use."""

import io

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from picture_files import CAT, interlaced_png, png, pnm, tiff
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.media.decode import decode, upright_copy
from zsl_runtime.media.readers.samples import levels_of

FULL_SIZE = ImageRecipe(96, 64, "bilinear")
GREY = CAT[..., 1]
WRITERS = {
    "png": png,
    "tiff": tiff,
    "pnm": pnm,
    "big-endian lzw tiff": lambda samples: tiff(samples, byteorder=">", compression="lzw", predictor=True),
    "jp2": lambda samples: imagecodecs.jpeg2k_encode(samples, level=0),
    "jxl": lambda samples: imagecodecs.jpegxl_encode(samples, lossless=True, effort=1),
}


def assert_shows_the_cat(content, where=np.s_[:]):
    shown = decode(content, FULL_SIZE)[..., 1][where]
    assert shown.std() > 0.9 * GREY[where].std()
    assert np.corrcoef(shown.ravel(), GREY[where].ravel())[0, 1] > 0.98


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("picture", [GREY, CAT], ids=["grey", "colour"])
def test_fewer_bits_in_a_16_bit_file_give_the_same_picture(picture, bits, writer):
    samples = np.rint(picture / 255 * (2**bits - 1)).astype(np.uint16)
    np.testing.assert_array_equal(decode(WRITERS[writer](samples), FULL_SIZE), decode(picture, FULL_SIZE))


@pytest.mark.parametrize("writer", ["png", "tiff", "pnm"])
def test_deep_colour_is_not_lost_in_a_pil_image(writer):
    image = Image.open(io.BytesIO(WRITERS[writer](CAT.astype(np.uint16) * 4)))
    np.testing.assert_allclose(np.asarray(upright_copy(image), int), CAT, atol=1)


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (64, 96)])
def test_an_interlaced_deep_png(size):
    part = CAT[: size[0], : size[1]]
    samples = part.astype(np.uint16) * 257
    np.testing.assert_array_equal(decode(interlaced_png(samples), FULL_SIZE), decode(png(samples), FULL_SIZE))


@pytest.mark.parametrize(
    ("dtype", "offset", "gain"),
    [
        ("u2", 7800, 1.5),
        ("u2", 29300, 4),
        ("i2", -500, 3),
        ("i1", -128, 1),
        ("u4", 10**6, 90),
        ("f4", 20, 0.05),
        ("f8", 0, 1e-6),
    ],
)
def test_measurements_are_stretched(dtype, offset, gain):
    assert_shows_the_cat(tiff((offset + gain * GREY.astype(float)).astype(dtype)))


@pytest.mark.parametrize("faults", [[0, 65535], [16383], range(0, 65535, 2500)])
def test_hot_and_dead_pixels_do_not_flatten_a_thermal_picture(faults):
    counts = 7800 + GREY.astype(np.uint16)
    counts[0, :40] = np.resize(faults, 40)
    assert_shows_the_cat(png(counts), np.s_[1:])


@pytest.mark.parametrize(
    ("dtype", "no_data"),
    [
        ("u2", 0),
        ("u2", 65535),
        ("i2", -32768),
        ("f4", -9999),
        ("f4", np.nan),
        ("f4", -3.4e38),
        ("f8", -1.7e308),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_wide_border_of_no_data_does_not_flatten_the_rest(dtype, no_data):
    heights = 3000 + GREY.astype(dtype)
    heights[:, :50] = no_data
    assert_shows_the_cat(tiff(heights), np.s_[:, 50:])


@pytest.mark.parametrize("opaque", [255, 1023, 65535])
def test_deep_transparency_has_a_scale_apart(opaque):
    samples = np.dstack([CAT.astype(np.uint16) * 4, np.full(GREY.shape, opaque, np.uint16)])
    samples[:8] = 65535, 65535, 65535, 0
    pixels = decode(png(samples), FULL_SIZE)
    np.testing.assert_allclose(pixels[8:].astype(int), CAT[8:], atol=1)
    assert pixels[:8].min() == 255


def test_a_mask_of_two_values_shows():
    assert np.unique(decode(png((GREY > 128).astype(np.uint16)), FULL_SIZE)).tolist() == [0, 255]


@pytest.mark.filterwarnings("error")
@given(arrays(st.sampled_from([np.uint16, np.int32, np.float32]), st.integers(1, 50)))
def test_levels_keep_the_order_of_any_samples(samples):
    ordered = np.sort(samples[~np.isnan(samples)])
    assert (np.diff(levels_of(samples, 65535).to_8_bits(ordered).astype(int)) >= 0).all()
