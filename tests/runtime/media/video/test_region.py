from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from clips import scene, write_clip
from zsl_edge import ZslError
from zsl_runtime.media.region import Region


def test_a_region_is_part_of_the_upright_photo_or_frame(classifier):
    both = np.hstack([scene("cat"), scene("rocket")])
    sideways = np.ascontiguousarray(np.rot90(both))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(sideways).save("both.jpg", exif=exif)
    write_clip("both.mp4", [sideways], prepare=lambda track: track.set_display_rotation(-90))
    sources = [both, "both.jpg", "both.mp4"]
    assert [row.label for row in classifier.classify(sources, region=(0, 0, 320, 240))] == ["cat"] * 3
    assert [row.label for row in classifier.classify(sources, region="0.5,0,0.5,1")] == ["rocket"] * 3
    (part,), (whole,) = (
        classifier.classify(both, region="320, 0, 320, 240"),
        classifier.classify(scene("rocket")),
    )
    assert part == replace(whole, box=(0.5, 0, 0.5, 1))


def test_a_region_outside_the_picture_is_one_error_row_a_source(classifier):
    clip = write_clip("clip.mp4", [scene("cat")] * 3)
    rows = list(classifier.classify([clip, clip, scene("cat")], fps=0, region=(1, 0, 320, 240)))
    assert [row.error for row in rows] == ["the region reaches outside the picture's 320 x 240 pixels"] * 3


@pytest.mark.parametrize(
    "region",
    [
        "",
        "1,2,3",
        "1,2,3,4,5",
        "a,b,c,d",
        "0,0,0,9",
        "-1,0,9,9",
        "0,0,inf,9",
        "nan,0,9,9",
        "0.5,0,90,90",
        ".5,.5,1,1",
        7,
    ],
)
def test_a_bad_region_is_refused_before_the_first_row(classifier, region):
    with pytest.raises(ZslError, match="`region`"):
        classifier.classify([], region=region)


spans = st.lists(st.integers(0, 1000), min_size=2, max_size=2, unique=True).map(sorted)


@given(spans, spans, st.integers(1, 500), st.integers(1, 500))
def test_fractions_fit_any_picture_to_within_a_pixel(across, down, width, height):
    thousandths = [across[0], down[0], across[1] - across[0], down[1] - down[0]]
    left, top, right, bottom = Region.parse([value / 1000 for value in thousandths]).box(width, height)
    assert 0 <= left < right <= width and 0 <= top < bottom <= height
    assert (right - left, bottom - top) == pytest.approx(
        (thousandths[2] * width / 1000, thousandths[3] * height / 1000), abs=1.001
    )
