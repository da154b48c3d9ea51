import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from helpers import flip_a_byte
from zsl_edge import Encoder
from zsl_export.cached_encoders import cached_bundle
from zsl_export.options import ExportOptions
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.progress import show_stages
from zsl_runtime.encoders import text as text_encoding
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.labels.label import parse_labels


@pytest.fixture(autouse=True)
def empty_cache(pretrained, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def vectors(bundle, *names, prompts=()):
    return name_vectors(bundle, parse_labels(names), prompts)


def test_spelling_and_company_do_not_change_a_vector(pretrained, tmp_path, monkeypatch):
    found, others = (
        [],
        ["고양이", "a far longer label than that", *(f"thing {number}" for number in range(5))],
    )
    monkeypatch.setattr(text_encoding, "allowed_cores", lambda: 2)  # in batches of one, two and four
    _kept_loaded = text_encoding.shared_model(pretrained, pretrained.manifest.text)
    for number, names in enumerate([["Red Fox."], [*others[:3], "red_fox"], [*others, "red fox"]]):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / str(number)))
        found.append(vectors(pretrained, *names)[-1].tobytes())
    assert len(set(found)) == 1


def test_cached_labels_need_no_model(tiny, monkeypatch):
    first = vectors(tiny, "cat", "dog")
    monkeypatch.delattr(text_encoding, "TextModel")
    np.testing.assert_array_equal(vectors(tiny, "dog", "cat"), first[::-1])


def test_the_model_stays_loaded_only_on_request(tiny_copy):
    with Encoder(tiny_copy, preload=False) as encoder:
        encoder.embed_texts("cat")
        assert tiny_copy not in dict(text_encoding._loaded.keys())
        encoder.warm_up()
        (tiny_copy / "text.onnx.data").write_bytes(b"")
        assert encoder.embed_texts("dog").shape == (1, 96)
    assert tiny_copy not in dict(text_encoding._loaded.keys())


def test_a_long_list_does_not_hold_up_another_thread(tiny):
    labels = {label.name: label for label in parse_labels(f"thing {number}" for number in range(200))}
    under_way = text_encoding.shared_model(tiny, tiny.manifest.text).encode(labels)
    next(under_way)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(vectors, tiny, "cat", "dog").result(timeout=60).shape == (2, 96)
    assert len(list(under_way)) == 199


def test_a_damaged_text_encoding_in_the_cache_is_converted_again(tiny, tiny_encoder, tmp_path):
    bundle = cached_bundle(ExportOptions(str(tiny_encoder)))
    shutil.rmtree(tmp_path / "zsl-edge/text")  # so that the repair loads a text model too
    for name in ("text.onnx.data", "token_table.npy"):
        flip_a_byte(bundle.folder / name)
    np.testing.assert_allclose(vectors(bundle, "cat"), vectors(tiny, "cat"), atol=1e-3)


def test_encoders_do_not_share_entries(pretrained, tiny):
    assert (vectors(tiny, "cat").shape, vectors(pretrained, "cat").shape) == ((1, 96), (1, 768))


def test_a_damaged_or_unwritable_cache_changes_nothing(tiny, tmp_path, monkeypatch):
    first = vectors(tiny, "cat")
    (entry,) = tmp_path.glob("zsl-edge/text/*")
    entry.write_bytes(entry.read_bytes()[:-100] + b"?" * 100)
    np.testing.assert_array_equal(vectors(tiny, "cat"), first)
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))
    np.testing.assert_array_equal(vectors(tiny, "cat"), first)


def test_an_interrupted_encoding_resumes(tiny, monkeypatch):
    class Counting:
        def __init__(self, most):
            self.most, self.done = most, 0

        @contextmanager
        def stage(self, description, total):
            self.total = total
            yield self.advance

        def advance(self):
            self.done += 1
            if self.done == self.most:
                raise KeyboardInterrupt

    labels = parse_labels(f"thing {number}" for number in range(50))
    monkeypatch.setattr("zsl_runtime.core.progress._display", Counting(30).stage)
    with pytest.raises(KeyboardInterrupt):
        name_vectors(tiny, labels)
    show_stages((second := Counting(None)).stage)
    assert name_vectors(tiny, labels).shape == (50, 96)
    assert (second.total, second.done) == (20, 20)


def test_several_prompts_are_averaged(tiny):
    each = [vectors(tiny, "cat", prompts=[prompt]) for prompt in ("{}", "a drawing of {}")]
    assert not np.allclose(*each)
    np.testing.assert_allclose(
        vectors(tiny, "cat", prompts=["{}", "a drawing of {}"]), unit_length(sum(each)), atol=1e-6
    )


def test_a_long_label_is_refused_not_cut(pretrained):
    assert vectors(pretrained, "cat " * 59).shape == (1, 768)
    with pytest.raises(LabelError, match=r"label 2: .* 65 tokens with its prompt, and the limit is 64"):
        vectors(pretrained, "dog", "cat " * 60)


def test_labels_that_only_the_prompt_makes_equal_are_refused(tiny):
    with pytest.raises(LabelError, match="look the same"):
        vectors(tiny, "cat", "a cat")
