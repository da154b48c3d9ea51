import itertools
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core import chunks as module
from zsl_runtime.core.chunks import LARGEST_CHUNK, ChunkedMap


@given(st.integers(0, 400), st.integers(1, 5), st.integers(1, 9), st.booleans())
def test_every_item_comes_once_and_in_order(count, threads, weight, may_be_quick):
    batches = ChunkedMap(threads, weight=lambda _: weight).map(lambda own: (own, may_be_quick), range(count))
    assert list(itertools.chain(*batches)) == list(range(count))


def test_quick_items_go_together_on_the_callers_thread_and_slow_ones_alone(monkeypatch):
    clock, seen = threading.local(), {}

    def now():
        return getattr(clock, "seconds", 0)

    def work(chunk):
        clock.seconds = now() + sum(1e-5 if number < 1000 else 1 for number in chunk)
        seen.update(dict.fromkeys(chunk, (len(chunk), threading.current_thread() is threading.main_thread())))
        return chunk, True

    monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=now, thread_time=now))
    list(ChunkedMap(1).map(work, range(1200)))
    assert [seen[number] for number in (0, 900, 1199)] == [(1, False), (LARGEST_CHUNK, True), (1, False)]


def test_reading_ahead_is_bounded_and_closing_ends_the_threads():
    before, numbers, chunks = threading.active_count(), itertools.count(), ChunkedMap(2)
    results = chunks.map(lambda chunk: (time.sleep(0.2) or chunk, False), numbers)
    next(results)
    results.close()
    assert next(numbers) <= 5 and chunks.is_abandoned.is_set()
    assert threading.active_count() <= before


@pytest.mark.parametrize(
    "numbers", [lambda: [1, 0, 2], lambda: (1 / own for own in (1, 0))], ids=["work", "items"]
)
def test_what_came_before_a_failure_is_not_lost(numbers):
    seen = []
    with pytest.raises(ZeroDivisionError):
        for batch in ChunkedMap(4).map(lambda chunk: ([1 / own for own in chunk], False), numbers()):
            seen += batch
    assert seen == [1]
