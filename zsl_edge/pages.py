"""What the HTML reports share. Each is one self-contained page that has no scripts and loads nothing."""

import base64
import html
import io
from collections.abc import Iterable, Sequence

from PIL import Image

from zsl_edge.display import printable
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.media.decode import decode
from zsl_runtime.media.region import Region

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin: 1.8em 0 .3em } p, small { color: #555 }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(120px, 1fr)); gap: 10px }
.tiles div { background: #f3f5f8; border-radius: 6px; padding: 10px }
.tiles b { display: block; font-size: 26px }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ddd; padding: 5px 10px; text-align: left } th { white-space: nowrap }
img { border-radius: 3px; vertical-align: top } svg { max-width: 100%; font-size: 12px }
"""


def escape(text: str) -> str:
    """Users' text, safe in an element or a quoted attribute."""
    return html.escape(printable(text))


def page(title: str, style: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>zsl-edge {title}</title><style>{_STYLE}{style}</style>
{body}
</html>
"""


def tiles(figures: Iterable[tuple[str, str, str]]) -> str:
    """Each has a name, a figure and a meaning."""
    cells = (f"<div>{name}<b>{figure}</b><small>{meaning}</small></div>" for name, figure, meaning in figures)
    return f'<div class="tiles">{"".join(cells)}</div>'


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are HTML already."""
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>\n" for row in rows)
    return f"<table><tr>{head}</tr>\n{body}</table>"


def thumbnail(picture: str | Image.Image, title: str, size: ImageRecipe, region: Region | None = None) -> str:
    """Raises `ImageError` if the file has gone since it was scored."""
    jpeg = io.BytesIO()
    Image.fromarray(decode(picture, size, region)).save(jpeg, "JPEG", quality=80, optimize=True)
    content = base64.b64encode(jpeg.getvalue()).decode()
    return f'<img src="data:image/jpeg;base64,{content}" alt="" title="{escape(title)}">'
