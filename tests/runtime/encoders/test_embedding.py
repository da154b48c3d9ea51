import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from zsl_runtime.encoders import embedding
from zsl_runtime.encoders.embedding import Embedder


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
