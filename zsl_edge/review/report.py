"""`classify --report`: one page for checking a run by eye, of bounded size however large the run."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from zsl_edge import pages
from zsl_edge.display import clock
from zsl_edge.pages import escape
from zsl_edge.review.digest import Digest, Outcome
from zsl_edge.review.timeline import Timeline
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.rows import Row

LABELS_COUNTED, LABELS_PICTURED = 300, 50
_LONGEST_TEXT = 200
# Squashed as the model sees it, so that nothing at the edge is hidden.
_THUMBNAIL = ImageRecipe(112, 112, "bilinear")
_COLOURS = ["#4477aa", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#ee7733", "#009988", "#332288"]
_OTHER_COLOUR, _STATUS_COLOURS = "#776655", {"unknown": "#d5d5d5", "error": "#cc1100"}
_STYLE = """
h3 { margin: 1.2em 0 .2em } h3 small { font-weight: normal } td:first-child { min-width: 10em }
.counts td:nth-child(2), .counts td:nth-child(3) { white-space: nowrap } .counts td:last-child { width: 40% }
.counts { max-height: 32em; overflow-y: auto } .bar { background: #4477aa; height: .8em; min-width: 1px }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(470px, 100%), 1fr)); gap: 0 28px }
.strip { display: flex; flex-wrap: wrap; gap: 6px } figure { margin: 0 0 4px; width: 112px }
figcaption { margin-top: 2px; font-size: 11px; line-height: 1.3; color: #555 }
figcaption div { overflow: hidden; white-space: nowrap; text-overflow: ellipsis }
.blank { display: grid; place-items: center; height: 112px; background: #f3f5f8; font-size: 12px }
.axis { display: flex; justify-content: space-between } .key { margin-right: 1em }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
"""


def render_report(digest: Digest, description: str, label_count: int, region: Region | None) -> str:
    ranked, noun = digest.counts.most_common(), "events" if digest.events else "rows"
    pictured = [digest.samples[label] for label, _ in ranked[:LABELS_PICTURED]]
    rows = [row for own in (*pictured, digest.unknowns) for row in (*own.highest, *own.lowest)]
    figures = dict(zip(rows, map_in_order(lambda row: _figure(row, region), rows), strict=True))

    def pair(*strips: tuple[str, Sequence[Row]]) -> str:
        halves = (
            f'<div><small>{title}</small><div class="strip">{"".join(map(figures.__getitem__, own))}'
            "</div></div>"
            for title, own in strips
            if own
        )
        return f'<div class="pair">{"".join(halves)}</div>'

    parts = [
        f"<h1>Classification</h1><p>{escape(description)}. {digest.statuses.total():,} {noun}.</p>",
        pages.tiles(
            [
                ("Labelled", f"{digest.statuses['ok']:,}", f"with {len(ranked):,} of {label_count:,} labels"),
                ("Unknown", f"{digest.statuses['unknown']:,}", "no label fits"),
                ("Errors", f"{digest.statuses['error']:,}", "could not be read"),
            ]
        ),
    ]
    if ranked:
        parts += ["<h2>Counts by label</h2>", _counts(ranked, digest.statuses.total(), noun)]
    if digest.timelines:
        parts += [
            "<h2>Timelines</h2>",
            _only(digest.has_more_videos, f"first {len(digest.timelines)} videos"),
        ]
        parts += _timelines(digest.timelines)
    if ranked:
        parts += [
            "<h2>Surest and least sure</h2><p>Under each: score and fit. Point at it for its path.</p>",
            _only(len(ranked) > LABELS_PICTURED, f"{LABELS_PICTURED} most frequent labels"),
        ]
        for (label, count), own in zip(ranked, pictured, strict=False):
            parts.append(f"<h3>{_text(label)} <small>{count:,}</small></h3>")
            parts.append(pair(("Surest", own.highest), ("Least sure", own.lowest)))
    if digest.statuses["unknown"]:
        unknowns = digest.unknowns
        parts += [
            "<h2>Unknown</h2>",
            pair(("Nearly labelled", unknowns.highest), ("Furthest", unknowns.lowest)),
        ]
    if digest.errors:
        parts += [
            "<h2>Errors</h2>",
            _only(digest.statuses["error"] > len(digest.errors), f"first {len(digest.errors)}"),
            pages.table(
                ["Source", "Cause"], ([_text(_place(row)), _text(row.error or "")] for row in digest.errors)
            ),
        ]
    return pages.page("classification", _STYLE, "\n".join(parts))


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"


def _text(text: str) -> str:
    return escape(_shortened(text))


def _only(is_cut: bool, what: str) -> str:
    return f"<p>Only the {what} are shown.</p>" if is_cut else ""


def _place(row: Row) -> str:
    return f"{row.source}{'' if row.time is None else f' at {clock(row.time)}'}"


def _counts(ranked: Sequence[tuple[str, int]], total: int, noun: str) -> str:
    def cells(name: str, count: int) -> list[str]:
        bar = f'<div class="bar" style="width: {min(100 * count / ranked[0][1], 100):.1f}%"></div>'
        return [name, f"{count:,}", f"{100 * count / total:.1f}%", bar]

    rows = [cells(_text(label), count) for label, count in ranked[:LABELS_COUNTED]]
    if rest := ranked[LABELS_COUNTED:]:
        rows.append(cells(f"<i>{len(rest):,} other labels</i>", sum(count for _, count in rest)))
    return f'<div class="counts">{pages.table(["Label", noun.title(), "Share", ""], rows)}</div>'


def _figure(row: Row, region: Region | None) -> str:
    lines = [f"{row.score:.2f}, fit {row.fit:.2f}"]
    if row.top and row.label is None:
        lines.append(f"near {row.top[0].label}")
    elif row.top and len(row.top) > 1 and row.top[1].score >= 0.1:
        lines.append(f"or {row.top[1].label}")
    lines.append(f"{'' if row.time is None else f'{clock(row.time)} '}{os.path.basename(row.source or '')}")
    caption = "".join(f'<div title="{_text(line)}">{_text(line)}</div>' for line in lines)
    return f"<figure>{_picture(row, region)}<figcaption>{caption}</figcaption></figure>"


def _picture(row: Row, region: Region | None) -> str:
    if row.captured or row.source is None:
        return '<div class="blank">live, not kept</div>'
    try:
        if row.time is None:
            return pages.thumbnail(row.source, _shortened(row.source), _THUMBNAIL, region)
        from zsl_runtime.media.video.stills import still_at

        middle = (
            row.time if row.end is None else (row.time + row.end) / 2
        )  # an event's edges are its least clear
        return pages.thumbnail(still_at(row.source, middle), _shortened(_place(row)), _THUMBNAIL, region)
    except ImageError:
        return '<div class="blank">no longer there</div>'


def _timelines(timelines: dict[str, Timeline[Outcome]]) -> Iterator[str]:
    """A label has one colour in all of them."""
    stretches = {source: list(timeline.stretches()) for source, timeline in timelines.items()}
    seconds: Counter[str] = Counter()
    for (_, label), start, end in (stretch for own in stretches.values() for stretch in own):
        if label is not None:
            seconds.update({label: end - start})
    colours = {label: colour for (label, _), colour in zip(seconds.most_common(), _COLOURS, strict=False)}
    for source, own in stretches.items():
        if own:
            yield f"<h3>{_text(source)}</h3>{_timeline(own, own[-1][2], colours)}"


def _timeline(
    stretches: Iterable[tuple[Outcome, float, float]], length: float, colours: dict[str, str]
) -> str:
    bars, keys = [], {}
    for (status, label), start, end in stretches:
        colour = _STATUS_COLOURS[status] if label is None else colours.get(label, _OTHER_COLOUR)
        name = f"({status})" if label is None else escape(label[:40])
        keys[colour] = "<em>other labels</em>" if colour == _OTHER_COLOUR else name
        bars.append(
            f'<rect x="{start / length:.2%}" width="{(end - start) / length:.2%}" height="28" '
            f'fill="{colour}">'
            f"<title>{name}: {clock(start)} to {clock(end)}</title></rect>"
        )
    key = "".join(
        f'<span class="key"><i style="background: {c}"></i>{name}</span> ' for c, name in keys.items()
    )
    return (
        f'<svg width="100%" height="28" shape-rendering="crispEdges">{"".join(bars)}</svg>'
        f'<div class="axis"><small>{clock(0)}</small><small>{clock(length)}</small></div><small>{key}</small>'
    )
