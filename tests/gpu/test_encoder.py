"""The default encoder's architecture, with random weights, on TensorRT and on the CUDA provider."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

pytest.importorskip("zsl_edge", exc_type=ModuleNotFoundError)

from helpers import rows_of, run
from random_siglip import write_photos, write_random_siglip
from zsl_edge import Classifier
from zsl_export.cached_encoders import with_windows
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Target
from zsl_runtime.backends.devices import Device
from zsl_runtime.backends.wheels import has_gpu_wheel
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.media.decode import decode

LABELS = ["cat", "dog", "bird"]


@pytest.fixture(scope="module", params=["tensorrt", "cuda"])
def device(request, gpu):
    if request.param == "tensorrt":
        pytest.importorskip("tensorrt")
        pytest.importorskip("cuda.bindings.runtime")
    elif not has_gpu_wheel():
        pytest.skip("onnxruntime-gpu is not installed")
    return request.param


@pytest.fixture(scope="module")
def bundle(gpu, bundles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    encoder = write_random_siglip(folder / "encoder")
    yield export_untrained(folder / "bundle", ExportOptions(str(encoder), target=Target.TENSORRT))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos") / "photos", 100)


@pytest.fixture(scope="module")
def reference(bundle, photos):
    encoder = ImageEncoder(bundle)
    images = [decode(str(path), encoder.recipe) for path in photos]
    return np.stack(images), np.stack(list(map_in_order(encoder.encode, images)))


def test_fp16_matches_the_cpu_at_any_batch_size_from_any_thread(device, bundle, reference):
    (images, expected), random = reference, np.random.default_rng(0)
    encoder = ImageEncoder(bundle, Device(device))
    assert encoder.checked.precision == "fp16"
    batches = [random.permutation(len(images))[:size] for size in [1, 2, 4, 5, 16, 17, 64, 100] * 5]
    with ThreadPoolExecutor(4) as pool:
        for rows, found in zip(
            batches, pool.map(lambda rows: encoder.encode_all(list(images[rows])), batches), strict=True
        ):
            cosines = np.stack(found) @ expected.T
            assert cosines[range(len(rows)), rows].min() >= 0.999
            assert (cosines.argmax(axis=1) == rows).all()


def test_windows_match_the_cpu(device, bundle, reference):
    images, encoder = reference[0][:20], ImageEncoder(with_windows(bundle), Device(device))
    assert encoder.checked.precision == "fp16"
    expected = np.stack(list(map_in_order(ImageEncoder(with_windows(bundle)).encode, images)))
    assert (np.stack(encoder.encode_all(list(images))) * expected).sum(axis=2).min() >= 0.995


def test_the_fp32_fall_back_runs(device, bundle, monkeypatch):
    monkeypatch.setattr("zsl_runtime.backends.choice._LEAST_PROBE_COSINE", {"fp16": 2, "fp32": 0.999})
    assert ImageEncoder(bundle, Device(device)).checked.precision == "fp32"


def test_the_command_gives_the_rows_of_the_cpu(device, bundle, photos):
    options = ["--bundle", bundle.folder, "--device", device, *(f"--label={name}" for name in LABELS)]
    result = run("classify", photos[0].parent, *options)
    assert f"{device}:0" in result.stderr
    rows, expected = (
        rows_of(result),
        Classifier(LABELS, bundle=bundle.folder, device="cpu").classify(photos[-10:]),
    )
    assert [row["source"] for row in rows] == list(map(str, photos))
    assert [row["score"] for row in rows[-10:]] == pytest.approx([row.score for row in expected], abs=0.03)


def test_auto_and_doctor_find_the_gpu(device, bundle):
    assert Classifier(LABELS, bundle=bundle.folder).device != "cpu"
    found = json.loads(run("doctor", "--json", "--bundle", bundle.folder).stdout)
    assert next(result for result in found["backends"] if result["device"] == f"{device}:0")["usable"]
