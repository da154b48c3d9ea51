"""`classify --report`: one page for checking a run by eye, and for correcting it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from zsl_edge import pages
from zsl_edge.review.digest import Digest, Lanes, Outcome
from zsl_edge.review.gallery import GivenExamples, gallery_data
from zsl_runtime.media.region import Region

# The files of the page's script, which share one scope. Each builds on those before it.
_SCRIPTS = (
    *("text", "csv", "rows", "storage", "corrections", "table", "selection", "labelling"),
    *("originals", "pictures", "cards", "enlarged", "counts", "choices", "actions", "mouse", "keys", "start"),
)
_COLOURS = ["#4477aa", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#009988", "#332288"]
_OTHER_COLOUR, _STATUS_COLOURS = "#776655", {"unknown": "#d5d5d5", "error": "#cc1100"}


@dataclass(frozen=True)
class _Bar:
    """A stretch of a timeline."""

    name: str
    colour: str | None  # the rarer labels have none
    lane: int
    start: float
    end: float


def render_report(
    digest: Digest, description: str, labels: Sequence[str], examples: GivenExamples, crop: type[Region]
) -> str:
    return pages.render(
        "classification.html",
        digest=digest,
        description=description,
        gallery=gallery_data(digest, labels, examples, crop),
        timelines=_bars(digest.timelines),
        other_colour=_OTHER_COLOUR,
        **pages.inline_script(*(f"report/{name}.js" for name in _SCRIPTS)),
    )


def _bars(timelines: dict[str, Lanes]) -> dict[str, list[_Bar]]:
    """By source. A label has one colour in all of them."""
    by_source = {
        source: [
            (lane, outcome, start, end)
            for lane, timeline in enumerate(lanes.values())
            for outcome, start, end in timeline.stretches()
            if outcome
        ]
        for source, lanes in timelines.items()
    }
    seconds: Counter[str] = Counter()
    for stretches in by_source.values():
        for _, (_, label), start, end in stretches:
            if label is not None:
                seconds.update({label: end - start})
    colours = {label: colour for (label, _), colour in zip(seconds.most_common(), _COLOURS, strict=False)}

    def bar(lane: int, outcome: Outcome, start: float, end: float) -> _Bar:
        status, label = outcome
        if label is None:
            return _Bar(f"({status})", _STATUS_COLOURS[status], lane, start, end)
        return _Bar(label[:40], colours.get(label), lane, start, end)

    return {source: [bar(*stretch) for stretch in stretches] for source, stretches in by_source.items()}
