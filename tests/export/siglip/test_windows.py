"""The vectors of a picture's windows, in every kind of image graph, and on their way through the cache."""

import numpy as np
import pytest
from PIL import Image

from helpers import in_format_2
from zsl_edge import Encoder
from zsl_export.cached_encoders import with_windows
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Precision, Target
from zsl_export.siglip.windows import window_shares
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import WINDOW_GRAPHS
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.encoders import embedding
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.windows import ACROSS, COUNT


@pytest.mark.parametrize("across", [1, 4, 14, 16, 24, 27, 32])
def test_windows_are_means_that_cover_every_patch(across):
    shares = window_shares(across**2)
    assert shares.shape == (COUNT, across**2)
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares.any(axis=0).all()


@pytest.mark.parametrize(
    "options",
    [{}, {"precision": Precision.FP32}, {"target": Target.CUDA}, {"target": Target.CUDA, "fast": True}],
    ids=["int8", "fp32", "fp16", "fast"],
)
def test_each_graph_pools_windows_as_the_model_does(options, tiny_encoder, tiny, tmp_path):
    torch, transformers = map(pytest.importorskip, ["torch", "transformers"])
    bundle = (
        export_untrained(tmp_path / "b", ExportOptions(str(tiny_encoder), **options)) if options else tiny
    )
    pixels = np.load(bundle.folder / "probes.npz")["pixels"][: 2 if options else 1]
    model = transformers.SiglipModel.from_pretrained(tiny_encoder, dtype=torch.float32).vision_model
    values = (pixels / 255 - [0.4, 0.5, 0.6]) / [0.2, 0.3, 0.25]
    with torch.no_grad():
        tokens = model(torch.tensor(values).float().permute(0, 3, 1, 2)).last_hidden_state
        means = torch.tensor(window_shares(16)) @ tokens
        expected = unit_length(model.head(means.flatten(0, 1)[:, None]).numpy())

    graphs = [pair for pair in WINDOW_GRAPHS.items() if pair[0] in bundle.manifest.files]
    assert len(graphs) == 2 ** (("target" in options) + ("fast" in options))
    for plain, twin in graphs:
        found = bundle.load(twin, OnnxRuntimeCpu).run(pixels)
        rounding = 1e-5 if len(graphs) > 1 and "fp32" not in plain else 0  # a CPU only imitates fp16
        assert np.abs(found[:, 0] - bundle.load(plain, OnnxRuntimeCpu).run(pixels)).max() <= rounding
        cosines = (unit_length(np.concatenate(found[:, 1:])) * expected).sum(axis=1)
        assert cosines.mean() > (0.7 if "draft" in plain else 0.995)


def test_a_window_shows_what_is_in_its_part_of_the_picture(pretrained, photos):
    picture = Image.open(photos / "wall.jpg").convert("RGB").resize((700, 700))
    picture.paste(Image.open(photos / "cat.jpg").resize((200, 200)), (500, 0))
    picture.save("corner.png")
    (embedded,) = Embedder(with_windows(pretrained)).for_run().embed_each(["corner.png"])
    (cat,) = Encoder("pretrained", preload=False).embed_texts("a photo of a cat")
    y, x = np.divide(divmod((embedded.windows.vectors @ cat).argmax(), ACROSS), ACROSS)
    assert x > 0.7 and y < 0.2


def test_only_a_run_that_asks_keeps_windows_and_later_runs_get_the_same(tiny, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cat, rocket = (str(photos / name) for name in ("cat.jpg", "rocket.jpg"))
    (plain,) = Embedder(tiny).for_run().embed_each([cat])
    first = Embedder(with_windows(tiny)).for_run().embed_each([cat, rocket])
    assert plain.windows is None and np.array_equal(plain.vector, first[0].vector)
    assert np.linalg.norm(first[0].windows.vectors, axis=1) == pytest.approx(1, abs=0.01)

    monkeypatch.setattr(embedding, "ImageEncoder", lambda *_: pytest.fail("the model was loaded"))
    for old, new in zip(first, Embedder(with_windows(tiny)).for_run().embed_each([cat, rocket]), strict=True):
        assert np.array_equal(old.vector, new.vector)
        assert np.array_equal(old.windows.vectors, new.windows.vectors)
    (spared,) = Embedder(tiny).for_run().embed_each([rocket])
    assert spared.windows is None and np.array_equal(spared.vector, first[1].vector)


def test_an_exported_bundle_of_format_2_has_no_windows_and_is_left_alone(tiny_copy):
    in_format_2(Bundle.open(tiny_copy))
    before = sorted(tiny_copy.iterdir())
    assert not with_windows(Bundle.open(tiny_copy)).gives_windows
    assert sorted(tiny_copy.iterdir()) == before
