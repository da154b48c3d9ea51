import io
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clips import noisy, scene, write_clip
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import Preparer
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import Failure, Feed, Picture
from zsl_runtime.media.region import parse_regions
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.run import embed_sources
from zsl_runtime.pipeline.views import CameraViews, View

HALVES = parse_regions(["left=0,0,0.5,1", "right=0.5,0,0.5,1"])
EMPTY = scene("cat")
VISITED = EMPTY.copy()
VISITED[100:130, 240:270] = 255


def run(embedder, sources, **options):
    stats = Stats()
    pictures = [Picture(Origin(str(source)), str(source)) for source in sources]
    batches = embed_sources(embedder, pictures, (), RunOptions(**options), stats)
    return [item for batch in batches for item in batch if isinstance(item, Part)], stats


def contents(items):
    return [(item.origin, item.vector.tolist()) for item in items]


def visit(seed):
    frames = noisy([EMPTY] * 3 + [VISITED] * 3, 2, seed)
    return write_clip("visit.mp4", frames, rate=1, options={"crf": "12"})


def test_each_region_reuses_its_last_encoded_result(tiny):
    items, stats = run(Embedder(tiny, use_cache=False), [visit(0)] * 2, regions=HALVES)
    fresh = [(item.origin.time, item.origin.region) for item in items if not item.is_reused]
    assert fresh == [(0, "left"), (0, "right"), (3, "right")] * 2
    assert (stats.encoded, stats.reused) == (6, 18)
    assert items[11].origin == Origin("visit.mp4", 5, region="right", box=(0.5, 0, 0.5, 1))
    assert items[11].vector is items[7].vector


def test_what_the_cache_holds_changes_no_result(tiny, monkeypatch):
    clip, embedder, uncached = visit(1), Embedder(tiny), Embedder(tiny, use_cache=False)
    wanted = {reuse: contents(run(uncached, [clip], reuse=reuse)[0]) for reuse in (True, False)}
    assert wanted[True] != wanted[False]
    for reuse, cached in [(True, 0), (False, 2), (True, 6), (False, 6)]:
        items, stats = run(embedder, [clip], reuse=reuse)
        assert (contents(items), stats.cached) == (wanted[reuse], cached)
    clip.write_bytes(clip.read_bytes() + b"a trailer")  # every frame is cached, but not the file
    assert contents(run(embedder, [clip])[0]) == wanted[True]
    find = Preparer.cached  # as if the cache were emptied halfway through the file
    monkeypatch.setattr(Preparer, "cached", lambda *given: find(*given) if given[2].time < 2 else None)
    assert contents(run(embedder, [clip])[0]) == wanted[True]


def test_photos_are_never_reused(tiny):
    for number, pixels in enumerate(noisy([EMPTY] * 2, 1)):
        Image.fromarray(pixels).save(f"{number}.png")
    embedder = Embedder(tiny, use_cache=False)
    assert run(embedder, sorted(Path().glob("*.png")))[1].encoded == 2


def snapshot(pixels, source, time):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=90)
    return Picture(Origin(source, time, f"at {time}"), file.getvalue())


def watching(bundle, region=None, **settings):
    """A function from a frame of a camera with this one view to its part."""
    view = View(Feed("yard", ""), region, 0, **settings)
    views = CameraViews(Embedder(bundle), [view], threading.Event())

    def look(pixels, time):
        parts, encoding = views.begin(snapshot(pixels, "yard", time))
        encoding.result()
        views.complete(parts)
        ((part,),) = views.released()
        return part

    return look


@pytest.mark.parametrize("reuse", [True, False])
def test_a_camera_reuses_a_result_and_keeps_each_frames_own_picture(tiny, reuse):
    look, frames = watching(tiny, reuse=reuse), noisy([EMPTY] * 3 + [VISITED] * 2, 2)
    parts = [look(pixels, time) for time, pixels in enumerate(frames)]
    assert [part.is_reused for part in parts] == [False, reuse, reuse, False, reuse]
    assert [part.origin.time for part in parts] == list(range(5))
    assert [part.frame for part in parts] == [snapshot(pixels, "yard", 0).content for pixels in frames]


@pytest.mark.parametrize("reuse", [True, False])
def test_a_camera_keeps_its_close_look_at_a_thing_that_has_stopped(tiny, reuse):
    look, frames = watching(tiny, reuse=reuse, motion=True), noisy([EMPTY] * 2 + [VISITED] * 6 + [EMPTY], 2)
    parts = [look(pixels, 10 * number) for number, pixels in enumerate(frames)]
    assert [bool(part.closer) for part in parts] == [False] * 2 + [True] * 6 + [False]
    assert [part.is_reused for part in parts[2:6]] == [False, reuse, reuse, False]
    assert parts[7].closer.vector.size and parts[7].closer.pixels is None


def test_a_camera_that_returns_at_another_size_is_encoded_again(tiny):
    look = watching(tiny, *parse_regions("0,0,0.5,0.5"))
    parts = [look(np.zeros((side, side, 3), np.uint8), time) for time, side in enumerate([80, 160, 160])]
    assert [(part.info.size[0], part.is_reused) for part in parts] == [(80, False), (160, False), (160, True)]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_failure_is_repeated_as_a_failure(tiny, value, monkeypatch):
    monkeypatch.setattr(ImageEncoder, "encode_all", lambda *_: np.full((1, 4), value, np.float32))
    look = watching(tiny)
    results = [look(EMPTY, time) for time in (0, 1)]
    assert [(type(item), item.origin.time) for item in results] == [(Failure, 0), (Failure, 1)]
