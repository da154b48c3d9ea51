import numpy as np
import pytest
from PIL import Image, ImageDraw

from zsl_runtime.media.motion import CAMERA_MOVED, Scene, difference, most_alike, small_grey, what_moved

SIZE = 640, 360


def ground(seed=0):
    coarse = np.random.default_rng(seed).uniform(70, 170, (18, 32)).astype(np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(SIZE, Image.Resampling.BICUBIC), float)


def scene(shot, at=None, view=None, light=1.0, draw=None):
    """The subject is 5% of the width across, and `shot` seeds the sensor's noise."""
    pixels = ground() if view is None else view.copy()
    if at:
        pixels[at[1] : at[1] + 32, at[0] : at[0] + 32] = 20
    noise = np.random.default_rng(shot).normal(0, 5, pixels.shape)
    picture = Image.fromarray((pixels * light + noise).clip(0, 255).astype(np.uint8))
    if draw:
        draw(ImageDraw.Draw(picture), np.random.default_rng(shot))
    return Scene(small_grey(picture))


def clock(pen, random):
    pen.rectangle((0, 335, 640, 360), 0)
    pen.text((400, 338), str(random.integers(10**9)), 255, font_size=16)


def rain(pen, random):
    for x, y in random.uniform(0, SIZE, (150, 2)):
        pen.line((x, y, x + 2, y + 12), 170)


def leaves(pen, random):
    for x, y in np.random.default_rng(0).uniform(60, 160, (40, 2)) + random.uniform(-4, 4, (40, 2)):
        pen.ellipse((x, y, x + 12, y + 8), 40)


def assert_is_at(found, x, y):
    assert np.multiply(found.box, SIZE * 2) == pytest.approx((x, y, 32, 32), abs=16)


@pytest.mark.parametrize("draw", [None, clock, rain, leaves])
def test_a_small_subject_is_found_and_what_always_changes_is_not(draw):
    recent = [scene(shot, draw=draw) for shot in range(5)]
    assert what_moved(scene(8, draw=draw), recent) is None
    assert_is_at(what_moved(scene(9, (400, 200), draw=draw), recent), 400, 200)


@pytest.mark.parametrize("light", [0.7, 1.4, np.linspace(0.8, 1.2, SIZE[0])])
def test_changing_light_is_no_movement(light):
    assert what_moved(scene(8, light=light), [scene(0), scene(1)]) is None


def test_the_place_that_a_subject_has_left_is_no_movement():
    recent = [scene(0, (100, 100)), scene(1, (100, 100))]
    assert what_moved(scene(2), recent)
    assert what_moved(scene(2), recent, [scene(3)]) is None


def test_a_subject_that_stands_still_differs_from_other_times():
    still = [scene(shot, (100, 100)) for shot in range(3)]
    assert_is_at(what_moved(still[0], still[1:], [scene(3), scene(4)]), 100, 100)
    assert difference(*still[:2]) < 1 < difference(still[0], scene(3))


@pytest.mark.parametrize("view", [ground(1), np.roll(ground(), 30, 1), np.roll(ground(), 10, 0)])
def test_another_view_has_no_background(view):
    assert what_moved(scene(8, view=view), [scene(0), scene(1)]) is CAMERA_MOVED
    assert what_moved(scene(8), []) is CAMERA_MOVED


def test_backgrounds_are_chosen_by_likeness():
    day, night = [scene(0), scene(1)], [scene(shot, view=ground(1), light=0.3) for shot in (2, 3)]
    assert most_alike(scene(4), [night[0], *day, night[1]], 2) == day
