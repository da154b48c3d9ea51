"""The Arm wheels under qemu against this machine's. `make test-arm` installs them.

The encoder is small and random, since the real one takes 10 to 30 s for each image there.
"""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from helpers import ZSL_EDGE, label_options, rows_of, run
from random_siglip import write_random_siglip
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions

ROOT = Path(__file__).parents[2]
PYTHONS = ["3.10", "3.14"]  # JetPack 6's, with ONNX Runtime 1.23, and one with the newest
# Each CPU's part number, and the widest int8 instruction that it has.
CPUS = {
    "cortex-a72": (0xD08, None),  # Raspberry Pi 4
    "cortex-a76": (0xD0B, "dot"),  # Raspberry Pi 5, and close to Jetson Orin's A78
    "max,sme=off": (0xD4F, "mmla"),  # with SVE too, as Jetson Thor. qemu 7.2's SME gives wrong sums
}
# As masks and values, since qemu's disassembler does not know them.
OPCODES = [
    ("mmla", 0xFF20FC00, 0x45009800),  # SVE's
    ("mmla", 0xDFE0F400, 0x4E80A400),
    ("dot", 0x9FC0F400, 0x0F80E000),
]


def arm_python(version, cpu, *qemu_options):
    """qemu prefers files under -L. ONNX Runtime would crash on the host's /proc/cpuinfo."""
    prefix, root = ROOT / ".arm" / version, Path("root").absolute()
    (root / "proc").mkdir(parents=True)
    core = f"CPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x0\nCPU part : {CPUS[cpu][0]:#x}"
    (root / "proc/cpuinfo").write_text(
        "".join(f"processor : {number}\n{core}\nCPU revision : 0\n\n" for number in range(os.cpu_count()))
    )
    for folder in ("lib", "lib64"):
        (root / folder).symlink_to(prefix / "aarch64-conda-linux-gnu/sysroot/lib64")
    source = os.pathsep.join(str(ROOT / folder) for folder in (".", "export", "runtime"))
    cache = root / "cache"  # without the host's vectors
    settings = ["-E", f"PYTHONPATH={source}", "-E", f"XDG_CACHE_HOME={cache}"]
    return ["qemu-aarch64", "-L", root, "-cpu", cpu, *settings, *qemu_options, prefix / "bin/python"]


def widest_instruction(log):
    words = np.array(
        [int(word, 16) for word in re.findall(r":  (\w{8})  \.byte", log.read_text())], np.uint32
    )
    return next((name for name, mask, value in OPCODES if (words & mask == value).any()), None)


def vectors_of(bundle, python):
    result = run(Path(__file__).with_name("write_vectors.py"), bundle, "vectors.npz", program=python)
    assert result.returncode == 0, result.stderr
    return dict(np.load("vectors.npz"))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_random_siglip(tmp_path_factory.mktemp("arm") / "encoder", width=128, depth=6, side=96)


@pytest.fixture(scope="module")
def bundle(encoder):
    return export_untrained(encoder.with_name("bundle"), ExportOptions(str(encoder), fast=True)).folder


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("version", PYTHONS)
def test_each_cpus_kernels_give_the_same_vectors(bundle, version, cpu):
    expected = vectors_of(bundle, ZSL_EDGE[:1])
    found = vectors_of(bundle, arm_python(version, cpu, "-d", "in_asm", "-D", "instructions.log"))
    assert widest_instruction(Path("instructions.log")) == CPUS[cpu][1]
    assert not found["saturates"]
    for kind in ("exact", "draft", "text"):
        assert found[kind] @ expected[kind] > 0.9995, kind


@pytest.mark.parametrize("version", PYTHONS)
def test_export_and_classify_give_the_same_rows(encoder, version):
    cat = Image.fromarray(data.chelsea())
    cat.save("small.jpg")
    cat.resize((4000, 3000)).save("large.jpg")  # for the numba kernel
    rows = []
    for program in (ZSL_EDGE, [*arm_python(version, "cortex-a76"), *ZSL_EDGE[1:]]):
        exported = run("export", "--encoder", encoder, *label_options(), program=program)
        assert exported.returncode == 0, exported.stderr
        rows.append(rows_of(run("classify", "small.jpg", "large.jpg", "--closed-set", program=program)))
    assert len(rows[0]) == 2
    for expected, found in zip(*rows, strict=True):
        assert found["label"] == expected["label"] is not None
        assert found["score"] == pytest.approx(expected["score"], abs=0.03)
