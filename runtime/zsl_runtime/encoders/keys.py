"""The keys under which the cache keeps what the image encoder made of a picture."""

from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.region import Region

FRAME_PREFIX = "frame "


def photo_key(digest: str, region: Region | None) -> str:
    return f"{digest} {_region(region)}" if region else digest


def video_key(digest: str, fps: float, region: Region | None, reuse: bool) -> str:
    """Of the list of a video's frames. Raise its number when their pixels, or which are reused, change."""
    return f"video 2 {digest} {float(fps)} {region and _region(region)} {reuse}"


def frame_key(digest: str) -> str:
    return f"{FRAME_PREFIX}{digest[:32]}"


def entry_key(key: str, without_banners: bool) -> str:
    """Of a photo's or a frame's entry. Raise its number when the entry's layout changes."""
    return f"{key} entry 2{' without banners' if without_banners else ''}"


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
