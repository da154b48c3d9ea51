import sys
import threading
from types import SimpleNamespace

import pytest

from helpers import run
from zsl_runtime.core.errors import DeviceError
from zsl_runtime.encoders import batcher as module
from zsl_runtime.encoders.batcher import Batcher


class HeldEncoder:
    """Holds its first batch until it is released, so that a queue builds up behind it."""

    def __init__(self, batch_size):
        self.checked = SimpleNamespace(gpu=None, backend=SimpleNamespace(batch_size=batch_size))
        self.batches, self.started, self.released = [], threading.Event(), threading.Event()

    def encode_parts(self, images, checks, budget):
        self.started.set()
        self.released.wait(30)
        self.batches.append(images)
        if "bad" in images:
            raise DeviceError("lost")


@pytest.fixture
def held(monkeypatch):
    monkeypatch.setattr(module, "allowed_cores", lambda: 1)
    encoder = HeldEncoder(3)
    batcher = Batcher(lambda: encoder)
    batcher.submit(["first"])
    encoder.started.wait(30)
    return encoder, batcher


def test_cameras_go_newest_first_and_files_in_order_in_full_batches(held):
    encoder, batcher = held
    abandoned = threading.Event()
    requests = [
        batcher.submit(list(names), is_live=names in "xy", is_abandoned=abandoned if names == "c" else None)
        for names in ("ab", "x", "c", "y", "de")
    ]
    abandoned.set()
    encoder.released.set()
    assert [request.result(30) for request in requests] == [None] * 5
    assert encoder.batches == [["first"], ["y", "x", "a"], ["b", "d", "e"]]


def test_a_fault_reaches_its_caller_and_later_work_goes_on(held):
    encoder, batcher = held
    bad = batcher.submit(["bad", "b", "c", "never"])
    encoder.released.set()
    with pytest.raises(DeviceError):
        bad.result(30)
    batcher.submit(["a"]).result(30)
    assert encoder.batches[1:] == [["bad", "b", "c"], ["a"]]


class TimedEncoder:
    def __init__(self, clock, seconds, name):
        self.checked = SimpleNamespace(gpu=None, backend=SimpleNamespace(batch_size=1))
        self.clock, self.seconds, self.name = clock, seconds, name

    def encode_parts(self, images, checks, budget):
        self.clock.now += self.seconds
        images[0].append(self.name)


@pytest.mark.parametrize(
    ("is_alone", "seconds", "share"),
    [(True, 1, 1), (True, 3, 1 / 3), (False, 1, 0)],
    ids=["idle", "busy", "many"],
)
def test_lone_images_get_all_cores_while_that_is_quicker(is_alone, seconds, share, monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(module, "allowed_cores", lambda: 4)
    monkeypatch.setattr(module, "time", clock)
    batcher = Batcher(lambda threads=1: TimedEncoder(clock, 2 if threads == 1 else seconds, threads))
    for _ in range(3):
        batcher.submit([[]], is_alone=is_alone).result(30)
    for thread in threading.enumerate():
        if thread.name == "zsl-edge-load":
            thread.join(30)
    used = []
    for _ in range(12):
        batcher.submit([used], is_alone=is_alone).result(30)
    assert used.count(4) == 12 * share


def test_lone_images_beside_cameras_load_no_second_copy(monkeypatch):
    monkeypatch.setattr(module, "allowed_cores", lambda: 4)
    copies, clock = [], SimpleNamespace(now=0)
    batcher = Batcher(lambda threads=1: copies.append(threads) or TimedEncoder(clock, 1, threads))
    batcher.submit([[]], is_live=True).result(30)
    for _ in range(6):
        batcher.submit([[]], is_alone=True).result(30)
    assert copies == [1]


FORKING = """
import os, sys, threading, numpy, zsl_edge
from zsl_runtime.encoders import batcher
batcher.allowed_cores = lambda: 2
encoder = zsl_edge.Encoder(sys.argv[1])
def vectors():
    return {next(encoder.embed_images(numpy.eye(9, dtype="uint8"))).vector.tobytes() for _ in range(4)}
before = vectors()
[thread.join() for thread in threading.enumerate() if thread.name == "zsl-edge-load"]
from zsl_edge.api.encoder import embedder_of
assert embedder_of(encoder).batcher._on_all_cores.get() and vectors() == before and len(before) == 1
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
assert vectors() == before
"""


@pytest.mark.slow
def test_all_cores_give_the_same_bits_and_a_forked_child_works_and_ends(tiny):
    result = run(tiny.folder, program=[sys.executable, "-c", FORKING])
    assert result.returncode == 0, result.stderr
