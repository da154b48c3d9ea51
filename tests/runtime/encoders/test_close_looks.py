import numpy as np
from PIL import Image

from clips import scene
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.stats import Stats
from zsl_runtime.media.items import Picture
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.region import Region

RIGHT = Region(0.5, 0, 0.5, 1, "right")


def test_a_close_look_stays_within_its_region():
    moved = Moved(0, 0.5, 0.1, 0.1, within=RIGHT)
    assert moved.fractions(1200, 600) == (0.5, 0.5, 0.05, 0.1)
    assert moved.box(1200, 600) == (600, 230, 800, 430)


def test_a_photos_close_look_is_its_crop_and_is_cached(tiny):
    Image.fromarray(scene("cat", (1200, 600))).save("photo.png")
    embedder, left = Embedder(tiny), Region(0, 0, 0.5, 1, "left")

    def embedded(*regions):
        stats, picture = Stats(), Picture(Origin("photo.png"), "photo.png", regions)
        (parts,) = embedder.for_run().embed([picture], stats)
        return parts, (stats.encoded, stats.cached)

    for counts in [(3, 0), (0, 2)]:
        (first, second), counted = embedded(Moved(0, 0.5, 0.1, 0.1, within=RIGHT), left)
        assert (first.origin.region, second.origin.region, second.closer) == ("right", "left", None)
        assert (first.closer.origin.box, counted) == ((0.5, 0.5, 0.05, 0.1), counts)
    (crop,), _ = embedded(Region(600, 230, 200, 200))
    assert np.array_equal(first.closer.vector, crop.vector)
