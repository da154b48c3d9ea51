"""The lines that close a run."""

import time
from collections import Counter

from zsl_edge.classifier import Classifier
from zsl_edge.cli.terminal import counted
from zsl_runtime.rows import Row

_LABELS_SHOWN = 20
_BOTTLENECKS: dict[str | None, str] = {"decoding": ", limited by decoding", "model": ", limited by the model"}


class Summary:
    def __init__(self, events: bool) -> None:
        self._events = events
        self._started = time.perf_counter()
        self._labels: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()

    def add(self, row: Row) -> None:
        if self._events and row.opens_live_event:
            return  # a live event is counted when it closes
        self.statuses[row.status] += 1
        if row.label is not None:
            self._labels[row.label] += 1

    def lines(self, classifier: Classifier) -> list[str]:
        seconds = time.perf_counter() - self._started
        labelled, unknown, errors = (self.statuses[status] for status in ("ok", "unknown", "error"))
        ranked = self._labels.most_common()
        by_label = [f"{count:>7,}  {label}" for label, count in ranked[:_LABELS_SHOWN]]
        if rest := ranked[_LABELS_SHOWN:]:
            by_label.append(f"{sum(count for _, count in rest):>7,}  in {counted(len(rest), 'other label')}")
        total = counted(self.statuses.total(), "event" if self._events else "row")
        return [
            f"{total}: {labelled:,} labelled, {unknown:,} unknown, "
            f"{counted(errors, 'error')}; {counted(classifier.skipped, 'file')} skipped; "
            f"{classifier.classified / seconds:.1f} images/s{_BOTTLENECKS.get(classifier.bottleneck, '')}",
            *by_label,
            *(
                f"{name}: {counted(camera.classified, 'frame')} classified, {camera.dropped:,} dropped, "
                f"{counted(camera.reconnections, 'reconnection')}"
                + (f"; down: {camera.fault}" if camera.fault else "")
                for name, camera in classifier.cameras.items()
            ),
        ]
