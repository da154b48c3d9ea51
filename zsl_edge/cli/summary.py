"""The lines that close a run."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping

from zsl_edge.api.classifier import Classifier
from zsl_runtime.core.display import REASON_SENTENCES, counted
from zsl_runtime.media.items import CameraTally
from zsl_runtime.pipeline.events import for_each_tag
from zsl_runtime.pipeline.rows import FURTHER_TAG, Row, outcomes_of_row

_LABELS_SHOWN, _LABELS_A_REGION = 20, 5
_BOTTLENECKS: dict[str | None, str] = {"decoding": ", limited by decoding", "model": ", limited by the model"}


def outcome_lines(
    outcomes: Counter[tuple[str, str | None]], noun: str, skipped: int, speed: str
) -> list[str]:
    """`outcomes` is the sum of the rows' `outcomes_of_row`."""
    statuses, labels = Counter[str](), Counter[str]()
    for (status, label), count in outcomes.items():
        statuses[status] += count
        labels.update({} if label is None or status == "unknown" else {label: count})
    ranked, rows = labels.most_common(), outcomes.total() - statuses[FURTHER_TAG]
    by_label = [f"{count:>7,}  {label}" for label, count in ranked[:_LABELS_SHOWN]]
    if rest := ranked[_LABELS_SHOWN:]:
        by_label.append(f"{sum(count for _, count in rest):>7,}  in {counted(len(rest), 'other label')}")
    return [
        f"{counted(rows, noun)}: {statuses['ok']:,} labelled, "
        f"{statuses['unknown']:,} unknown, {counted(statuses['error'], 'error')}; "
        f"{counted(skipped, 'file')} skipped; {speed}",
        *by_label,
        *(
            f"{count:>7,}  (unknown) {reason}: {sentence}"
            for reason, sentence in REASON_SENTENCES.items()
            if (count := outcomes["unknown", reason])
        ),
    ]


def camera_lines(cameras: Mapping[str, CameraTally]) -> list[str]:
    return [
        f"{name}: {counted(camera.classified, 'frame')} classified, {camera.dropped:,} dropped, "
        f"{counted(camera.reconnections, 'reconnection')}"
        + (f", {counted(camera.gaps, 'gap')}" if camera.gaps else "")
        + (f"; {camera.reused:,} unchanged and reused" if camera.reused else "")
        + (f"; down: {camera.fault}" if camera.fault else "")
        for name, camera in cameras.items()
    ]


def _region_line(name: str, counts: Counter[str]) -> str:
    commonest = ", ".join(f"{count:,} {label}" for label, count in counts.most_common(_LABELS_A_REGION))
    return f"[{name}] {commonest}{', ...' if len(counts) > _LABELS_A_REGION else ''}"


class Summary:
    def __init__(self, events: bool) -> None:
        self._events, self._snapshots = events, 0
        self._started = time.perf_counter()
        self.outcomes: Counter[tuple[str, str | None]] = Counter()
        self._by_region: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, row: Row) -> None:
        if self._events and row.opens_live_event:
            return  # a live event is counted when it closes
        self._snapshots += row.snapshot is not None
        if row.region:
            self._by_region[row.region].update(part.label or f"({row.status})" for part in for_each_tag(row))
        tags = (tag.label for tag in row.tags or ())
        self.outcomes.update(outcomes_of_row(row.status, row.label, row.reason, tags))

    def lines(self, classifier: Classifier) -> list[str]:
        seconds = time.perf_counter() - self._started - classifier.loading_seconds
        cached = f"{classifier.cached:,} from the cache; " if classifier.cached else ""
        reused = f"{counted(classifier.reused, 'unchanged frame')} reused; " if classifier.reused else ""
        share = classifier.ran_twice / max(1, classifier.drafts)
        twice = f"{classifier.ran_twice:,} ({share:.0%}) ran twice; " if classifier.drafts else ""
        rate = f"{classifier.classified / seconds:.1f} images/s{_BOTTLENECKS.get(classifier.bottleneck, '')}"
        return [
            *outcome_lines(
                self.outcomes,
                "event" if self._events else "row",
                classifier.skipped,
                cached + reused + twice + rate,
            ),
            *([f"Saved {counted(self._snapshots, 'snapshot')}."] if self._snapshots else []),
            *(_region_line(*region) for region in list(self._by_region.items())[:_LABELS_SHOWN]),
            *camera_lines(classifier.cameras),
        ]
