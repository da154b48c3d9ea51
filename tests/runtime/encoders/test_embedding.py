import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from zsl_runtime.bundle.manifest import IMAGE_GRAPH, weights_of
from zsl_runtime.cache.file_content import digest_of
from zsl_runtime.cache.vectors import IMAGES, VectorCache
from zsl_runtime.encoders import embedding
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.keys import image_encoder_key


def embed(bundle):
    return Embedder(bundle).embed_all(["a.bmp"])[0]


def test_the_cache_follows_content_and_encoder(tiny, pretrained, monkeypatch):
    Image.new("RGB", (9, 9), "red").save("a.bmp")
    red, before = embed(tiny), Path("a.bmp").stat()
    assert embed(pretrained).shape != red.shape

    Image.new("RGB", (9, 9), "blue").save("a.bmp")
    os.utime("a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not np.allclose(embed(tiny), red, atol=0.01)

    Image.new("RGB", (9, 9), "red").save("a.bmp")
    monkeypatch.setattr(embedding, "ImageEncoder", lambda *_: pytest.fail("the model was loaded"))
    np.testing.assert_array_equal(embed(tiny), red)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_non_finite_embedding_is_an_error(tiny, value, monkeypatch):
    Image.effect_noise((9, 9), 50).save("a.bmp")
    embedder = Embedder(tiny, use_cache=False)
    monkeypatch.setattr(embedder.batcher.encoder().checked.backend, "run", lambda _: np.full((1, 96), value))
    assert "non-finite" in str(embedder.embed_all(["a.bmp"])[0])


def test_the_first_releases_vectors_are_kept_unless_their_pictures_were_misread(tiny):
    noise = Image.effect_noise((40, 40), 50)
    pictures = {
        "plain.jpg": noise,
        "plain.png": noise.convert("RGB"),
        "transparent.png": noise.convert("RGBA"),
        "deep.png": noise.convert("I;16"),
        "deep.tif": noise.convert("I;16"),
        "pq.jpg": noise.convert("RGB"),
        "pq.png": noise.convert("RGB"),
    }
    pq_profile = bytes(128) + b"cicp" + bytes([0, 0, 0, 0, 9, 16, 0, 1])
    files = IMAGE_GRAPH, weights_of(IMAGE_GRAPH)
    earlier = VectorCache(IMAGES, image_encoder_key(2, tiny.manifest.image, tiny.manifest, files, None))
    marker = np.eye(96, dtype=np.float32)[0]
    for name, picture in pictures.items():
        picture.save(name, icc_profile=pq_profile if name.startswith("pq") else None)
        earlier.put(digest_of(Path(name).read_bytes()), marker)
    earlier.close()
    kept = [np.array_equal(vector, marker) for vector in Embedder(tiny).embed_all(list(pictures))]
    assert kept == [True, True] + [False] * 5
