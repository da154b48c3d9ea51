import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from zsl_edge.watch.site import View
from zsl_edge.watch.tracker import Tracker
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.media.items import Failure
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row, Tag
from zsl_runtime.pipeline.run import classify
from zsl_runtime.pipeline.snapshot_folder import Snapshots
from zsl_runtime.pipeline.stats import Stats


def picture():
    time.sleep(0.01)  # so that the pictures of one frame's events are ready one after another
    return Image.new("RGB", (8, 8))


def states_of(frames, rows_after_each, snapshots, until):
    """Each frame is its tags, one letter each and best first, or None for an outage."""

    def decide(batch):
        for part in batch:
            if (letters := frames[round(10 * part.origin.time)]) is None:
                yield Row(**vars(part.origin), status="error", error=part.cause)
            else:
                tags = tuple(Tag(letter, 0.9 - place / 10, None) for place, letter in enumerate(letters))
                yield Row(**vars(part.origin), status="ok" if tags else "unknown", tags=tags)
            scored.append(part)

    scored, rows, states = [], [], []
    tracker = Tracker(
        View("door", None, 1, True, {"multi_label": True}, None),
        RunOptions(events=True, snapshots=snapshots),
        lambda batches, options: classify(batches, SimpleNamespace(rows=decide), options, Stats()),
        lambda _, row: rows.append(row),
        lambda _, state: states.append("".join(state.labels) if state.is_online else None),
    )
    with ThreadPoolExecutor(1) as pool, closing(tracker):
        run = pool.submit(tracker.run)
        for number, (letters, count) in enumerate(zip(frames, rows_after_each, strict=True)):
            origin = Origin("door", number / 10, f"2026-01-02T12:00:{number:02}.000+00:00")
            is_down = letters is None
            tracker.put(Failure(origin, "down") if is_down else Embedded(origin, np.ones(1), frame=picture))
            until(lambda: run.done() or (len(scored) > number and len(rows) >= count))  # noqa: B023
    run.result()
    return states


@pytest.mark.parametrize("folder", [None, "saved"])
@pytest.mark.parametrize(
    ("frames", "rows_after_each", "states"),
    [
        (["ab", "ab", "cd", "cd", "", ""], [0, 2, 2, 6, 6, 9], ["ab", "cd", "", None]),
        (["a", "a", "b", "", "b", ""], [0, 1, 1, 2, 2, 2], ["a", "", None]),  # nothing steady follows
        (["a", "a", None, "b", "b"], [0, 1, 3, 3, 4], ["a", None, "b", None]),
    ],
)
def test_each_state_is_what_is_open_after_a_whole_frame(frames, rows_after_each, states, folder, until):
    assert states_of(frames, rows_after_each, folder and Snapshots(folder), until) == states
