"""Events with the picture of their clearest frame, which is saved on another thread while frames go on."""

import os
import threading
import time
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from zsl_runtime.core.origin import UnitBox
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.media.live_frames import frame_picture
from zsl_runtime.media.video.stills import FrameFinder
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.events import Event, Events
from zsl_runtime.pipeline.label_folders import shortened, with_suffix
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.snapshot_folder import Snapshots, to_jpeg

_LIVE_WAIT_SECONDS, _LAST_WAIT_SECONDS = 1.0, 10.0  # for a camera's picture: in the run, and at its end
_MOST_LATE_SAVES, _MOST_FILE_ROWS_HELD = 8, 16
_LONGEST_PART_BYTES = 80

_Save = Future[str | None]


class _Held(NamedTuple):
    row: Row
    saves: list[_Save]  # the event's, the latest first
    since: float

    def released(self) -> Row:
        paths = (save.result() for save in self.saves if save.done())
        return replace(self.row, snapshot=next(filter(None, paths), None))


class EventsWithSnapshots:
    """Rows keep their order, and each is held until its picture is on disk, so that a reader finds it there.

    A live event's picture is saved when it opens, and replaced under the same name when it closes.
    Only one that opened as empty and then showed something has a second picture, in the other folder.
    `wake` is set whenever a save ends.
    """

    def __init__(self, folder: Snapshots, events: Events, wake: threading.Event) -> None:
        self._folder, self._events, self._wake = folder, events, wake
        self._saver = ThreadPoolExecutor(1, thread_name_prefix="zsl-edge-snapshots")
        self._frame_finder = FrameFinder()  # a file's frame is decoded again, as its vector may be cached
        self._held: deque[_Held] = deque()
        self._late: list[_Save] = []  # their rows have gone without them
        self._opening_saves: dict[tuple[str | None, ...], list[_Save]] = {}
        # By source and region: what a snapshot shows, where the rows' boxes are those of what moved.
        self._views: dict[tuple[str | None, str | None], UnitBox | None] = {}

    def of(self, steps: Iterable[tuple[Batch, Iterable[Row | EndOfVideo]]]) -> Iterator[Row]:
        """Turns a whole run's rows into those of its events, each with its snapshot."""
        try:
            for batch, rows in steps:
                yield from self.add(batch, rows)
        except Exception:
            yield from self.finish(has_failed=True)
            raise
        yield from self.finish()

    def add(self, batch: Batch, rows: Iterable[Row | EndOfVideo]) -> Iterator[Row]:
        """The rows that are ready. The `batch` that `rows` were made of has the cameras' frames."""
        live = (one for one in batch if isinstance(one, Part) and one.origin.captured)
        parts = {(one.origin.source, one.origin.time, one.origin.region): one for one in live}
        looked_at = (one.origin for one in batch if isinstance(one, Part) and one.closer)
        self._views |= {(one.source, one.region): one.box for one in looked_at if one.time is not None}
        now = time.monotonic()
        for item in rows:
            row = item if isinstance(item, Row) else None
            for event in self._events.add(
                item, parts.get((row.source, row.time, row.region)) if row else None
            ):
                self._hold(event, now)
            if not (item if isinstance(item, Row) else item.origin).captured:  # a file's frames can wait
                while len(self._held) > (_MOST_FILE_ROWS_HELD if row else 0):
                    yield self._release(None)
        while self._held and self._is_due(self._held[0]):
            yield self._release(0)

    def finish(self, has_failed: bool = False) -> Iterator[Row]:
        for event in self._events.close(has_failed):
            self._hold(event, time.monotonic())
        deadline = time.monotonic() + _LAST_WAIT_SECONDS
        while self._held:
            yield self._release(deadline - time.monotonic() if self._held[0].row.captured else None)

    def close(self) -> None:
        self._saver.shutdown(wait=False, cancel_futures=True)

    def _hold(self, event: Event, since: float) -> None:
        row, saves = event.row, []
        if row.time is not None and row.status != "error":
            self._late = [save for save in self._late if not save.done()]
            has_room = len(self._late) < _MOST_LATE_SAVES  # each holds a frame; the disk may never answer
            if has_room and (event.frame or not row.captured):
                shown = replace(row, box=self._views.get((row.source, row.region), row.box))
                saves.append(self._saver.submit(self._save, event._replace(row=shown)))
                saves[0].add_done_callback(lambda _: self._wake.set())
            key = row.source, row.region, row.label
            saves += self._opening_saves.pop(key, [])
            if row.opens_live_event:
                self._opening_saves[key] = saves
        self._held.append(_Held(row, saves, since))

    def _is_due(self, held: _Held) -> bool:
        """A frame's rows go together, so that no reader sees one event end before the next has begun."""
        is_late = held.row.captured is not None and time.monotonic() - held.since > _LIVE_WAIT_SECONDS
        together = (other for other in self._held if other.since == held.since)
        return is_late or all(save.done() for other in together for save in other.saves)

    def _release(self, timeout: float | None) -> Row:
        held = self._held.popleft()
        self._late += wait(held.saves[:1], timeout).not_done
        return held.released()

    def _save(self, event: Event) -> str | None:
        row = event.row
        try:
            frame = event.frame or partial(self._frame_finder.at, str(row.source), event.time)
            picture = frame_picture(frame, row.box)
            return self._folder.save(row, _file_name(event), to_jpeg(picture, bool(row.box)))
        except Exception as error:  # whatever it is, it must not cost the event
            self._folder.report_failure(error)
            return None


def _file_name(event: Event) -> str:
    """The same for both rows of a live event, and for each run over the same file."""
    row, source = event.row, str(event.row.source)
    identity: list[object] = [source, row.time, row.label, row.region]
    if row.captured:
        parts = [row.captured.replace("+00:00", "Z").replace("T", "_"), source.rpartition("://")[2]]
    else:
        status = os.stat(source)  # another memory card has other videos under the same names
        identity[:2] = os.path.abspath(source), status.st_size, status.st_mtime_ns, event.time, row.box
        parts = [os.path.basename(source), f"{event.time:09.3f}s"]
    name = "_".join(filter(None, map(_plain, [*parts, row.region or ""])))
    return f"{with_suffix(name, ascii(identity))}.jpg"


def _plain(text: str) -> str:
    """Letters and digits of any script, and nothing that a shell, a URL or a file system takes amiss."""
    kept = (char if char in "._" or unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return shortened("-".join("".join(kept).split()).lstrip(".-"), _LONGEST_PART_BYTES)
