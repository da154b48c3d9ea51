import numpy as np
import pytest
from PIL import Image, ImageDraw

from clips import noisy, read, scene, write_clip
from zsl_runtime.media.video.changes import MOST_REUSE_SECONDS, ChangeDetector

SIZE = (224, 224)
DAY = scene("cat", SIZE)
NIGHT = DAY // 8 + 8


def changes(frames, rate=1):
    detector = ChangeDetector()
    return [number for number, frame in enumerate(frames) if detector.has_changed(frame, number / rate)]


def with_spot(picture, x, y, side, step):
    changed = picture.astype(int)
    changed[y : y + side, x : x + side] += step
    return changed.clip(0, 255).astype(np.uint8)


def with_clock(picture, second):
    image = Image.fromarray(picture).resize((896, 448))
    ImageDraw.Draw(image).text(
        (20, 14), f"2031-05-04 12:00:{second:02}", "white", font_size=20, stroke_width=1
    )
    return np.asarray(image.resize(SIZE, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("noise", [0, 1, 3, 10])
def test_noise_is_no_change_until_the_result_is_too_old(noise):
    assert changes(noisy([DAY] * (MOST_REUSE_SECONDS + 2), noise)) == [0, MOST_REUSE_SECONDS]


def test_nor_is_the_flicker_of_key_frames():
    options = {"g": "4", "bf": "0", "crf": "20", "threads": "1"}  # its output depends on the threads
    clip = write_clip("clip.mp4", noisy([scene("cat", (448, 336))] * 16, 4), options=options)
    frames = [
        Image.fromarray(frame).resize(SIZE, Image.Resampling.BILINEAR) for frame in read(clip)[0].values()
    ]
    assert changes(map(np.asarray, frames)) == [0]


@pytest.mark.parametrize("picture", [DAY, NIGHT], ids=["day", "night"])
@pytest.mark.parametrize(
    ("side", "step"),
    [(2, 16), (4, -10), (8, 6), (32, -4), (5, (20, -10, 0)), (5, (0, -4, 20))],
    ids=["tiny", "small", "faint", "fainter", "only redder", "only bluer"],
)
def test_a_small_thing_is_seen_to_come_and_go_wherever_it_is(picture, side, step):
    corners = [(0, 0), (224 - side, 224 - side)]
    for x, y in [*corners, *np.random.default_rng(side).integers(224 - side, size=(4, 2))]:
        spotted = with_spot(picture, x, y, side, step)
        assert changes(noisy([picture, picture, spotted, spotted, picture], 1.5)) == [0, 2, 4]


def test_a_slight_change_of_light_does_not_hide_it():
    assert changes(noisy([DAY, DAY + 1, with_spot(DAY + 1, 99, 99, 3, 12)], 1)) == [0, 2]


@pytest.mark.parametrize("noise", [0, 2])
def test_half_a_pixels_pan_is_no_noise(noise):
    wide = Image.fromarray(scene("wall", (460, 448)))
    frames = [wide.resize(SIZE, Image.Resampling.BILINEAR, (x, 0, x + 448, 448)) for x in range(3)]
    assert changes(noisy([np.asarray(frame) // 2 + 50 for frame in frames], noise)) == [0, 1, 2]


def test_another_texture_is_no_noise():
    assert changes(np.random.default_rng(0).integers(256, size=(3, *SIZE, 3), dtype=np.uint8)) == [0, 1, 2]


@pytest.mark.parametrize("side", [224, 8])
def test_a_slow_drift_adds_up(side):
    frames = noisy([with_spot(NIGHT, 0, 0, side, level // 3) for level in range(60)], 1.5)
    seen = changes(frames, rate=30)
    assert max(np.diff([*seen, len(frames)])) <= 3 * 5  # never more than five grey levels behind
    assert len(seen) < 10


@pytest.mark.parametrize("rate", [1, 3])
def test_a_clock_is_soon_ignored_but_not_a_thing_beside_it(rate):
    frames = [with_clock(DAY, 10 + number // rate) for number in range(10 * rate)]
    frames[-1] = with_spot(frames[-1], 70, 6, 4, -20)
    *learning, last = changes(noisy(frames, 1), rate)
    assert (learning, last) == ([0, rate, 2 * rate], len(frames) - 1)


def test_only_a_small_spot_in_the_margin_is_taken_for_a_clock_and_only_while_it_ticks():
    def ticking(y, side):
        return [with_spot(NIGHT, 50, y, side, 40 + 40 * (number % 3)) for number in range(8)]

    assert changes(ticking(100, 4)) == changes(ticking(0, 32)) == list(range(8))
    assert changes(ticking(8, 4), rate=0.2) == list(range(8))
    assert changes([*ticking(8, 4), *[NIGHT] * 4]) == [0, 1, 2, 10]


def test_a_returning_bird_and_a_blinking_lamp_are_no_clock():
    bird = with_spot(DAY, 100, 10, 12, -60)
    assert changes(noisy([DAY, bird, DAY, bird, bird, DAY], 1)) == [0, 1, 2, 3, 5]
    green, red = (with_spot(NIGHT, 100, 10, 10, colour) for colour in ((0, 150, 0), (200, 0, 0)))
    assert changes(noisy([green, NIGHT] * 3 + [red, NIGHT] * 3, 1)) == list(range(12))
