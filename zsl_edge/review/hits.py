"""`search --report`: one page that shows the hits, best first."""

from contextlib import suppress
from pathlib import Path

from zsl_edge import pages
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.video.stills import Still
from zsl_runtime.pipeline.search import Hit, SearchResult

_HITS_SHOWN = 1000
_SIZE = ImageRecipe(224, 224, "bilinear")  # squashed, so that nothing at the edge is hidden


def render_hits(result: SearchResult, query: str, description: str) -> str:
    hits = result.hits[:_HITS_SHOWN]
    cards = zip((hit.row for hit in hits), map_in_order(_thumbnail, hits), map(_link, hits), strict=True)
    return pages.render("hits.html", result=result, cards=list(cards), query=query, description=description)


def _thumbnail(hit: Hit) -> str | None:
    """None if the file has gone."""
    path = str(hit.row.source)
    with suppress(ImageError):
        return pages.thumbnail(path if hit.best_time is None else Still(path, hit.best_time)(), _SIZE)
    return None


def _link(hit: Hit) -> str:
    return Path(str(hit.row.source)).absolute().as_uri() + (f"#t={hit.row.time}" if hit.row.time else "")
