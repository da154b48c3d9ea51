import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from skimage import data

from frames import blank, dimmed, stamped
from zsl_runtime.media.blank import is_blank


def seems_blank(image, side=224):
    return is_blank(np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)))


@given(
    shade=st.integers(0, 255) | st.tuples(*[st.integers(20, 200)] * 3),
    noise=st.sampled_from([0, 2, 10, 40]),
    vignette=st.sampled_from([0, 0.1, 0.3]),
    quality=st.sampled_from([60, 90]),
    stamp_at_top=st.none() | st.booleans(),
)
def test_any_shade_with_noise_a_vignette_and_a_timestamp_is_blank(
    shade, noise, vignette, quality, stamp_at_top
):
    frame = blank(shade, noise, vignette, quality=quality)
    assert seems_blank(frame if stamp_at_top is None else stamped(frame, "05-17 03:12", at_top=stamp_at_top))


@pytest.mark.parametrize("photo", [data.chelsea, data.astronaut, data.rocket, data.coffee])
def test_a_dim_photo_is_not_blank(photo):
    assert not seems_blank(dimmed(photo(), 0.1))


@pytest.mark.parametrize(
    ("ground", "fill", "radius"),
    [("skyblue", "black", 3), ((0, 120, 0), (120, 0, 0), 30), ("black", "#111", 30)],
)
def test_a_small_faint_or_equally_bright_thing_is_content(ground, fill, radius):
    image = Image.new("RGB", (224, 224), ground)
    ImageDraw.Draw(image).circle((100, 90), radius, fill)
    assert not seems_blank(image)


@pytest.mark.parametrize("side", [28, 60, 384])
def test_any_encoder_size(side):
    assert seems_blank(blank(30, 4), side)
    assert not seems_blank(Image.fromarray(data.chelsea()), side)
