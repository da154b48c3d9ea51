"""The real encoder's GPU graphs, on ONNX Runtime's CPU and in NVIDIA's entry builder."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import transformers
from skimage import data

import shapes
from clusters import decided
from torch_graph import TorchGraph
from zsl_edge import Classifier
from zsl_edge.training.export import export_checkpoint
from zsl_export.cached_encoders import cached_bundle
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportChanges, ExportOptions, Target
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.engine_builder import build_engine
from zsl_runtime.backends.nvidia.engine_cache import CachedEngine
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import DeviceError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.media.decode import decode
from zsl_runtime.pipeline.decide import Decider, Policy

GRAPHS = {"image.onnx": "fp16", "image_fp32.onnx": "fp32"}


@pytest.fixture(scope="module")
def for_gpu():
    bundle = cached_bundle(ExportOptions(target=Target.TENSORRT))
    yield bundle
    shutil.rmtree(bundle.folder)


@pytest.mark.parametrize("name", GRAPHS)
def test_the_graphs_are_standard_with_uint8_input_and_fp32_norms(name, for_gpu):
    onnx.checker.check_model(for_gpu.folder / name)
    model = onnx.shape_inference.infer_shapes(
        onnx.load(for_gpu.folder / name, load_external_data=False), strict_mode=True
    )
    types = {
        entry.name: entry.type.tensor_type.elem_type
        for entry in (*model.graph.input, *model.graph.value_info)
    }
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 20)]
    assert types["pixels"] == onnx.TensorProto.UINT8
    found = {
        kind: {types[node.output[0]] for node in model.graph.node if node.op_type == kind}
        for kind in ("MatMul", "LayerNormalization")
    }
    products = onnx.TensorProto.FLOAT16 if GRAPHS[name] == "fp16" else onnx.TensorProto.FLOAT
    assert found == {"MatMul": {products}, "LayerNormalization": {onnx.TensorProto.FLOAT}}


def test_pytorch_runs_a_graph_as_onnx_runtime_does(for_gpu):
    """`make test-gpu` relies on that."""
    probes = np.load(for_gpu.folder / "probes.npz")
    vector = unit_length(TorchGraph(for_gpu.folder / "image_fp32.onnx").run(probes["pixels"][:1]))[0]
    assert vector @ probes["vectors"][0] >= 0.9999


def test_fp16_matches_fp32_with_room_to_spare(for_gpu):
    probes = np.load(for_gpu.folder / "probes.npz")
    photos = np.stack([decode(photo, for_gpu.manifest.image) for photo in (data.chelsea(), data.astronaut())])
    model = onnx.load(for_gpu.folder / "image.onnx")
    # The CPU computes fp16 nodes in fp32, which would hide an overflow. So each one's peak is read too.
    for name in [node.output[0] for node in model.graph.node if node.output[0].endswith("_fp16")]:
        model.graph.node.extend(
            [
                onnx.helper.make_node("Cast", [name], [f"{name}_wide"], to=onnx.TensorProto.FLOAT),
                onnx.helper.make_node("Abs", [f"{name}_wide"], [f"{name}_size"]),
                onnx.helper.make_node("ReduceMax", [f"{name}_size"], [f"{name}_peak"], keepdims=0),
            ]
        )
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(f"{name}_peak", onnx.TensorProto.FLOAT, [])
        )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    vectors, *peaks = session.run(None, {"pixels": np.concatenate([probes["pixels"], photos])})
    expected = np.concatenate(
        [probes["vectors"], unit_length(OnnxRuntimeCpu(for_gpu.folder / "image_fp32.onnx").run(photos))]
    )
    assert np.sum(unit_length(vectors) * expected, axis=1).min() >= 0.999
    assert 256 < max(peaks) < 65_504 / 10
    # Or the probes could not expose a norm that overflows.
    assert max(session.run(None, {"pixels": probes["pixels"]})[1:]) > 256


def test_a_head_trained_on_int8_keeps_its_answers_in_fp16(for_gpu, fused, task, photos):
    sources = [*sorted(task.glob("test/*/*")), *sorted(photos.iterdir())]
    request = LabelRequest(parse_labels(shapes.CLASSES), tables={"attributes": task / "attributes.csv"})
    expected = Classifier(
        shapes.CLASSES, bundle=fused / "zsl-model", attributes=task / "attributes.csv"
    ).classify(sources)
    bundle = export_checkpoint(
        fused / "checkpoints/fused", Path("for-gpu"), ExportChanges(target=Target.CUDA)
    )
    assert (bundle.manifest.target, bundle.manifest.precision) == ("cuda", "fp16")
    decider, graph = (
        Decider(load_head(bundle, request), Policy()),
        OnnxRuntimeCpu(bundle.folder / "image.onnx"),
    )
    shutil.rmtree(bundle.folder)

    def row(path):
        return decided(decider, unit_length(graph.run(decode(str(path), bundle.manifest.image)[None])))[0]

    pairs = zip(map_in_order(row, sources), expected, strict=True)
    assert (
        np.mean([(ours.status, ours.label) == (theirs.status, theirs.label) for ours, theirs in pairs])
        >= 0.97
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_nvidias_builder_builds_the_encoder(name, for_gpu, monkeypatch, tmp_path):
    trt = pytest.importorskip("tensorrt_rtx")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    engine = CachedEngine(trt, Gpu(0, "none", "9.0", 1, False, "13.0"), for_gpu, name).get(retry=False)
    shutil.rmtree("zsl-edge")
    # The size shows that the weights are kept in the graph's precision.
    assert len(engine) / 93e6 == pytest.approx(2 if GRAPHS[name] == "fp16" else 4, rel=0.15)


@pytest.mark.parametrize("fast", [False, True])
def test_nvidias_builder_builds_the_windows(fast, tiny_encoder):
    trt = pytest.importorskip("tensorrt_rtx")
    bundle = export_untrained(Path("bundle"), ExportOptions(str(tiny_encoder), target=Target.CUDA, fast=fast))
    assert build_engine(trt, bundle.folder / "windows.onnx", 4, b"")[0]


def test_nvidias_builder_says_why_it_refuses_a_graph(tiny):
    with pytest.raises(DeviceError, match=r"TensorRT cannot parse image\.onnx: \w+"):
        build_engine(pytest.importorskip("tensorrt_rtx"), tiny.folder / "image.onnx", 1, b"")


@pytest.mark.parametrize("family", ["ResNet", "Dinov2"])
def test_a_backbone_converts_to_fp16_and_builds(family):
    trt = pytest.importorskip("tensorrt_rtx")
    sizes = {
        "ResNet": {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
        "Dinov2": {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 1, "image_size": 56},
    }
    transformers.set_seed(0)
    transformers.AutoModel.from_config(
        getattr(transformers, f"{family}Config")(**sizes[family])
    ).save_pretrained("small")
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 56}).save_pretrained("small")
    bundle = export_untrained(Path("bundle"), ExportOptions("small", target=Target.CUDA), for_training=True)
    assert all(build_engine(trt, bundle.folder / name, 4, b"")[0] for name in GRAPHS)
