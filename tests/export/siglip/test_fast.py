"""`--fast`: the merging itself, its graphs for each target, and the commands."""

import operator
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from clips import scene, write_clip
from helpers import LABELS, label_options, rows_of, run, write_noise
from zsl_edge import Classifier, Encoder
from zsl_edge.cli.app import app
from zsl_export.cached_encoders import cached_bundle
from zsl_export.exporter import export_untrained
from zsl_export.graphs.builder import graph_file
from zsl_export.options import ExportOptions, Target
from zsl_export.siglip.merging import Merge, Merger, tokens_kept
from zsl_export.synthetic import scenes
from zsl_runtime.backends.choice import check_graphs
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.engine_builder import build_engine
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.bundle.manifest import BUNDLE
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import BundleError, ZslError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.drafts import DraftBudget
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.decode import decode
from zsl_runtime.pipeline import decide

WIDTH = 32


@pytest.fixture(scope="module")
def tiny_for_gpu(tiny_encoder, tmp_path_factory):
    options = ExportOptions(str(tiny_encoder), target=Target.TENSORRT, fast=True)
    return export_untrained(tmp_path_factory.mktemp("fast") / "bundle", options)


@pytest.fixture(scope="module")
def tiny_fast(tiny_encoder, tmp_path_factory):
    return export_untrained(
        tmp_path_factory.mktemp("fast") / "bundle", ExportOptions(str(tiny_encoder), fast=True)
    )


def merged(tokens, kept, salience=(0.0,) * WIDTH):
    """The tokens that are left, and for how many each counts."""
    with graph_file(Path("merge.onnx")) as graph:
        merger = Merger(graph, len(tokens), {0: Merge(kept, np.array(salience, np.float32))})
        left = merger.merge(graph.input("tokens", np.float32, [1, *tokens.shape]), 0)
        sizes = graph.op("Exp", merger.by_size(graph.constant(np.zeros((1, kept))), rank=2))
        graph.output(
            graph.op("Concat", left, graph.op("Unsqueeze", sizes, [2]), axis=2), [1, kept, WIDTH + 1]
        )
    result = OnnxRuntimeCpu(Path("merge.onnx")).run(tokens[None].astype(np.float32))[0]
    return result[:, :-1], result[:, -1]


@given(st.integers(1, 48), st.integers(1, 1024))
def test_any_tower_gets_a_schedule_that_never_grows(depth, tokens):
    kept = tokens_kept(depth, tokens)
    counts = [kept[block] for block in sorted(kept)]
    assert all(0 < block < depth for block in kept)
    assert counts == sorted(counts, reverse=True) and all(0 < count < tokens for count in counts)
    assert kept or depth == 1 or tokens == 1


def test_near_copies_merge_and_count_for_all():
    random, copies = np.random.default_rng(0), [1, 5, 2, 1, 9]
    distinct = random.standard_normal((len(copies), WIDTH))
    tokens = random.permutation(distinct.repeat(copies, axis=0))
    left, sizes = merged(
        tokens + 1e-3 * random.standard_normal(tokens.shape), 5, random.standard_normal(WIDTH)
    )
    order = (distinct @ left.T).argmax(axis=1)
    np.testing.assert_allclose(left[order], distinct, atol=0.01)
    np.testing.assert_allclose(sizes[order], copies, atol=0.01)


def test_the_salient_pair_is_spared():
    random = np.random.default_rng(0)
    first, second = random.standard_normal((2, WIDTH))
    tokens = np.stack([first, first, second, second]) + 0.2 * random.standard_normal((4, WIDTH))
    for favourite, spared in ((first, tokens[:2]), (second, tokens[2:])):
        left, _ = merged(tokens, 3, favourite)
        assert np.abs(spared[:, None] - left).max(axis=2).min(axis=1).max() < 1e-4


def test_identical_tokens_leave_no_group_empty():
    token = np.arange(WIDTH, dtype=np.float32)
    left, sizes = merged(np.tile(token, (10, 1)), 4)
    np.testing.assert_allclose(left, np.tile(token, (4, 1)), atol=1e-3)
    assert sizes.min() > 0.99 and sizes.sum() == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("name", ["draft.onnx", "draft_fp32.onnx"])
def test_the_gpu_graphs_take_any_batch_and_build(name, tiny_for_gpu):
    path, pixels = tiny_for_gpu.folder / name, scenes(5, 60, seed=7)
    onnx.checker.check_model(path, full_check=True)
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert "TopK" in kinds and not kinds & {"ReduceMin", "ReduceMax", "Equal"}  # CUDA may lack these
    graph = OnnxRuntimeCpu(path)
    alone = np.concatenate([graph.run(image[None]) for image in pixels])
    assert np.sum(unit_length(graph.run(pixels)) * unit_length(alone), axis=1).min() > 0.9999
    assert build_engine(pytest.importorskip("tensorrt_rtx"), path, 8, b"")[0]


