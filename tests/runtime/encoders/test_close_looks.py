import numpy as np
import pytest
from PIL import Image

from clips import noisy, scene, write_clip
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.close_looks import CloseLooks
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.reuse import frame_parts
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import Picture
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.options import RunOptions
from zsl_runtime.pipeline.run import embed_sources

LEFT, RIGHT = Region(0, 0, 0.5, 1, "left"), Region(0.5, 0, 0.5, 1, "right")


def test_a_close_look_stays_within_its_region():
    moved = Moved(0, 0.5, 0.1, 0.1, within=RIGHT)
    assert moved.fractions(1200, 600) == (0.5, 0.5, 0.05, 0.1)
    assert moved.box(1200, 600) == (600, 230, 800, 430)


def test_a_photos_close_look_is_its_crop_and_is_cached(tiny):
    Image.fromarray(scene("cat", (1200, 600))).save("photo.png")
    embedder = Embedder(tiny)

    def embedded(*regions):
        stats, picture = Stats(), Picture(Origin("photo.png"), "photo.png", regions)
        (parts,) = embedder.for_run().embed([picture], stats)
        return parts, (stats.encoded, stats.cached)

    for counts in [(3, 0), (0, 2)]:
        (first, second), counted = embedded(Moved(0, 0.5, 0.1, 0.1, within=RIGHT), LEFT)
        assert (first.origin.region, second.origin.region, second.closer) == ("right", "left", None)
        assert (first.closer.origin.box, counted) == ((0.5, 0.5, 0.05, 0.1), counts)
    (crop,), _ = embedded(Region(600, 230, 200, 200))
    assert np.array_equal(first.closer.vector, crop.vector)


def test_frames_get_a_close_look_only_where_and_when_something_moved(tiny, monkeypatch):
    empty = scene("rocket", (640, 360))
    visited = empty.copy()
    visited[180:216, 448:480] = 255
    clip = str(write_clip("visit.mp4", noisy([empty] * 3 + [visited] * 3, 2), rate=1, options={"crf": "12"}))
    embedder, options = Embedder(tiny), RunOptions(regions=(LEFT, RIGHT), motion=True)

    def looks():
        batches = embed_sources(embedder, [Picture(Origin(clip), clip)], (), options, stats := Stats())
        parts = [part for batch in batches for part in batch if isinstance(part, Part) and part.closer]
        found = [(part.origin, part.closer.origin.box, part.closer.vector.tolist()) for part in parts]
        return found, stats.encoded

    first, encoded = looks()
    assert [(origin.time, origin.region) for origin, *_ in first] == [(time, "right") for time in (3, 4, 5)]
    x, y, width, height = first[0][1]
    assert (x + width / 2, y + height / 2) == pytest.approx((0.725, 0.55), abs=0.02)
    assert encoded == 4  # each region once, and both looks at the arrival
    monkeypatch.setattr("zsl_runtime.media.video.files.read_video", None)  # it is not even decoded again
    assert looks() == (first, 0)


def test_the_box_allows_for_an_encoder_that_sees_only_the_middle():
    recipe, pixels = ImageRecipe(224, 224, "bicubic", shortest_edge=256), scene("rocket", (640, 360)).copy()
    close_looks = CloseLooks(recipe)
    for time in range(2):
        pixels[162:198, 432:464] |= 255 * time
        frame = Picture(Origin("clip", time), pixels)
        (part,) = frame_parts(frame, recipe)
        close_looks.add(part, frame)
    x, y, width, height = part.closer.origin.box
    assert (x + width / 2, y + height / 2) == pytest.approx((0.7, 0.5), abs=0.01)
