"""x86 CPUs whose fast int8 product adds neighbouring products in 16 bits."""

import json
import platform
import shutil
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import run
from random_siglip import write_random_siglip
from zsl_export import exporter
from zsl_export.options import ExportOptions
from zsl_export.siglip.int8_ops import quantize_weights
from zsl_runtime.backends import choice
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.image import ImageEncoder

ON_HASWELL = """
import json, logging, pathlib, sys
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.image import ImageEncoder
logging.basicConfig(level=logging.INFO)
for bundle in (Bundle.open(pathlib.Path(folder)) for folder in sys.argv[1:]):
    pixels, graph = bundle.arrays("probes.npz")["pixels"][:1], bundle.folder / "image.onnx"
    print(bundle.folder.name, file=sys.stderr)
    fast, widened = (OnnxRuntimeCpu(graph, widen).run(pixels) for widen in (False, True))
    print(json.dumps([bool((fast == widened).all()), ImageEncoder(bundle).encode(pixels[0]).tolist()]))
"""


def largest_pair_sum(levels):
    """With activations of 0 or 255, whichever is worse. An odd last row is paired with zeros."""
    pairs = np.pad(levels.astype(int), [(0, len(levels) % 2), (0, 0)]).reshape(-1, 2, levels.shape[1])
    return 255 * max(pairs.clip(min=0).sum(axis=1).max(), -pairs.clip(max=0).sum(axis=1).min())


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    """As exported on a CPU with VNNI, and on one without."""
    encoder = write_random_siglip(tmp_path_factory.mktemp("vnni") / "encoder", width=128, depth=6, side=96)

    def export(name, saturates):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(exporter, "int8_saturates", lambda _: saturates)
            return exporter.export_untrained(
                encoder.with_name(name), ExportOptions(str(encoder), fast=saturates)
            )

    return export("full-range", False), export("limited", True)


@given(seed=st.integers(0, 1000), rows=st.integers(1, 33), mean=st.sampled_from([-9, 0, 9]))
def test_limited_pairs_fit_16_bits_and_stay_within_half_a_step(seed, rows, mean):
    weight = np.random.default_rng(seed).standard_normal((rows, 8), np.float32) + np.float32(mean)
    weight[:, :2] = [0, mean]  # equal neighbours are both 63.5 steps, and round up together
    levels, steps = quantize_weights(weight, limit_pairs=True)
    assert largest_pair_sum(levels) < 2**15
    assert (np.abs(levels * steps - weight) <= 0.5001 * steps).all()


def test_every_graph_of_a_limited_bundle_fits_16_bits(bundles):
    for path in bundles[1].folder.glob("*.onnx"):
        tensors = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
        sums = [largest_pair_sum(tensor) for tensor in tensors if tensor.dtype == np.int8 and tensor.ndim]
        assert max(sums) < 2**15, path.name


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-user on x86-64 Linux",
)
@pytest.mark.slow
def test_both_kinds_of_weights_are_exact_on_haswell_and_only_full_range_ones_are_slow(bundles):
    program = ["qemu-x86_64", "-cpu", "Haswell", sys.executable]
    result = run("-c", ON_HASWELL, *(bundle.folder for bundle in bundles), program=program)
    fast_is_exact, vectors = zip(*map(json.loads, result.stdout.splitlines()), strict=True)
    assert fast_is_exact == (False, True)
    for bundle, vector in zip(bundles, vectors, strict=True):
        assert ImageEncoder(bundle).encode(bundle.arrays("probes.npz")["pixels"][0]) @ vector > 0.9999
    assert ["runs slower" in notes for notes in result.stderr.split("limited\n")] == [True, False]


@pytest.mark.parametrize(("repair", "remedy"), [(None, "export it again"), (print, "cache --clear-all")])
def test_the_slow_mode_is_told_once_with_its_remedy(bundles, monkeypatch, notes, repair, remedy):
    monkeypatch.setattr(choice, "int8_saturates", lambda _: True)
    for threads in (1, 2):
        ImageEncoder(Bundle(bundles[0].folder, bundles[0].manifest, repair=repair), threads=threads)
    assert notes.text.count(remedy) == 1
