import numpy as np
import pytest

from clips import noisy, scene
from zsl_runtime.media.motion import Scene, small_grey
from zsl_runtime.media.video.following import Follower

PLACE = scene("rocket") // 2 + 40


def with_things(*lefts, top=120):
    picture = PLACE.copy()
    for left in lefts:
        picture[top : top + 20, left : left + 16] = 230
    return picture


def followed(pictures, seconds=1):
    """The middle of each frame's box, in pixels from the left."""
    follower, middles = Follower(), []
    for number, pixels in enumerate(noisy(pictures, 3)):
        box = follower.find(one := Scene(small_grey(pixels)), number * seconds)
        follower.remember(one, number * seconds)
        middles.append(box and 320 * (box[0] + box[2] / 2))
    return middles


def near(*lefts):
    return [left and pytest.approx(left + 8, abs=6) for left in lefts]


@pytest.mark.parametrize("seconds", [0.2, 1, 5])
def test_a_thing_is_followed_until_it_leaves_however_long_it_stands(seconds):
    lefts = [None] * 6 + [20, 50] + [80] * 20 + [110, 240] + [None] * 6
    assert followed([with_things(left) if left else PLACE for left in lefts], seconds) == near(*lefts)


def test_a_passer_by_does_not_make_it_forget_what_stands():
    passing = range(180, 300, 10)
    stands = [with_things(80)] * 10
    pictures = [PLACE] * 5 + stands + [with_things(80, left) for left in passing] + stands[:2]
    assert followed(pictures)[14:] == near(80, *passing, 80, 80)


def test_what_has_stood_for_ten_minutes_is_background():
    middles = followed([PLACE] * 5 + [with_things(80)] * 15, seconds=60)
    assert middles[14:16] + middles[-2:] == near(80, 80, None, None)


def test_neither_light_nor_a_turn_of_the_camera_is_a_thing():
    dusk = [(PLACE * share).astype(np.uint8) for share in np.linspace(1, 0.5, 8)]
    assert followed([*dusk, *[scene("wall")] * 8]) == [None] * 16


def test_all_of_a_thing_that_creeps_is_found():
    lefts = range(60, 120, 3)
    assert followed([PLACE] * 3 + list(map(with_things, lefts)))[3:] == near(*lefts)
