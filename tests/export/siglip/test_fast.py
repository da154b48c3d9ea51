"""`--fast`: the merging itself, its graphs for each target, and the commands."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import LABELS, label_options, rows_of, run
from zsl_edge import Classifier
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
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import BundleError, ZslError
from zsl_runtime.encoders.embedding import Embedder

WIDTH = 32


@pytest.fixture(scope="module")
def tiny_for_gpu(tiny_encoder, tmp_path_factory):
    options = ExportOptions(str(tiny_encoder), target=Target.TENSORRT, fast=True)
    return export_untrained(tmp_path_factory.mktemp("fast") / "bundle", options)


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


@pytest.mark.parametrize("name", ["image.onnx", "image_fp32.onnx"])
def test_the_gpu_graphs_take_any_batch_and_build(name, tiny_for_gpu):
    path, pixels = tiny_for_gpu.folder / name, scenes(5, 60, seed=7)
    onnx.checker.check_model(path, full_check=True)
    assert "TopK" in {node.op_type for node in onnx.load(path).graph.node}
    graph = OnnxRuntimeCpu(path)
    alone = np.concatenate([graph.run(image[None]) for image in pixels])
    assert np.sum(unit_length(graph.run(pixels)) * unit_length(alone), axis=1).min() > 0.9999
    assert build_engine(pytest.importorskip("tensorrt_rtx"), path, 8, b"")[0]


def test_probes_still_check_the_graph(tiny_for_gpu):
    folder = Path(shutil.copytree(tiny_for_gpu.folder, "copy"))
    probes = dict(np.load(folder / "probes.npz"))
    np.savez(folder / "probes.npz", **probes | {"vectors": probes["vectors"][:, ::-1]})
    with pytest.raises(BundleError, match=r"does not reproduce .* Leave out --fast"):
        check_graphs(Bundle(folder, replace(tiny_for_gpu.manifest, files=records_of(folder))))


def test_the_pretrained_model_keeps_its_answers(pretrained, classifier, photos):
    rows = list(Classifier(LABELS, bundle="pretrained", fast=True).classify(photos))
    assert [row.label for row in rows] == [row.label for row in classifier.classify(photos)]

    fast, paths = cached_bundle(ExportOptions(fast=True)), [row.source for row in rows]
    cosines = np.sum(np.prod([Embedder(one).embed_all(paths) for one in (pretrained, fast)], axis=0), axis=1)
    assert cosines.mean() > 0.975
    assert cosines.max() < 0.9999  # so the cache has kept them apart
    assert (fast.folder / "token_table.npy").samefile(pretrained.folder / "token_table.npy")


def test_an_exported_bundle_is_fast_and_says_so(tiny_encoder, photos):
    exported = run("export", "--encoder", tiny_encoder, "--fast", *label_options())
    assert "int8 for cpu, fast," in exported.stderr
    plain, asked = (run("classify", photos, *options) for options in ((), ("--fast",)))
    assert "fast (tokens merged)" in plain.stderr
    assert rows_of(plain) == rows_of(asked) != []


def test_a_bundle_exported_without_it_says_what_to_do(tiny, photos):
    result = run("classify", photos, "--bundle", tiny.folder, "--fast", *label_options())
    assert (result.returncode, result.stdout) == (2, "")
    assert "zsl-edge export --model devise --fast --output" in " ".join(result.stderr.split())


@pytest.mark.parametrize("family", ["resnet", "dinov2"])
def test_other_encoders_refuse_it(family):
    Path("encoder").mkdir()
    Path("encoder/config.json").write_text(f'{{"model_type": "{family}"}}')
    with pytest.raises(ZslError, match=f"--fast merges the tokens of SigLIP encoders, .* {family} model"):
        export_untrained(Path("bundle"), ExportOptions("encoder", fast=True), for_training=True)
