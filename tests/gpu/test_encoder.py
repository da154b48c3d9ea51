"""The default encoder's architecture, with random weights, on TensorRT and on the CUDA provider."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("zsl_edge", exc_type=ModuleNotFoundError)

from helpers import rows_of, run
from random_siglip import write_photos, write_random_siglip
from zsl_edge import Classifier, Encoder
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
def device(request):
    if request.config.getoption("--on-cpu"):
        return "cpu" if request.param == "cuda" else pytest.skip("one try on the CPU is enough")
    request.getfixturevalue("gpu")
    if request.param == "tensorrt":
        pytest.importorskip("tensorrt")
        pytest.importorskip("cuda.bindings.runtime")
    elif not has_gpu_wheel():
        pytest.skip("onnxruntime-gpu is not installed")
    return request.param


@pytest.fixture(scope="module")
def model(request, bundles, tmp_path_factory):
    size = {"width": 64, "depth": 4, "side": 64} if request.config.getoption("--on-cpu") else {}
    yield write_random_siglip(folder := tmp_path_factory.mktemp("model") / "encoder", **size)
    shutil.rmtree(folder.parent)


@pytest.fixture(scope="module")
def bundle(model):
    return export_untrained(model.with_name("bundle"), ExportOptions(str(model), target=Target.TENSORRT))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos") / "photos", 100)


@pytest.fixture(scope="module")
def reference(bundle, photos):
    encoder = ImageEncoder(bundle)
    images = [decode(str(path), encoder.recipe) for path in photos]
    return np.stack(images), np.stack(list(map_in_order(encoder.encode, images)))


@pytest.mark.usefixtures("gpu")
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


@pytest.mark.usefixtures("gpu")
def test_windows_match_the_cpu(device, bundle, reference):
    images, encoder = reference[0][:20], ImageEncoder(with_windows(bundle), Device(device))
    assert encoder.checked.precision == "fp16"
    expected = np.stack(list(map_in_order(ImageEncoder(with_windows(bundle)).encode, images)))
    assert (np.stack(encoder.encode_all(list(images))) * expected).sum(axis=2).min() >= 0.995


@pytest.mark.usefixtures("gpu")
def test_the_fp32_fall_back_runs(device, bundle, monkeypatch):
    monkeypatch.setattr("zsl_runtime.backends.choice._LEAST_PROBE_COSINE", {"fp16": 2, "fp32": 0.999})
    assert ImageEncoder(bundle, Device(device)).checked.precision == "fp32"


@pytest.mark.usefixtures("gpu")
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


@pytest.mark.usefixtures("gpu")
def test_auto_and_doctor_find_the_gpu(device, bundle):
    assert Classifier(LABELS, bundle=bundle.folder).device != "cpu"
    found = json.loads(run("doctor", "--json", "--bundle", bundle.folder).stdout)
    assert next(result for result in found["backends"] if result["device"] == f"{device}:0")["usable"]


def test_rows_of_workers_drafts_and_tags_are_near_the_cpus(device, model, photos, monkeypatch, caplog):
    monkeypatch.setattr("zsl_runtime.backends.choice._LEAST_FAST_PROBE_COSINE", 0.8)  # for random weights
    options = ExportOptions(str(model), target=Target.TENSORRT, fast=True)
    folder = export_untrained(model.with_name(f"fast-{device}"), options).folder
    monkeypatch.setattr("zsl_runtime.encoders.drafts.DraftBudget.allows", lambda *_: True)
    for multi_label in (False, True):
        classifier = partial(Classifier, LABELS, bundle=folder, cache=False, multi_label=multi_label)
        expected = [row.fit for row in classifier(device="cpu").classify(photos[:10])]
        with monkeypatch.context() as patch:
            patch.setenv("ZSL_EDGE_WORKERS", "8")
            rows = list((on_card := classifier(device=device)).classify(photos * 20))
        assert [row.source for row in rows] == list(map(str, photos)) * 20 and on_card.drafts
        assert [row.fit for row in rows[-100:-90]] == pytest.approx(expected, abs=0.1)
    assert "on the CPU" not in caplog.text


@pytest.mark.parametrize(("gate", "library"), [("loop", "faiss"), ("gaussian", "numba_cuda")])
def test_a_trained_bundle_searches_on_the_card(
    device, model, photos, gate, library, monkeypatch, tmp_path, caplog
):
    for name in ("torch", "onnxscript", "scipy", *([library] if device != "cpu" else [])):
        pytest.importorskip(name)
    monkeypatch.chdir(tmp_path)
    lines = (f"{path},kind {'abcdefgh'[number % 8]}" for number, path in enumerate(photos))
    Path("seen.csv").write_text("\n".join(["path,label", *lines]))
    training = ["--data=seen.csv", "--model=devise", f"--gate={gate}", f"--encoder={model}", "--label=cat"]
    for command in (["train", *training], ["export", "--model=devise", "--target=cuda"]):
        assert (result := run(*command)).returncode == 0, result.stderr
    monkeypatch.setattr("zsl_runtime.backends.flat_index.FEWEST_NUMBERS_FOR_A_GPU", 0)
    found, expected = (
        [row.novelty for row in Classifier(device=one).classify(photos[:10])] for one in (device, "cpu")
    )
    assert found == pytest.approx(expected, abs=0.1) and "on the CPU" not in caplog.text


def test_the_server_gives_each_client_its_own_row(device, bundle, photos):
    servers = pytest.importorskip("servers", exc_type=ModuleNotFoundError)
    encoder = Encoder(bundle.folder, device=device, cache=False)
    expected = [row.score for row in Classifier(LABELS, encoder=encoder).classify(photos)]
    with servers.serving(encoder, queue=100) as client, ThreadPoolExecutor(16) as clients:
        rows = list(clients.map(lambda path: client.rows(path, label=LABELS)[0], photos))
    assert [row["score"] for row in rows] == pytest.approx(expected, abs=0.02)