def test_probes_still_check_the_graph(tiny_for_gpu):
    folder = Path(shutil.copytree(tiny_for_gpu.folder, "copy"))
    probes = dict(np.load(folder / "probes.npz"))
    np.savez(folder / "probes.npz", **probes | {"vectors": probes["vectors"][:, ::-1]})
    with pytest.raises(BundleError, match=r"does not reproduce .* Leave out `fast`"):
        check_graphs(Bundle(folder, replace(tiny_for_gpu.manifest, files=records_of(folder))))


def test_the_pretrained_model_keeps_its_answers(pretrained, classifier, photos):
    fast, drafts = Classifier(LABELS, bundle="pretrained", fast=True, cache=False), []
    rows = list(fast.classify(photos, on_vector=lambda _, vector: drafts.append(vector)))
    assert [row.label for row in rows] == [row.label for row in classifier.classify(photos)]
    assert (fast.drafts, fast.ran_twice) == (4, 0)

    bundle, paths = cached_bundle(ExportOptions(fast=True)), [row.source for row in rows]
    exact, resumed = (Embedder(one, use_cache=False).embed_all(paths) for one in (pretrained, bundle))
    cosines = np.sum(np.multiply(drafts, exact), axis=1)
    assert cosines.mean() > 0.975 and cosines.max() < 0.9999
    assert np.sum(np.multiply(resumed, exact), axis=1).min() > 0.998
    assert (bundle.folder / "token_table.npy").samefile(pretrained.folder / "token_table.npy")


@pytest.mark.parametrize("name", ["image.onnx", "windows.onnx"])
def test_resuming_gives_the_image_graphs_own_bits(name, tiny_fast):
    bundle, pixels = replace(tiny_fast, gives_windows=name != "image.onnx"), scenes(1, 60, seed=3)
    whole = OnnxRuntimeCpu(bundle.folder / name).run(pixels)
    drafts, exact = ImageEncoder(bundle).checked.backend.draft(pixels)
    assert np.array_equal(exact(np.array([True])), whole) and not np.array_equal(drafts, whole)
    sizes = {name: file.size_bytes for name, file in bundle.manifest.files.items()}
    assert sizes["draft.onnx.data"] < sizes["image.onnx.data"] / 10


