import json
import os
import platform
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from helpers import flip_a_byte, run
from zsl_edge import BundleError, Classifier
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE

FILES = [
    "manifest.json",
    "image.onnx",
    "image.onnx.data",
    "text.onnx.data",
    "token_table.npy",
    "tokenizer.json",
    "noun_vectors.npy",
    "probes.npz",
]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [flip_a_byte, os.remove, lambda path: os.truncate(path, 100)])
def test_damage_is_named(tiny_copy, name, damage):
    damage(tiny_copy / name)
    with pytest.raises(BundleError, match=f"damaged: .*{name}"):
        Classifier(["a label not yet cached"], bundle=tiny_copy, prompts=f"{{}} {hash(tiny_copy) % 10**6}")


def test_a_newer_format_is_named(tiny_copy):
    (tiny_copy / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(BundleError, match=r"newer format 99.*Upgrade"):
        Classifier(["cat"], bundle=tiny_copy)


def test_a_backend_that_misses_the_probes_is_refused(tiny, tiny_copy):
    probes = dict(np.load(tiny_copy / "probes.npz"))
    np.savez(tiny_copy / "probes.npz", pixels=probes["pixels"], vectors=-probes["vectors"])
    files = tiny.manifest.files | {"probes.npz": record_of(tiny_copy / "probes.npz")}
    BUNDLE.write(tiny_copy, replace(tiny.manifest, files=files))
    with pytest.raises(BundleError, match="does not reproduce"):
        Classifier(["cat"], bundle=tiny_copy)


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-user on x86-64 Linux",
)
@pytest.mark.slow
def test_int8_is_exact_on_a_cpu_without_vnni(tiny):
    script = """
import sys, numpy, pathlib
from zsl_runtime.backends import cpu as backend
from zsl_runtime import bundle
from zsl_runtime.encoders import image as image_encoder
folder = pathlib.Path(sys.argv[1])
probes = numpy.load(folder / "probes.npz")
vector = image_encoder.ImageEncoder(bundle.Bundle.open(folder)).encode(probes["pixels"][0])
print(backend.int8_saturates(folder / "int8_check.onnx"), vector @ probes["vectors"][0])
"""
    result = run("-c", script, tiny.folder, program=["qemu-x86_64", "-cpu", "Haswell", sys.executable])
    saturates, cosine = result.stdout.split()
    assert saturates == "True"
    assert float(cosine) > 0.999
