import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

import fake_cudart
import fake_tensorrt
from helpers import flip_a_byte, run
from zsl_edge import Classifier, DeviceError
from zsl_edge.cli.app import app
from zsl_edge.cli.doctor import diagnose
from zsl_export.cached_encoders import cached_embedder
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Precision, Target, choose_target
from zsl_runtime.backends.choice import export_command
from zsl_runtime.backends.devices import Device
from zsl_runtime.backends.nvidia.cuda_provider import OnnxRuntimeCuda
from zsl_runtime.bundle.manifest import EncoderOrigin
from zsl_runtime.core.errors import ZslError
from zsl_runtime.encoders import in_workers
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.image import ImageEncoder

pytestmark = pytest.mark.slow


def opened(bundle, device="auto"):
    return str(ImageEncoder(bundle, Device.parse(device)).checked)


@pytest.fixture
def cuda_provider(fake, monkeypatch):
    """The real CPU build, claiming a CUDA provider. Its `works` says whether that starts."""

    class Session(onnxruntime.InferenceSession):
        works, has_every_kernel, most = True, True, 64

        def __init__(self, graph, options=None, providers=(), **switches):
            self.on_gpu = bool(providers) and providers[0][0] == "CUDAExecutionProvider" and self.works
            if self.on_gpu and self.has_every_kernel:
                options = None  # else the real build refuses the nodes that it would have to run on the CPU
            super().__init__(graph, options, [], **switches)

        def get_providers(self):
            return ["CUDAExecutionProvider"] * self.on_gpu + super().get_providers()

        def run_with_iobinding(self, binding):
            if binding.rows > self.most:
                raise RuntimeError(
                    "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer"
                )
            super().run_with_iobinding(binding)

        def io_binding(self):
            return Binding(self)

    class Binding(onnxruntime.IOBinding):
        def bind_cpu_input(self, name, array):
            self.rows = len(array)
            super().bind_cpu_input(name, array)

        synchronize_inputs = synchronize_outputs = None  # they would wait for the GPU with the GIL held

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    return Session


def test_auto_takes_tensorrt_and_gives_the_rows_of_the_cpu_in_order(fake, for_gpu, many_photos, notes):
    Path("empty.jpg").touch()
    sources = [*many_photos[:30], "empty.jpg", *many_photos[30:]]
    on_gpu, on_cpu = (Classifier(bundle=for_gpu.folder, device=own, cache=False) for own in ("auto", "CPU"))
    assert (on_gpu.device, on_cpu.device) == ("tensorrt:0", "cpu")
    assert "tensorrt:0 (Test GPU), fp16" in on_gpu.description
    assert "cpu, fp32" in on_cpu.description
    found, expected = (list(own.classify(sources)) for own in (on_gpu, on_cpu))
    assert [(row.source, row.error) for row in found] == [(row.source, row.error) for row in expected]
    scores = [[row.score or 0 for row in rows] for rows in (found, expected)]
    np.testing.assert_allclose(*scores, atol=0.01)
    assert np.std(scores[0]) > 0.05

    paths = list(map(str, many_photos))
    vectors = [np.stack(Embedder(for_gpu, Device(own)).embed_all(paths)) for own in ("auto", "cpu")]
    np.testing.assert_allclose(*vectors, atol=2e-3)
    assert not np.array_equal(*vectors)  # the cache keeps them apart

    fake.machine.fault = fake_cudart.cudaError_t.cudaErrorIllegalAddress
    with pytest.raises(DeviceError, match="tensorrt:0 stopped working"):
        list(on_gpu.classify(sources))


def test_tags_build_one_engine_and_are_those_of_the_cpu(fake, for_gpu, many_photos, notes):
    options = {"bundle": for_gpu.folder, "multi_label": True, "threshold": 0, "cache": False}
    runs = (Classifier(**options, device=device).classify(many_photos) for device in ("tensorrt", "cpu"))
    fits = [[[tag.fit for tag in row.tags if tag.box] for row in rows] for rows in runs]
    assert np.shape(fits) == (2, len(many_photos), 2) and notes.text.count("Building a TensorRT engine") == 1
    np.testing.assert_allclose(*fits, atol=0.02)


def test_an_engine_is_rebuilt_only_when_something_changes(fake, for_gpu, notes, monkeypatch):
    def builds(bundle=for_gpu, device="tensorrt"):
        before = len(fake.builds())
        opened(bundle, device)
        return len(fake.builds()) - before

    assert [builds(), builds(), builds(device="tensorrt:1")] == [1, 0, 0]
    flip_a_byte(next(Path("cache").rglob("*.engine")))
    assert builds() == 1
    assert [build["timing"] for build in fake.builds()] == ["", "+"]
    monkeypatch.setattr(fake_tensorrt, "__version__", "11.4.0.1")
    assert builds() == 1
    fake.cards[1] = replace(fake.cards[1], name="Other GPU")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert builds(device="tensorrt:1") == 1
    assert (fake.builds()[-1]["gpu"], fake.builds()[-1]["timing"]) == ("5", "")


