"""One view's vectors to its events and its state, on a thread of its own, so that it holds up no other."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

from zsl_edge.watch.site import View
from zsl_edge.watch.topics import State
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.media.items import Failure
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.pipeline.decide import Batch
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.rows import Row, error_row

_MOST_WAITING_FRAMES = 4  # each holds its picture
_IDLE_SECONDS = 0.5


class Tracker:
    def __init__(
        self,
        view: View,
        options: RunOptions,
        rows_of: Callable[[Generator[Batch, None, None], RunOptions], Iterable[Row]],
        on_row: Callable[[View, Row], None],
        on_state: Callable[[View, State], None],
    ) -> None:
        self.view, self.options = view, options
        self._rows_of, self._on_row, self._on_state = rows_of, on_row, on_state
        self._waiting: deque[Embedded | Failure | None] = deque()  # None is the end
        self.frame_size: Size | None = None  # of the last that was scored
        self._open_events: dict[str | None, Row] = {}
        self._new_rows: list[Row] = []
        self._state = State()

    def put(self, part: Embedded | Failure) -> None:
        if isinstance(part, Failure):  # a fault of the whole frame is one of each region
            part = replace(part, origin=replace(part.origin, region=self.view.region_name))
        if len(self._waiting) < _MOST_WAITING_FRAMES + isinstance(part, Failure):
            self._waiting.append(part)
            self.options.wake.set()

    def close(self) -> None:
        self._waiting.append(None)
        self.options.wake.set()

    def run(self) -> None:
        """Until `close`. Examples are cropped when a frame's size is known, and may be gone by then."""
        try:
            for row in self._rows_of(self._batches(), self.options):
                self._new_rows.append(row)
        except DataError as error:
            cause = self.view.setting.file.redact(f"{error} It is not watched until a restart.")
            self._new_rows.append(replace(error_row(self.view.camera, cause), region=self.view.region_name))
        finally:
            self._publish(has_ended=True)

    def _batches(self) -> Generator[Batch, None, None]:
        while True:
            self.options.wake.clear()
            while self._waiting:
                if (part := self._waiting.popleft()) is None:
                    return
                yield [part]
                self._publish()
                if isinstance(part, Embedded) and part.info:
                    self.frame_size = part.info.size
            yield []  # for the rows that have waited for their snapshots
            self._publish()
            self.options.wake.wait(_IDLE_SECONDS)

    def _publish(self, has_ended: bool = False) -> None:
        """A frame's rows count together, as a state between two of them was never true.

        An outage keeps the last labels, since "unknown" would say that the thing has gone.
        """
        rows, self._new_rows, is_online = self._new_rows, [], self._state.is_online
        for row in rows:
            if row.status == "error":
                is_online = False
            elif row.opens_live_event:
                self._open_events[row.label], is_online = row, True
            else:
                self._open_events.pop(row.label, None)
        state = self._state._replace(is_online=False)
        if is_online and not has_ended:
            best_first = sorted(self._open_events.values(), key=lambda event: -(event.fit or 0))
            state = State(True, tuple(event.label for event in best_first if event.label))
        if state != self._state:
            self._state = state
            self._on_state(self.view, state)
        for row in rows:
            self._on_row(self.view, row)
