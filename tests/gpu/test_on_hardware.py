import json
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import pytest

from helpers import rows_of, run
from zsl_edge import Classifier
from zsl_runtime.backends.devices import Device
from zsl_runtime.backends.nvidia.faiss_gpu import GpuIndex
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.heads.gaussian import GaussianScorer
from zsl_runtime.heads.loop import Loop, fit_loop
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.media.decode import decode

LABELS = ["cat", "dog", "bird"]
VECTORS = unit_length(np.random.default_rng(0).standard_normal((6000, 768), np.float32))


def need(wheel):
    try:
        metadata.version(wheel)
    except metadata.PackageNotFoundError:
        pytest.skip(f"{wheel} is not installed")


@pytest.fixture(scope="module", params=["tensorrt", "cuda"])
def device(request, gpu):
    if request.param == "cuda":
        need("onnxruntime-gpu")
    else:
        pytest.importorskip("tensorrt")
        pytest.importorskip("cuda.bindings.runtime")
    return request.param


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
            batches, pool.map(lambda own: encoder.encode_all(list(images[own])), batches), strict=True
        ):
            cosines = np.stack(found) @ expected.T
            assert cosines[range(len(rows)), rows].min() >= 0.999
            assert (cosines.argmax(axis=1) == rows).all()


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
    assert next(own for own in found["backends"] if own["device"] == f"{device}:0")["usable"]


def test_faiss_on_the_gpu(gpu):
    need("faiss-gpu")
    scorer, expected = MatchScorer(VECTORS, 0, gpu), VECTORS @ VECTORS[0]
    assert isinstance(scorer._index._index, GpuIndex)
    best = np.argsort(-expected)[:2000]
    np.testing.assert_allclose(scorer.scores(VECTORS[:1])[0, best], expected[best], atol=1e-4)
    arrays, point = fit_loop(VECTORS, 20), 1.2 * VECTORS[0]
    assert Loop(arrays, gpu).score(point) == pytest.approx(Loop(arrays).score(point), rel=1e-2)


def test_the_gaussian_kernel_on_the_gpu(gpu):
    need("numba-cuda")
    scorer = GaussianScorer(VECTORS, np.full(len(VECTORS), 0.1, np.float32))
    expected = scorer.scores(VECTORS[1])
    scorer.move_to(gpu)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(pool.submit(scorer.scores, VECTORS[1]).result(), expected, rtol=1e-4)
