import json
import os
from dataclasses import replace

import numpy as np
import pytest

from helpers import flip_a_byte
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
