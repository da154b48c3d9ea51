import random
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest

from zsl_runtime.cache import database, store
from zsl_runtime.cache.database import count_entries
from zsl_runtime.cache.store import Store
from zsl_runtime.cache.vectors import IMAGES, SIZE_VARIABLE, most_bytes
from zsl_runtime.core.errors import ZslError

PATH = Path("folder/vectors.sqlite")


def value_of(number):
    return random.Random(number).randbytes(3072)


def job(numbers, most_bytes=10**9, notes=None):
    """One run, which adds what it misses. Gives the hits."""
    hits = []
    with closing(Store(PATH, most_bytes, ([] if notes is None else notes).append)) as own:
        for number in numbers:
            if (found := own.get(key := b"%d" % number)) is None:
                own.put(key, value_of(number))
            else:
                assert found == value_of(number)
                hits.append(number)
    return hits


@pytest.fixture
def eager(monkeypatch):
    """Each entry is written at once, as in a slow job."""
    monkeypatch.setattr(store, "_WRITE_EVERY_SECONDS", 0)


def test_a_job_larger_than_the_bound_keeps_its_start_and_says_so(eager):
    assert job(range(60), 150_000, notes := []) == []
    assert ["filled the cache" in note for note in notes] == [True]
    kept = job(range(60), 150_000)
    assert kept == list(range(len(kept)))
    assert len(kept) > 25
    assert len(job([-1, -2, *range(60)], 150_000)) >= len(kept) - 3  # no miss evicts the next hit
    assert PATH.stat().st_size < 160_000


def test_what_was_used_longest_ago_goes_first():
    job(range(40))
    job(range(100, 140))
    job(range(40))
    job(range(200, 230), PATH.stat().st_size)
    assert len(job([*range(40), *range(200, 230)])) == 70
    assert len(job(range(100, 140))) <= 10


def test_a_lowered_bound_shrinks_the_file():
    job(range(200))
    assert job([7], 100_000) == [7]
    assert PATH.stat().st_size <= 100_000
    assert job([7]) == [7]


@pytest.mark.parametrize("seed", range(30))
def test_damage_never_gives_a_wrong_value_and_heals(seed):
    job(range(30))
    content, chance = bytearray(PATH.read_bytes()), random.Random(seed)
    for _ in range(chance.choice([1, 5, 200])):  # mostly where pages keep their structure
        page = chance.randrange(chance.choice([7, len(content) // 4096]))
        content[4096 * page + chance.randrange(-300, 40)] = chance.randrange(256)
    PATH.write_bytes(content[: chance.randrange(len(content))] if seed % 5 == 0 else content)
    job(range(40))
    job(range(40))
    assert len(job(range(40))) == 40


def test_a_file_that_another_run_keeps_locked_is_waited_for_once(monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    job(range(5))
    with closing(sqlite3.connect(PATH)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert job(range(2000), notes=(notes := [])) == []
    assert ["locked" in note for note in notes] == [True]
    assert count_entries(PATH) == 5


@pytest.mark.parametrize("step", ["read", "write"])
@pytest.mark.parametrize(
    "fault", [MemoryError(), *map(sqlite3.OperationalError, ["locking protocol", "interrupted", "new kind"])]
)
def test_a_passing_fault_leaves_a_healthy_file_alone(step, fault, monkeypatch):
    job(range(5))
    with monkeypatch.context() as patch:
        patch.setattr(database, step, Mock(side_effect=fault))
        job(range(9), notes=(notes := []))
    assert ["The run goes on" in note for note in notes] == [True]
    assert job(range(5)) == [0, 1, 2, 3, 4]


def test_a_read_only_file_still_serves(monkeypatch):
    job(range(5))
    connect = sqlite3.connect  # permissions would not stop root
    monkeypatch.setattr(
        sqlite3,
        "connect",
        lambda path, *rest, **named: connect(f"file:{path}?mode=ro", *rest, uri=True, **named),
    )
    assert (job(range(5), notes=(notes := [])), notes) == ([0, 1, 2, 3, 4], [])
    assert job(range(9), notes=notes) == [0, 1, 2, 3, 4]
    assert "readonly" in notes[0]


def test_the_bound_is_read_with_its_unit(monkeypatch):
    for text, size in {"": 5e9, "500MB": 5e8, "1.5 g": 1.5e9}.items():
        monkeypatch.setenv(SIZE_VARIABLE, text)
        assert most_bytes(IMAGES) == size
    for text in ("20", "-1GB", "lots"):
        monkeypatch.setenv(SIZE_VARIABLE, text)
        with pytest.raises(ZslError, match="such as 500MB"):
            most_bytes(IMAGES)