def test_an_fp16_engine_that_drifts_is_rebuilt_in_fp32_or_refused(fake, for_gpu, notes):
    fake.fail("fp16-drift")
    assert opened(for_gpu, "tensorrt") == "tensorrt:0 (Test GPU), fp32"
    assert "because the fp16 image encoder does not reproduce its reference outputs (cosine 0." in notes.text
    for fault in ("drift", "large-drift"):
        fake.fail(fault)
        with pytest.raises(
            DeviceError, match=r"Cannot use tensorrt:0: the fp16 .*; the fp32 .* `device='cpu'`"
        ):
            opened(for_gpu, "tensorrt")
    assert opened(for_gpu) == "cpu, fp32"
    assert "Not using the GPU: tensorrt: the fp16 image encoder does not reproduce" in notes.text
    assert fake.machine.held == 0


def test_a_builder_that_crashes_is_survived_and_auto_does_not_repeat_it(fake, for_gpu, notes):
    fake.fail("crash")
    assert [opened(for_gpu), opened(for_gpu), len(fake.builds())] == [
        "cpu, fp32",
        "cpu, fp32",
        2,
    ]
    assert "builder crashed" in notes.text
    fake.fail("small-memory")
    assert opened(for_gpu, "tensorrt") == opened(for_gpu) == "tensorrt:0 (Test GPU), fp16"
    assert [build["most"][0] for build in fake.builds()[2:]] == [64, 16]
    assert "batches hold 16 images" in notes.text


def test_cuda_comes_next_and_its_silent_fall_back_is_noticed(
    fake, cuda_provider, for_gpu, notes, monkeypatch
):
    fake.fail("fp16-drift")
    assert opened(for_gpu) == "cuda:0 (Test GPU), fp16"
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    cuda_provider.works = False
    with pytest.raises(DeviceError, match=r"could not start its CUDA provider.*cudnn"):
        opened(for_gpu, "cuda")
    assert opened(for_gpu) == "cpu, fp32"
    assert "TensorRT cannot be loaded" in notes.text


@pytest.mark.parametrize("has_every_kernel", [True, False])
def test_a_node_that_falls_to_the_cpu_is_noticed(cuda_provider, for_gpu, notes, has_every_kernel):
    cuda_provider.has_every_kernel = has_every_kernel
    assert opened(for_gpu, "cuda") == "cuda:0 (Test GPU), fp16"
    assert ("some steps of image.onnx on the CPU" in notes.text) != has_every_kernel


def test_a_gpu_that_waits_for_photos_starts_workers_by_itself(fake, for_gpu, many_photos, monkeypatch):
    monkeypatch.setattr(in_workers, "allowed_cores", lambda: 2)
    monkeypatch.setattr(in_workers.HostLoad, "is_too_high", True)
    monkeypatch.setattr(in_workers.Workers, "start", start := Mock())
    for device, starts in (("cpu", False), ("auto", sys.platform == "linux")):
        Embedder(for_gpu, Device(device), use_cache=False).embed_all(list(map(str, many_photos[:9])))
        assert start.called == starts


def test_cuda_halves_its_batch_after_running_out_of_memory(fake, cuda_provider, for_gpu):
    images = np.random.default_rng(0).integers(0, 256, (70, 32, 32, 3), np.uint8)
    backend = OnnxRuntimeCuda(for_gpu.folder / "image_fp32.onnx", fake.cards[0])
    expected, cuda_provider.most = backend.run(images), 10
    np.testing.assert_allclose(backend.run(images), expected, atol=1e-4)
    assert backend.batch_size == 8
    cuda_provider.most = 0
    with pytest.raises(DeviceError, match="out of memory"):
        backend.run(images)


def test_the_export_command_names_an_encoder_from_the_hub(tiny):
    manifest = replace(tiny.manifest, encoder=EncoderOrigin("example/large", "0" * 40))
    assert "--encoder example/large --fast" in export_command(replace(tiny, manifest=manifest), "--fast")


