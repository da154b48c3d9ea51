"""`zsl-edge search`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.api.encoder import Encoder, embedder_of
from zsl_edge.api.searching import SearchRequest
from zsl_edge.cli.inputs import Inputs, named_sources
from zsl_edge.cli.options import paths, reworded, taking
from zsl_edge.cli.output_file import check_report, check_rows_file, output_file, write_report
from zsl_edge.cli.terminal import Table, say, terminal_stage
from zsl_edge.review.hits import render_hits
from zsl_runtime.core.declarations import Option
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ZslError
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.sources import Finder
from zsl_runtime.pipeline.options import MODEL, OUTPUT, ModelOptions, Options
from zsl_runtime.pipeline.search import DEFAULT_TOP, NO_CAMERAS, SearchResult
from zsl_runtime.pipeline.writers import jsonl_writer

EXAMPLES = """Examples:

zsl-edge search ./images --text "a red bicycle"

zsl-edge search ./images clip.mp4 --like photo.jpg --top 50 --report hits.html

Exit status: 0 if all was read, 1 if something was not, 2 if it could not start or finish.
"""

_QUERY = "What to find"
_NEW_PICTURES_WORTH_A_NOTE = 50


def search(
    context: typer.Context,
    *,
    sources: Annotated[list[str] | None, paths("SOURCES")] = None,
    text: Annotated[str | None, Option(_QUERY, "WORDS"), "A name or a short description."] = None,
    like: Annotated[Path | None, Option(_QUERY, "PHOTO"), "A photo, in place of --text."] = None,
    threshold: Annotated[
        float | None,
        reworded("threshold", _QUERY),
        "A hit that fits less is unknown. By default the bundle's, else 0.5.",
    ] = None,
    fps: Annotated[
        float, reworded("fps", _QUERY), "Frames of a video to look at a second; 0 is every frame."
    ] = Options.fps,
    top: Annotated[int, Option(OUTPUT, "N"), "How many hits to give."] = DEFAULT_TOP,
    output: Annotated[
        Path | None, Option(OUTPUT, "FILE"), "Write a .csv or .jsonl file instead of printing."
    ] = None,
    report: Annotated[
        Path | None, Option(OUTPUT, "FILE"), "Also write an HTML page that shows the hits."
    ] = None,
    whole_picture: Annotated[
        bool, Option(MODEL), "Do not look for small things, so that what classify has cached is enough."
    ] = False,
    options: Annotated[Options, taking(ModelOptions, without=["fast"])],
) -> None:
    """Find the photos and moments of videos that best match a text or a photo.

    SOURCES are photos, videos and folders, or - for a list of them on stdin.

    Hits come best first, and one that is "unknown" is only the nearest there is. The first search encodes
    the pictures, and later ones take them from the cache.
    """
    if not sources and sys.stdin.isatty():
        raise ZslError('Name where to search, as in: zsl-edge search ./images --text "a red bicycle"')
    request = SearchRequest(text, like, top, threshold, fps, whole_picture)
    inputs = Inputs(named_sources(context, sources))
    if inputs.cameras:
        raise ZslError(NO_CAMERAS)
    read = inputs.check(needs_camera=False) + ([like.stat()] if like else [])
    check_rows_file(output, read)
    check_report(report, read)
    model = Encoder(**options.keywords(ModelOptions), preload=False, windows=not whole_picture)
    say(f"{model.description}.")

    finder, stats, started = Finder(videos=True), Stats(), time.perf_counter()
    with output_file(output) if output else nullcontext() as write:
        with terminal_stage("Searching", inputs.count_photos) as advance:
            embedder = embedder_of(model, windows=not whole_picture)
            if text and not whole_picture and embedder.cache and embedder.bundle.gives_windows:
                advance = _explaining_the_wait(advance, stats)
            result = request.run(embedder, inputs.all_at_once(), finder, stats, advance)
        if not result.rows:
            raise inputs.nothing_found(finder.skipped)
        write = write or (
            Table([request.name], False).write if sys.stdout.isatty() else jsonl_writer(sys.stdout)
        )
        for row in result.rows:
            write(row)
    say(*_summary(result, stats, finder.skipped, time.perf_counter() - started))
    write_report(report, lambda: render_hits(result, request.name, model.description))
    if result.unreadable:
        raise typer.Exit(1)


def _explaining_the_wait(advance: Callable[[], None], stats: Stats) -> Callable[[], None]:
    has_explained = False

    def step() -> None:
        nonlocal has_explained
        advance()
        if not has_explained and stats.encoded >= _NEW_PICTURES_WORTH_A_NOTE:
            has_explained = True
            say(
                "Encoding the parts of each picture, to find small things. Later searches reuse them. "
                "If classify has cached these pictures, --whole-picture searches them at once."
            )

    return step


def _summary(result: SearchResult, stats: Stats, skipped: int, seconds: float) -> Iterator[str]:
    yield (
        f"Searched {counted(result.pictures, 'picture')} in {seconds:.1f} s: "
        f"{stats.cached:,} from the cache, {counted(result.unreadable, 'error')}; "
        f"{counted(skipped, 'file')} skipped."
    )
    hits, matches = len(result.hits), sum(hit.row.status == "ok" for hit in result.hits)
    if matches:
        more = " Raise --top for more." if result.has_more else ""
        yield f"{counted(hits, 'hit')}: {matches:,} matching, {hits - matches:,} unknown.{more}"
    elif hits:
        yield "Nothing matches. The hits are only the nearest there are."
