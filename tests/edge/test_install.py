import shutil
import subprocess
import sys
import venv
from pathlib import Path

from helpers import label_options, rows_of, run

PROJECT = Path(__file__).parents[2]


def test_a_wheel_runs_without_pytorch_once_its_error_is_followed(pretrained, photos, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, PROJECT], check=True)
    venv.create("venv", with_pip=True)
    subprocess.run(["venv/bin/pip", "install", "--quiet", *tmp_path.glob("*.whl")], check=True)
    command, program = ["classify", photos, *label_options()], ["venv/bin/zsl-edge"]

    without_extra = run(*command, program=program)
    assert without_extra.returncode == 2
    subprocess.run(without_extra.stderr.splitlines()[-1], shell=True, check=True)

    assert not list(Path("venv").glob("lib/*/site-packages/torch"))
    assert run("export", "--model", "devise", program=program).returncode == 0
    assert [row["label"] for row in rows_of(run(*command, program=program))] == [
        "astronaut",
        "cat",
        "rocket",
        None,
    ]
    shutil.rmtree("venv")
    shutil.rmtree("zsl-model")


def test_clashing_wheels_get_the_command_that_mends_them(photos, tmp_path):
    record = tmp_path / "onnxruntime_gpu-1.23.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.23.0\n")
    result = run("classify", photos, "--label", "cat", env={"PYTHONPATH": str(tmp_path)})
    assert result.returncode == 2
    assert "pip uninstall -y onnxruntime onnxruntime-gpu && " in result.stderr
    assert result.stderr.endswith("pip install onnxruntime\n")
