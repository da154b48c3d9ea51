"""Renders the HTML pages from `templates/`. Each is self-contained, and loads nothing."""

import base64
import hashlib
import io
from importlib import resources

from PIL import Image

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.display import REASON_SENTENCES, clock, counted, printable
from zsl_runtime.media.decode import decode
from zsl_runtime.media.region import Region

_LONGEST_TEXT = 200


def render(template: str, **values: object) -> str:
    """Every string among the values is shown as text, whatever characters it holds."""
    import jinja2  # only a run with a report pays for it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,  # markup is a subclass
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"sort_keys": True, "separators": (",", ":")}
    environment.filters.update(clock=clock, counted=counted, shortened=_shortened, thousands="{:,}".format)
    return environment.get_template(template).render(values, reason_sentences=REASON_SENTENCES)


def inline_script(*names: str) -> dict[str, str]:
    """The files as one `script`, and the `script_hash` by which a page's security policy allows only that."""
    script = "\n".join((resources.files(__name__) / "templates" / name).read_text("utf-8") for name in names)
    return {
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def thumbnail(picture: str | bytes | Image.Image, size: ImageRecipe, region: Region | None = None) -> str:
    """As a data URI. Raises `ImageError` if the file has gone since it was scored."""
    jpeg = io.BytesIO()
    Image.fromarray(decode(picture, size, region)).save(jpeg, "JPEG", quality=80, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def _shortened(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}...{text[-half:]}"
