"""The parts of episodic training, and its exported networks against PyTorch's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file
from skimage import data

from glyphs import write_glyphs
from helpers import contents
from zsl_edge.data.features import embed_photos
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.training.checkpoint import COMPARER_WEIGHTS, CONV4_WEIGHTS
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.episodic.conv4 import Conv4
from zsl_edge.training.episodic.pictures import kind_of, vary
from zsl_edge.training.episodic.sampler import Counts, Sampler
from zsl_edge.training.episodic.train import train_on_episodes
from zsl_edge.training.export import export_checkpoint, load_episodic
from zsl_edge.training.options import EpisodeOptions, ImageKind, TrainOptions
from zsl_export.options import ExportChanges
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads import episodic
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.media.decode import decode


@given(
    st.lists(st.integers(2, 9), min_size=3, max_size=6),
    st.integers(1, 6),
    st.sampled_from(Counts),
    st.integers(0, 99),
)
def test_a_query_is_never_among_its_own_examples(sizes, shots, counts, seed):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    sampler = Sampler([np.flatnonzero(targets == index) for index in range(len(sizes))], 3, shots)
    batch = sampler.draw(np.random.default_rng(seed), counts)
    assert np.allclose(batch.supports.sum(dim=3), 1)
    for images, supports in zip(batch.images.numpy(), batch.supports.numpy(), strict=True):
        assert len(set(targets[images[:, 0]])) == 3
        for rows, turns in zip(images, supports, strict=True):
            most = min(shots, sizes[targets[rows[0]]] - 1)
            allowed = {Counts.ONE: [1], Counts.MOST: [most], Counts.MIXED: range(1, most + 1)}[counts]
            assert len(set(targets[rows])) == 1
            for query, weights in zip(rows, turns, strict=True):
                examples = rows[weights > 0]
                assert query not in examples
                assert len(set(examples)) == len(examples) in allowed


@pytest.mark.parametrize(
    ("kind", "corners"), [(ImageKind.DRAWINGS, {0, 1, 2, 3}), (ImageKind.PHOTOS, {0, 1})]
)
def test_an_episode_is_turned_as_a_whole_and_photos_stay_upright(kind, corners):
    torch.manual_seed(0)
    pixels = torch.zeros(40, 5, 28, 28, 3, dtype=torch.uint8)
    pixels[:, :, 4:10, 4:10] = 255
    quarters = vary(pixels, kind).sum(dim=3).view(40, 5, 2, 14, 2, 14).sum(dim=(3, 5))
    brightest = quarters.flatten(2).argmax(dim=2)
    assert (brightest == brightest[:, :1]).all()
    assert set(brightest.ravel().tolist()) == corners


@pytest.mark.parametrize("picture", [data.chelsea, data.brick, data.camera, data.moon])
def test_colour_and_grey_photos_are_not_taken_for_drawings(picture, tmp_path):
    (tmp_path / "photos/a").mkdir(parents=True)
    Image.fromarray(picture()).save(tmp_path / "photos/a/0.jpg")
    assert kind_of(find_labelled_photos([tmp_path / "photos"])) is ImageKind.PHOTOS


@pytest.mark.parametrize(
    ("method", "reads"),
    [("relation", ImageKind.PHOTOS), ("siamese", ImageKind.DRAWINGS), ("relation", None), ("siamese", None)],
)
def test_exported_scores_are_pytorchs(method, reads, tiny_encoder, tmp_path, monkeypatch):
    folder, checkpoint = write_glyphs(tmp_path / "seen", [4] * 6, 0), tmp_path / "checkpoint"
    options = TrainOptions([folder], encoder="conv4" if reads else str(tiny_encoder))
    record = train_on_episodes(method, options, EpisodeOptions(episodes=8, images=reads), checkpoint)
    bundle = export_checkpoint(checkpoint, tmp_path / "bundle", ExportChanges())
    assert not any("text" in name or "token" in name for name in bundle.manifest.files)

    counts = [1, 4, 2]
    examples = embed_photos(
        Embedder(bundle).for_run(), find_labelled_photos([write_glyphs(tmp_path / "few", counts, 1)])
    )
    vectors = torch.from_numpy(examples.vectors)
    with torch.no_grad():
        if reads:
            encoder = Conv4(reads).eval()
            encoder.load_state_dict(load_file(checkpoint / CONV4_WEIGHTS))
            pixels = np.stack([decode(path, bundle.manifest.image) for path in examples.paths])
            vectors = unit(encoder(torch.from_numpy(pixels)))
            assert np.allclose(vectors, examples.vectors, atol=1e-5)
        # As one episode of training, in which every query is the last image.
        network, rows = load_episodic(record, checkpoint / COMPARER_WEIGHTS), torch.arange(7).repeat(3)
        images, as_examples = network(vectors)
        supports = torch.from_numpy((examples.targets == np.arange(3)[:, None]) / np.c_[counts]).float()
        scores = network.scores(
            images[[6] * 21], as_examples[rows], supports[None, :, None].repeat(1, 1, 7, 1)
        )
    one, many, weights = record.episodic.one, record.episodic.many, 1 / np.array(counts)
    scores = scores[0, 0, 0].numpy()
    expected = weights * (one.scale * scores + one.shift) + (1 - weights) * (many.scale * scores + many.shift)

    def logits(labels):
        return (
            load_head(bundle, LabelRequest(labels, examples=examples)).score(examples.vectors[6:7]).logits[0]
        )

    assert np.ptp(expected) > 1e-3
    assert np.allclose(logits(examples.classes), expected, atol=1e-3 * np.ptp(expected) + 1e-4)
    assert np.allclose(logits(examples.classes[::-1]), logits(examples.classes)[::-1], atol=1e-4)
    whole = logits(examples.classes)
    monkeypatch.setattr(episodic, "_NUMBERS_AT_ONCE", 1)
    assert np.allclose(logits(examples.classes), whole, atol=1e-4)


def test_a_seed_fixes_the_checkpoint_and_small_classes_take_part(tmp_path, notes):
    folder = write_glyphs(tmp_path / "seen", [1, 2, 3, 7, 7, 4], 0)
    (folder / "glyph_0_03/broken.png").write_bytes(b"not an image")
    options, wanted = TrainOptions([folder], encoder="conv4"), EpisodeOptions(5, 3, 12)
    record = train_on_episodes("relation", options, wanted, tmp_path / "checkpoint")
    assert (record.episodic.classes, record.episodic.ways, record.validation["classes"]) == (3, 3, 2)
    for words in ("look like drawings", "broken.png", 'one image: 1, such as "glyph_0_00"', "have 3 ways"):
        assert words in notes.text
    first = contents(tmp_path / "checkpoint")
    for seed in (0, 1):
        train_on_episodes("relation", replace(options, seed=seed), wanted, tmp_path / "checkpoint")
        assert (contents(tmp_path / "checkpoint") == first) == (seed == 0)


@pytest.mark.parametrize(
    ("sizes", "wanted", "words"),
    [
        ([3, 3, 3, 1], EpisodeOptions(), "need 4 classes .* has 3"),
        ([3] * 5, EpisodeOptions(ways=6), "need 6 classes"),
        ([3] * 5, EpisodeOptions(shots=3), "--shots 3 needs 4 different images"),
    ],
)
def test_too_little_data_is_refused_before_an_encoder_is_looked_for(sizes, wanted, words, tmp_path):
    options = TrainOptions([write_glyphs(tmp_path / "seen", sizes, 0)], encoder=str(tmp_path / "absent"))
    with pytest.raises(DataError, match=words):
        train_on_episodes("siamese", options, wanted, tmp_path / "checkpoint")
    assert not (tmp_path / "checkpoint").exists()
