"""For `make test-jetpack`: the documented Jetson install, beside the old packages of JetPack 6's Python."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from PIL import Image

from clips import scene
from helpers import rows_of, run
from random_siglip import write_random_siglip

PROJECT = Path(__file__).parents[2]
SYSTEM = PROJECT / ".pythons/jetpack6/bin"


def documented_steps():
    blocks = re.findall(r"```sh.*?\n(.*?)```", (PROJECT / "docs/reference/gpus.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if "[jetson]" in block)
    return [line for line in block.splitlines() if not line.startswith("sudo ")]


def test_the_documented_steps_give_a_command_that_reads_a_large_jpeg(tmp_path):
    clone = shutil.copytree(PROJECT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*"))
    as_a_user = {"PATH": f"{SYSTEM}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}
    make_venv, *install = documented_steps()
    # Ubuntu puts its own pip into a new venv.
    for step in (make_venv, ".venv/bin/pip install pip==22.0.2", *install):
        subprocess.run(step, shell=True, check=True, cwd=clone, env=os.environ | as_a_user)

    Image.fromarray(scene("cat", (4000, 3000))).save(photo := tmp_path / "large.jpg")
    encoder = write_random_siglip(tmp_path / "encoder", width=64, depth=1, side=32)
    arguments = ["classify", photo, "--encoder", encoder, "--label=cat", "--closed-set"]
    result = run(*arguments, program=[clone / ".venv/bin/zsl-edge"], env=as_a_user)
    assert [row["label"] for row in rows_of(result)] == ["cat"]
    assert "Warning" not in result.stderr
    assert list(clone.glob(".venv/**/zsl_runtime/media/jpeg/**/*.nbi")), "numba did not read it"
