"""What the page shows of one view, and how a click on a label becomes an example."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from zsl_edge.setup_page.frames import MOST_KEPT, Frame, RecentFrames, doubt_of
from zsl_edge.setup_page.taught_folder import examples_of, set_labels
from zsl_edge.watch.examples import folder_to_teach
from zsl_edge.watch.service import Service
from zsl_edge.watch.watched_view import WatchedView
from zsl_runtime.core.errors import ZslError
from zsl_runtime.labels.label import NONE_LABEL, name_key
from zsl_runtime.pipeline.rows import Row

_MOST_EXAMPLES_SHOWN = 36
_MOST_OFFERED = 3 * MOST_KEPT


@dataclass
class Card:
    """A frame on the page."""

    id: str
    captured: str
    taught: Sequence[str]
    row: Row | None = None  # by what has been taught so far


class Teacher:
    """For one view. A frame that a page has been offered stays a while, so that a click on it finds it."""

    def __init__(self, recent: RecentFrames) -> None:
        self.recent = recent
        self._live, self._offered = OrderedDict[str, Frame](), OrderedDict[str, Frame]()
        self._lock = threading.Lock()

    def now(self) -> str | None:
        if frame := self.recent.now():
            self._offer(frame, self._live, MOST_KEPT)
        return frame.id if frame else None

    def cards(self, view: WatchedView) -> list[Card]:
        """The kept frames, doubtful ones first, and then the newest examples."""
        examples, kept = examples_of(view.settings), self.recent.kept
        for frame in kept:
            self._offer(frame, self._offered, _MOST_OFFERED)
        rows = view.decider.rows_of_images([frame.part for frame in kept if frame.part])
        judged = sorted(zip(kept, rows, strict=True), key=lambda pair: -doubt_of(pair[1]))
        cards = [Card(one.id, one.captured, [], row) for one, row in judged]
        spelt = {name_key(label): label for label in view.labels}
        return [card for card in cards if card.id not in examples] + [
            Card(id, one.captured, [spelt.get(name_key(label), label) for label in one.labels])
            for id, one in list(examples.items())[:_MOST_EXAMPLES_SHOWN]
        ]

    def frame(self, view: WatchedView, id: str) -> Frame:
        if frame := self._offered.get(id) or self._live.get(id):
            return frame
        if example := examples_of(view.settings).get(id):
            return Frame(id, example.captured, example.paths[0].read_bytes())
        raise ZslError("That frame is no longer kept. Choose a newer one.")

    def teach(self, view: WatchedView, id: str, labels: Sequence[str], service: Service) -> None:
        """With no labels, it is no example any more. What cannot be learnt is taken back."""
        if not set(labels) <= {*view.labels, NONE_LABEL}:
            raise ZslError(f"{view.settings.name} has no such label. Its labels may have changed.")
        if len(labels) > 1 and (NONE_LABEL in labels or not view.decider.head.gives_tags):
            raise ZslError("Only tags can share a picture.")
        frame, folder = self.frame(view, id), folder_to_teach(service.site, view.settings)
        self._offer(frame, self._offered, _MOST_OFFERED)  # so that an undo can be undone
        old = examples_of(view.settings).get(id)
        paths = set_labels(folder, frame, labels, old.paths if old else [])
        try:
            service.reload(reads_file=False)
        except (OSError, ZslError):
            set_labels(folder, frame, old.labels if old else [], paths)
            raise

    def _offer(self, frame: Frame, offered: OrderedDict[str, Frame], most: int) -> None:
        with self._lock:
            offered[frame.id] = frame
            offered.move_to_end(frame.id)
            if len(offered) > most:
                offered.popitem(last=False)
