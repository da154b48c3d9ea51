import io
import multiprocessing
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from helpers import LABELS
from random_siglip import write_photos, write_random_siglip
from zsl_edge import BundleError, Classifier, Encoder, LabelError, ZslError
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.encoders import embedding


@pytest.fixture(scope="module")
def encoder():
    return Encoder()


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("many") / "photos", 30)


def test_pictures_and_texts_share_a_space(encoder, photos):
    items = list(encoder.embed_images([photos, "missing.jpg"]))
    assert [Path(item.source).stem for item in items] == ["astronaut", "cat", "rocket", "wall", "missing"]
    assert (items[-1].vector, items[0].error, items[0].time) == (None, None, None)
    assert "No such file" in items[-1].error
    images = np.stack([item.vector for item in items[:3]])
    texts = encoder.embed_texts(["an astronaut", "A cat!", "a rocket launch", "a cat"])
    for vectors in (images, texts):
        assert (vectors.dtype, vectors.shape[1]) == (np.float32, 768)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (images @ texts.T).argmax(axis=1).tolist() == [0, 1, 2]
    assert np.array_equal(texts[1], texts[3])


def test_texts_get_no_prompt_and_bad_ones_are_named(tiny, photos):
    encoder = Encoder(tiny.folder)
    (image,), texts = encoder.embed_images(photos / "cat.jpg"), encoder.embed_texts(["cat", "dog"])
    (row,) = Classifier(["cat", "dog"], prompts="{}", encoder=encoder).classify(photos / "cat.jpg")
    gap = abs(np.subtract(*texts @ image.vector)) * tiny.manifest.names.logit_scale
    assert row.score == pytest.approx(1 / (1 + np.exp(-gap)), abs=1e-4)
    assert (encoder.embed_texts([]).shape, encoder.embed_texts("cat").shape) == ((0, 96), (1, 96))
    for texts in (["cat", " "], ["cat", 7], ["cat", "word " * 99]):
        with pytest.raises(LabelError, match="text 2"):
            encoder.embed_texts(texts)


def test_bytes_and_open_files_are_sources(tiny, photos):
    encoder, path = Encoder(tiny.folder), photos / "cat.jpg"
    with path.open("rb") as file:
        sources = [path, path.read_bytes(), io.BytesIO(path.read_bytes()), file]
        items = [item for source in sources for item in encoder.embed_images(source)]
    assert [item.source for item in items] == [str(path), None, None, str(path)]
    assert all(np.array_equal(item.vector, items[0].vector) for item in items)


def test_threads_and_classifiers_share_one_model(tiny, many, monkeypatch):
    lists = [LABELS[: 2 + number % 3] for number in range(6)]
    expected = [list(Classifier(labels, bundle=tiny.folder, cache=False).classify(many)) for labels in lists]
    loads, load = [], embedding.ImageEncoder
    monkeypatch.setattr(embedding, "ImageEncoder", lambda *given: loads.append(1) or load(*given))
    encoder = Encoder(tiny.folder, cache=False, preload=False)

    def run(labels):
        with Classifier(labels, encoder=encoder) as classifier:
            return list(classifier.classify(many))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, lists)) == expected
    assert len(loads) == 1


def test_a_closed_encoder_and_clashing_options_are_errors(tiny, many):
    with Encoder(tiny.folder) as encoder:
        classifier = Classifier(LABELS, encoder=encoder)
        with pytest.raises(ZslError, match="to the Encoder"):
            Classifier(LABELS, encoder=encoder, fast=True)
    for use in (encoder.embed_images, encoder.embed_texts, classifier.classify):
        with pytest.raises(ZslError, match="closed"):
            use(many)


def test_a_bundle_without_a_text_encoder_says_so(baked):
    with pytest.raises(BundleError, match="no text encoder"):
        Encoder(baked.folder, preload=False).embed_texts(["cat"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_in_the_middle_of_a_run_can_classify(tiny, many):
    classifier, stop = Classifier(LABELS, bundle=tiny.folder), threading.Event()
    expected = list(classifier.classify(many))
    arrays = np.random.default_rng(0).integers(0, 256, (20, 60, 60, 3), np.uint8)

    def keep_busy():
        while not stop.is_set():
            list(classifier.classify([*many, *arrays]))

    def check():
        os._exit(list(classifier.classify([*many, *arrays]))[: len(many)] != expected)

    (busy := threading.Thread(target=keep_busy)).start()
    children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(8)]
    try:
        for child in children:
            child.start()
            child.join(60)
            assert child.exitcode == 0
    finally:
        stop.set()
        busy.join()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_cannot_go_on_with_its_parents_run(tiny, many):
    rows = Classifier(LABELS, bundle=tiny.folder, cache=False).classify(many)
    next(rows)

    def go_on():
        with pytest.raises(ZslError, match="forked"):
            list(rows)

    (child := multiprocessing.get_context("fork").Process(target=go_on, daemon=True)).start()
    child.join(60)
    assert (child.exitcode, len(list(rows))) == (0, len(many) - 1)


def test_a_bundle_that_is_overwritten_in_use_gives_its_rows_or_an_error(many):
    first, second = (
        export_untrained(
            Path(name), ExportOptions(str(write_random_siglip(Path(f"{name}-encoder"), 320, depth, 32)))
        )
        for name, depth in (("first", 2), ("second", 1))
    )
    expected = list(Classifier(LABELS, bundle=first.folder, cache=False).classify(many))
    loaded, waiting = (Classifier(LABELS, bundle=first.folder, preload=preload) for preload in (True, False))
    shutil.copytree(second.folder, first.folder, dirs_exist_ok=True)  # in place, as `cp` does
    with pytest.raises(BundleError, match="replaced while in use"):
        list(waiting.classify(many))
    assert list(loaded.classify(many)) == expected
