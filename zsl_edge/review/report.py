"""`classify --report`: one page for checking a run by eye, of bounded size however large the run."""

import os
from collections import Counter
from dataclasses import dataclass

from zsl_edge import pages
from zsl_edge.review.digest import Digest, Outcome
from zsl_edge.review.timeline import Timeline
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Row

LABELS_COUNTED, LABELS_PICTURED = 300, 50
# Squashed as the model sees it, so that nothing at the edge is hidden.
_THUMBNAIL = ImageRecipe(112, 112, "bilinear")
_COLOURS = ["#4477aa", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#009988", "#332288"]
_OTHER_COLOUR, _STATUS_COLOURS = "#776655", {"unknown": "#d5d5d5", "error": "#cc1100"}


@dataclass(frozen=True)
class _Bar:
    """A stretch of a timeline."""

    name: str
    colour: str | None  # the rarer labels have none
    start: float
    end: float


def render_report(digest: Digest, description: str, label_count: int, region: Region | None) -> str:
    ranked = digest.counts.most_common()
    pictured = {label: digest.samples[label] for label, _ in ranked[:LABELS_PICTURED]}
    shown = [*pictured.values(), digest.unknowns]
    rows = [row for extremes in shown for row in (*extremes.highest, *extremes.lowest)]
    return pages.render(
        "classification.html",
        digest=digest,
        description=description,
        label_count=label_count,
        counted=ranked[:LABELS_COUNTED],
        others=ranked[LABELS_COUNTED:],
        pictured=pictured,
        thumbnails=dict(zip(rows, map_in_order(lambda row: _thumbnail(row, region), rows), strict=True)),
        timelines=_bars(digest.timelines),
        other_colour=_OTHER_COLOUR,
        basename=os.path.basename,
    )


def _thumbnail(row: Row, region: Region | None) -> str | None:
    """None for a camera's frame, and for a file that has gone."""
    if row.captured or row.source is None:
        return None
    try:
        if row.time is None:
            return pages.thumbnail(row.source, _THUMBNAIL, region)
        from zsl_runtime.media.video.stills import still_at

        # An event's edges are its least clear.
        middle = row.time if row.end is None else (row.time + row.end) / 2
        return pages.thumbnail(still_at(row.source, middle), _THUMBNAIL, region)
    except ImageError:
        return None


def _bars(timelines: dict[str, Timeline[Outcome]]) -> dict[str, list[_Bar]]:
    """By source. A label has one colour in all of them."""
    by_source = {source: list(timeline.stretches()) for source, timeline in timelines.items()}
    seconds: Counter[str] = Counter()
    for stretches in by_source.values():
        for (_, label), start, end in stretches:
            if label is not None:
                seconds.update({label: end - start})
    colours = {label: colour for (label, _), colour in zip(seconds.most_common(), _COLOURS, strict=False)}

    def bar(outcome: Outcome, start: float, end: float) -> _Bar:
        status, label = outcome
        if label is None:
            return _Bar(f"({status})", _STATUS_COLOURS[status], start, end)
        return _Bar(label[:40], colours.get(label), start, end)

    return {source: [bar(*stretch) for stretch in stretches] for source, stretches in by_source.items()}
