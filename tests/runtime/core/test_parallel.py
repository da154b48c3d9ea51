import itertools
import os
import threading
import time

import pytest

from zsl_runtime.core.parallel import allowed_cores, map_in_order


def test_order_is_kept_when_later_work_finishes_first():
    def slow_at_first(number):
        time.sleep(0.05 if number == 0 else 0)
        return number

    assert list(map_in_order(slow_at_first, range(50))) == list(range(50))


def test_reading_ahead_is_bounded_and_closing_ends_the_threads():
    before, numbers = threading.active_count(), itertools.count()
    results = map_in_order(time.sleep, (0.01 for _ in numbers))
    next(results)
    results.close()
    assert next(numbers) <= 4 * allowed_cores()
    assert threading.active_count() <= before


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_in_order(lambda number: 1 / number, [1, 0, 2]))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity on this system")
def test_only_the_allowed_cores_count():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert allowed_cores() == 1
    finally:
        os.sched_setaffinity(0, cores)
