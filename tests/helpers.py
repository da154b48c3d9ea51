import json
import os
import resource
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from zsl_runtime.bundle.manifest import BUNDLE, WINDOW_GRAPHS

SIGLIP_1 = "google/siglip-base-patch16-224"
LABELS = ["cat", "dog", "astronaut", "rocket"]
ZSL_EDGE = [sys.executable, "-m", "zsl_edge"]
_BLOCK_TORCH = "import sys; sys.modules.update(torch=None, transformers=None, onnxscript=None)"
WITHOUT_TORCH = [sys.executable, "-c", f"{_BLOCK_TORCH}; import zsl_edge.__main__"]


def run(*arguments, stdin=b"", env=None, program=ZSL_EDGE, largest_file=None):
    """Run the real command. `largest_file` makes writes fail as on a full disk."""

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    result = subprocess.run(
        [*program, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=os.environ | (env or {}),
        preexec_fn=limit_files if largest_file else None,
        timeout=600,
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    return result


def rows_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def label_options(names=LABELS):
    return [f"--label={name}" for name in names]


def write_noise(folder, count, seed=0):
    """Small photos, no two the same."""
    random = np.random.default_rng(seed)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).save(f"{folder}/{number:05}.png")
    return Path(folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def in_format_2(bundle):
    files = {name: file for name, file in bundle.manifest.files.items() if name not in WINDOW_GRAPHS.values()}
    for name in WINDOW_GRAPHS.values():
        (bundle.folder / name).unlink(missing_ok=True)
    replace(BUNDLE, format_version=2).write(bundle.folder, replace(bundle.manifest, files=files))