def test_a_cpu_bundle_on_a_gpu_machine_prints_an_export_command_that_works(fake, small_encoder, notes):
    bundle = export_untrained(Path("my model"), ExportOptions(str(small_encoder)))
    assert opened(bundle) == "cpu, int8"
    command = notes.text.split("`")[1]
    assert command == "zsl-edge export --model devise --encoder FOLDER --target tensorrt --output 'my model'"
    with pytest.raises(DeviceError, match="--target tensorrt"):
        opened(bundle, "tensorrt")

    result = CliRunner().invoke(app, command.removeprefix("zsl-edge").replace("FOLDER", str(small_encoder)))
    assert "reproduces its probes on tensorrt:0" in result.stderr
    assert Classifier(["cat"], bundle="my model").device == "tensorrt:0"
    assert len(fake.builds()) == 1


@pytest.mark.parametrize(
    ("device", "change", "message"),
    [
        ("gpu", None, 'no device "gpu"'),
        ("cpu:1", None, "no device"),
        ("cuda:2", None, "numbered up to 1"),
        ("cuda", None, "Install onnxruntime-gpu"),
        ("tensorrt", lambda fake, patch: fake.cards.clear(), "no NVIDIA GPU is visible"),
        ("tensorrt", lambda fake, patch: patch.setattr(fake_tensorrt, "__version__", "8.6.2"), "too old"),
        ("tensorrt", lambda fake, patch: patch.setitem(sys.modules, "tensorrt", None), "gpu extra"),
        (
            "tensorrt",
            lambda fake, patch: patch.setattr(fake.machine, "fault", fake_cudart.cudaError_t(35)),
            "Update the driver",
        ),
    ],
)
def test_a_named_device_is_refused_with_its_remedy_before_any_download(
    device, change, message, fake, monkeypatch
):
    if change:
        change(fake, monkeypatch)
    with pytest.raises(DeviceError, match=message):
        Classifier(["cat"], device=device)
    assert not Path("cache").exists()


def test_a_cached_encoder_that_no_gpu_runs_gives_way_to_the_cpus(fake, small_encoder, notes):
    fake.fail("drift")
    options = ExportOptions(str(small_encoder), target=Target.TENSORRT)
    assert str(cached_embedder(options, Device()).batcher.encoder().checked) == "cpu, int8"
    assert notes.text.count("Not using the GPU") == 1


def test_the_target_follows_the_machine_and_the_precision(fake):
    def targets():
        return [choose_target(Target.AUTO, own).value for own in (None, *Precision)]

    assert targets() == ["tensorrt", "cpu", "tensorrt", "tensorrt"]
    fake.cards.clear()
    assert targets() == ["cpu", "cpu", "tensorrt", "cpu"]
    for target, precision in ((Target.CPU, Precision.FP16), (Target.CUDA, Precision.INT8)):
        with pytest.raises(ZslError, match="int8 is for CPUs"):
            choose_target(target, precision)


def test_embedding_for_training_names_the_gpu(for_gpu, cuda_provider, notes):
    Embedder(for_gpu, Device.parse("cuda")).embed_all([])
    assert "The image encoder runs on cuda:0 (Test GPU)" in notes.text


def test_doctor_tries_every_backend(fake, for_gpu, notes, monkeypatch):
    monkeypatch.setattr("zsl_edge.cli.doctor._TIMED_SECONDS", 0.05)
    fake.cards.pop()
    found = diagnose(for_gpu.folder)
    assert [(own.device, own.precision) for own in found.backends] == [
        ("cpu", "fp32"),
        ("tensorrt:0", "fp16"),
        ("cuda:0", None),
    ]
    assert found.backends[1].probe_cosine > 0.999
    assert found.backends[1].images_per_second > 0
    assert "faiss-gpu" in found.large_searches["faiss"]
    assert not found.problems

    fake.fail("unloadable")
    result = CliRunner().invoke(app, ["doctor", "--bundle", str(for_gpu.folder)])
    assert result.exit_code == 1
    assert all(
        text in result.stdout for text in ("GPU 0: Test GPU, 8 GiB", "incompatible engine", "no backend can")
    )
    assert "To build it anew, delete" in result.stdout


def test_with_no_gpu_a_copied_gpu_bundle_runs_on_the_cpu_and_doctor_says_so(for_gpu, many_photos, tmp_path):
    shutil.copytree(for_gpu.folder, "zsl-model")
    result = run("classify", many_photos[0], "--no-cache")
    assert result.returncode == 0
    assert all(
        text in result.stderr for text in ("No NVIDIA GPU is visible", "cpu, fp32", "images/s, limited by")
    )
    found = json.loads(run("doctor", "--json").stdout)
    assert [own["usable"] for own in found["backends"]] == [True, False, False]
    assert (found["gpus"], found["problems"]) == ([], [])

    (record := tmp_path / "faiss_gpu-1.9.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: faiss-gpu\nVersion: 1.9.0\n")
    result = run("doctor", env={"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 1
    assert "pip uninstall -y faiss-cpu faiss-gpu" in result.stdout