def test_only_a_full_batch_gets_drafts_and_only_its_close_calls_run_again(tiny_for_gpu):
    encoder, pixels = ImageEncoder(tiny_for_gpu), scenes(4, 60, seed=4)
    exact, drafts = encoder.encode_all(pixels), unit_length(encoder.checked.backend.draft(pixels)[0])
    assert np.abs(drafts - exact).max(axis=1).min() > 1e-4
    sure, unsure = (SimpleNamespace(are_sure=lambda parts, it=it: [it] * len(parts)) for it in (True, False))
    for batch_size, expected in {4: [drafts[0], exact[1], exact[2], drafts[3]], 5: exact}.items():
        encoder.checked.backend.batch_size = batch_size
        parts = [Part(Origin(None), pixels=image) for image in pixels]
        encoder.encode_parts(parts, [sure, unsure, unsure, sure], DraftBudget())
        np.testing.assert_allclose([part.vector for part in parts], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "run_options"),
    [
        ({"closed_set": True}, {}),
        ({"multi_label": True, "closed_set": True}, {}),
        ({"closed_set": True, "examples": "few"}, {"region": {"a": (0, 0, 0.5, 1), "b": (0.5, 0, 0.5, 1)}}),
    ],
    ids=["names", "tags", "examples-in-regions"],
)
def test_a_rerun_or_other_neighbours_give_the_same_rows(labels, run_options, tiny_fast, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    paths = [f"{place}.png" for place in range(12)] + [f"few/{name}/a.png" for name in LABELS]
    for path, pixels in zip(paths, scenes(len(paths), 60, seed=5), strict=True):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    paths, plain = paths[:12], shutil.copytree(tiny_fast.folder, "plain")
    files = {
        name: file for name, file in tiny_fast.manifest.files.items() if not re.match("draft|stem|res", name)
    }
    BUNDLE.write(Path(plain), replace(tiny_fast.manifest, files=files))

    def rows(paths, bundle=tiny_fast.folder, cache=True):
        classifier = Classifier(LABELS, bundle=bundle, cache=cache, **labels)
        return list(classifier.classify(paths, **run_options)), classifier

    exact = rows(paths, plain, cache=False)[0]
    leads = [row.top[0].score / row.top[1].score for row in exact]
    # Random weights have no close calls of their own size.
    monkeypatch.setattr(decide, "CLOSE_CALL", float(np.median(np.log(leads))))
    monkeypatch.setattr(DraftBudget, "allows", lambda *_: True)
    first, cold = rows(paths)
    again, warm = rows(paths[::-1])
    alone = [row for path in paths for row in rows(path, cache=False)[0]]
    assert first == alone and sorted(again, key=first.index) == first
    assert (cold.cached, warm.cached) == (0, len(first))
    assert 0 < cold.ran_twice == sum(map(operator.eq, first, exact)) < len(first)

    # As with other labels, for which no cached draft is sure.
    monkeypatch.setattr(decide, "CLOSE_CALL", 100)
    with monkeypatch.context() as patch:
        patch.setenv("ZSL_EDGE_WORKERS", "1")
        assert rows(paths)[0] == exact
    assert rows(paths)[1].cached == len(first)


def test_drafts_stop_where_most_are_close_calls(tiny_fast, monkeypatch):
    monkeypatch.setattr(decide, "CLOSE_CALL", 100)
    classifier = Classifier(LABELS, bundle=tiny_fast.folder, cache=False)
    assert len(list(classifier.classify(write_noise("in", 60)))) == 60
    assert 0 < classifier.drafts == classifier.ran_twice < 10 + os.cpu_count()


def test_adapting_and_embedding_stay_exact(tiny_fast, photos):
    with Encoder(tiny_fast.folder) as encoder:
        classifier, vectors = Classifier(LABELS, encoder=encoder), []
        list(classifier.classify(photos, adapt=True, on_vector=lambda _, vector: vectors.append(vector)))
        embeddings = list(encoder.embed_images(photos))
    whole = OnnxRuntimeCpu(tiny_fast.folder / "image.onnx")
    exact = [whole.run(decode(one.source, tiny_fast.manifest.image)[None])[0] for one in embeddings]
    np.testing.assert_allclose([one.vector for one in embeddings], unit_length(np.stack(exact)), atol=1e-6)
    assert classifier.drafts == 0 and len(vectors) == len(embeddings)


@pytest.mark.parametrize("options", [[], ["--multi-label"]], ids=["labels", "tags"])
def test_evaluate_knows_an_example_by_its_draft(options, tiny_fast, monkeypatch, notes):
    monkeypatch.setattr(decide, "CLOSE_CALL", 0)  # every draft stands
    for seed, name in enumerate(LABELS[:2]):
        write_noise(f"few/{name}", 2, seed)
        write_noise(f"test/{name}", 3, seed)
    arguments = ["evaluate", "test", "--examples", "few", "--bundle", str(tiny_fast.folder), *options]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert "4 of the images are also examples" in notes.text


def test_an_example_keeps_its_label_though_no_cache_has_its_exact_vector(tiny_fast, monkeypatch):
    monkeypatch.setattr(decide, "CLOSE_CALL", 0)  # every other draft stands
    for seed, name in enumerate(["(none)", *LABELS[:2]]):
        write_noise(f"few/{name}", 2, seed)
    classifier = Classifier(examples="few", bundle=tiny_fast.folder, cache=False)
    rows = [(row.label, row.fit) for row in classifier.classify("few")]
    assert rows == [(None, 0)] * 2 + [(LABELS[0], 1)] * 2 + [(LABELS[1], 1)] * 2
    assert classifier.ran_twice > 0


def test_an_exported_bundle_is_fast_and_says_so(tiny_encoder, photos):
    exported = run("export", "--encoder", tiny_encoder, "--fast", *label_options())
    assert "int8 for cpu, fast," in exported.stderr
    plain, asked = (
        run("classify", photos, *options) for options in (["--no-cache"], ["--fast", "--no-cache"])
    )
    assert "fast (close calls run twice)" in plain.stderr and "%) ran twice;" in plain.stderr
    assert rows_of(plain) == rows_of(asked) != []


def test_a_bundle_exported_without_it_says_what_to_do(tiny, photos):
    result = run("classify", photos, "--bundle", tiny.folder, "--fast", *label_options())
    assert (result.returncode, result.stdout) == (2, "")
    assert "export --model devise --encoder FOLDER --fast --output" in " ".join(result.stderr.split())


@pytest.mark.parametrize("family", ["resnet", "dinov2"])
def test_other_encoders_refuse_it(family):
    Path("encoder").mkdir()
    Path("encoder/config.json").write_text(f'{{"model_type": "{family}"}}')
    with pytest.raises(ZslError, match=f"`fast` merges the tokens of SigLIP encoders, .* {family} model"):
        export_untrained(Path("bundle"), ExportOptions("encoder", fast=True), for_training=True)


def test_a_frame_with_a_close_look_is_exact(tiny_fast):
    empty = scene("rocket")
    visited = empty.copy()
    visited[100:130, 240:270] = 255
    clip = write_clip("visit.mp4", [empty, visited], rate=1)
    classifier = Classifier(["cat"], bundle=tiny_fast.folder, closed_set=True)
    for drafts, motion in [(2, False), (3, True), (4, True)]:  # the later runs find drafts in the cache
        rows = list(classifier.classify(clip, motion=motion))
        assert (classifier.drafts, bool(rows[1].box)) == (drafts, motion)
