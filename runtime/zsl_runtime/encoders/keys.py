"""The text that cache keys are hashed from. Changing a character of it drops users' caches."""

from collections.abc import Sequence

from zsl_runtime.bundle.manifest import ImageRecipe, Manifest, TextRecipe
from zsl_runtime.cache.keys import files_key
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.region import Region

FRAME_PREFIX = "frame "


def image_encoder_key(
    decoding: int, recipe: ImageRecipe, manifest: Manifest, files: Sequence[str], backend: str | None
) -> str:
    """`backend` is given where there is a choice of them."""
    preprocessing = (
        f"ImageRecipe(width={recipe.width}, height={recipe.height}, resample={recipe.resample!r}, "
        f"shortest_edge={recipe.shortest_edge})"
    )
    runs_on = f", {backend!r}" if backend else ""
    return f"[{decoding}, {preprocessing}, {files_key(manifest, files)}{runs_on}]"


def text_encoder_key(recipe: TextRecipe, manifest: Manifest, files: Sequence[str]) -> str:
    return (
        f"[TextRecipe(tokenizer={recipe.tokenizer!r}, length={recipe.length}, "
        f"end_token={recipe.end_token!r}, pad_token={recipe.pad_token!r}), {files_key(manifest, files)}]"
    )


def photo_key(digest: str, region: Region | None) -> str:
    return f"{digest} {_region(region)}" if region else digest


def video_key(digest: str, fps: float, region: Region | None, reuse: bool) -> str:
    """Of the list of a video's frames. Raise its number when their pixels, or which are reused, change."""
    return f"video 2 {digest} {float(fps)} {region and _region(region)} {reuse}"


def frame_key(digest: str) -> str:
    return f"{FRAME_PREFIX}{digest[:32]}"


def entry_key(key: str, without_stamps: bool) -> str:
    """Of a photo's or a frame's entry. Raise its number when the entry's layout changes."""
    return f"{key} entry 2{' without stamps' if without_stamps else ''}"


def draft_key(key: str, encoder_digest: str) -> str:
    return f"{key} draft {encoder_digest}"


def windows_key(key: str) -> str:
    """Raise its number when export changes how windows are pooled."""
    return f"{key} windows 1"


def _region(region: Region) -> str:
    if isinstance(region, Detection):
        place = region.x, region.y, region.width, region.height, region.in_pixels, region.drawn_on
        return f"Detection{place} {region.CROP}{' upright' * region.is_upright}"
    return f"Region(x={region.x}, y={region.y}, width={region.width}, height={region.height})"
