import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from skimage import data

from frames import stamped
from zsl_runtime.media.banners import without_banners


def as_input(image, side=224):
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("bar", [None, "black", "white"])
@pytest.mark.parametrize("at_top", [False, True])
@pytest.mark.parametrize(("height", "side"), [(0.035, 224), (0.07, 224), (0.05, 384)])
def test_a_line_of_text_is_blacked_out_and_little_else(bar, at_top, height, side):
    photo = Image.fromarray(data.rocket())
    banners = [stamped(photo, text, height, at_top, bar) for text in ("DEER TRAIL 12C", "BEAR CREEK 03:12")]
    first, second = (without_banners(as_input(banner, side)) for banner in banners)
    is_black = ~first.any(axis=(1, 2))
    assert is_black[0 if at_top else -1]
    assert is_black.mean() < 2 * height + 0.02
    np.testing.assert_array_equal(first[~is_black], as_input(banners[0], side)[~is_black])
    left = ~is_black & second.any(axis=(1, 2))
    np.testing.assert_array_equal(first[left], second[left])


@pytest.mark.parametrize("photo", [data.chelsea, data.rocket, data.coffee, data.grass, data.brick])
def test_a_photo_without_one_is_left_alone(photo):
    pixels = as_input(Image.fromarray(photo()).convert("RGB"))
    assert without_banners(pixels) is pixels


@given(arrays(np.uint8, st.tuples(st.integers(1, 120), st.integers(1, 40), st.just(3))))
def test_the_middle_of_any_picture_is_kept(pixels):
    middle = np.s_[len(pixels) // 4 : -len(pixels) // 4]
    np.testing.assert_array_equal(without_banners(pixels)[middle], pixels[middle])
