import numpy as np
import pytest

from zsl_runtime.media.video.sampler import LiveSampler

SECONDS = 60


def watch(fps, rate, key_every, jitter=0.005):
    """The times of the frames that are taken, and the share of all that must be decoded."""
    sampler, taken, decoded, held = LiveSampler(fps), [], 0, 0
    times = np.arange(SECONDS * rate) / rate
    times += np.random.default_rng(0).uniform(0, jitter, len(times))
    for number, time in enumerate(times.clip(0.3).tolist()):  # the first come at once
        is_key = number % key_every == 0
        held = 1 if is_key else held + 1
        taken += [time] * (is_taken := sampler.takes(time, is_key))
        if not sampler.can_skip(time, is_taken):
            decoded, held = decoded + held, 0
    return taken, decoded / len(times)


@pytest.mark.parametrize("fps", [0.2, 0.7, 1, 2, 5, 25])
@pytest.mark.parametrize(("rate", "key_every"), [(25, 1), (25, 25), (25, 30), (29.97, 60), (25, 10**6)])
def test_the_rate_holds_whenever_the_key_frames_come(fps, rate, key_every):
    taken, _ = watch(fps, rate, key_every)
    assert len(taken) == pytest.approx(SECONDS * fps, rel=0.01, abs=1)
    assert np.diff(taken).max() <= 1.5 / fps + 1 / rate


@pytest.mark.parametrize(
    ("fps", "key_every", "share"), [(1, 30, 0.07), (1, 60, 0.55), (1, 1, 0.08), (0.1, 30, 0.15), (2, 30, 0.6)]
)
def test_what_no_sampled_frame_needs_is_not_decoded(fps, key_every, share):
    assert watch(fps, 30.02, key_every, jitter=0.03)[1] < share


def test_every_frame_is_decoded_for_a_rate_of_0_and_some_for_the_watchdog():
    taken, share = watch(0, 25, 25)
    assert (len(taken), share) == (25 * SECONDS, 1)
    assert watch(0.001, 25, 1)[1] * 25 * SECONDS >= SECONDS / 10
