import threading
from types import SimpleNamespace

import pytest

from zsl_runtime.core.errors import DeviceError
from zsl_runtime.encoders import batcher as module
from zsl_runtime.encoders.batcher import Batcher


class HeldEncoder:
    """Holds its first batch until it is released, so that a queue builds up behind it."""

    def __init__(self, batch_size):
        self.checked = SimpleNamespace(gpu=None, backend=SimpleNamespace(batch_size=batch_size))
        self.batches, self.started, self.released = [], threading.Event(), threading.Event()

    def encode_all(self, images, checks):
        self.started.set()
        self.released.wait(30)
        self.batches.append(images)
        if "bad" in images:
            raise DeviceError("lost")
        return [image.upper() for image in images]


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(module, "allowed_cores", lambda: 1)
    encoder = HeldEncoder(3)
    batcher = Batcher(lambda: encoder)
    batcher.submit("first")
    encoder.started.wait(30)
    return encoder, batcher


def test_cameras_go_newest_first_and_files_in_order_in_full_batches(held):
    encoder, batcher = held
    vectors = {name: batcher.submit(name, is_live=name in "xy") for name in "abxcyde"}
    vectors.pop("c").cancel()
    encoder.released.set()
    assert all(vector.result(30) == name.upper() for name, vector in vectors.items())
    assert encoder.batches == [["first"], ["y", "x", "a"], ["b", "d", "e"]]


def test_a_fault_reaches_its_caller_and_later_work_goes_on(held):
    encoder, batcher = held
    bad = batcher.submit("bad")
    encoder.released.set()
    with pytest.raises(DeviceError):
        bad.result(30)
    assert batcher.submit("a").result(30) == "A"
