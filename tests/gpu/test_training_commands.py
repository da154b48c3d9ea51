"""Each method and gate is trained with CUDA on generated data, and then exported and evaluated on the CPU."""

import json
from itertools import cycle
from pathlib import Path

import pytest

pytest.importorskip("onnxscript")
pytest.importorskip("scipy")
pytest.importorskip("torch")
pytest.importorskip("zsl_edge.cli.app", exc_type=ModuleNotFoundError)

from typer.testing import CliRunner

from glyphs import write_glyphs
from xlsa_folders import write_xlsa
from zsl_edge.cli.app import app
from zsl_edge.training.options import GATES, METHODS


@pytest.fixture(autouse=True)
def _trains_on_the_gpu(bundles, torch_device, monkeypatch):
    monkeypatch.setattr("os.dup2", lambda *_: None)  # a failed command silences its process


def command(words):
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(("method", "gate"), list(zip(METHODS, cycle(GATES))))
def test_a_method_transfers_to_unseen_classes(method, gate):
    write_xlsa(Path("data"))
    Path("unseen.txt").write_text("\n".join(f"Kind_of bird{number}" for number in range(25, 30)))
    command(f"train --data data --classes unseen.txt --model {method} --gate {gate}")
    command(f"export --model {method} --target cpu")
    assert json.loads(command("evaluate data --device cpu --json"))["zsl"] >= 90


@pytest.mark.parametrize("method", ["relation", "siamese"])
def test_episodes_teach_a_network_to_compare_drawings(method):
    write_glyphs(Path("seen"), [6] * 60, 0)
    write_glyphs(Path("new"), [11] * 6, 1)
    command(f"train --data seen --model {method} --ways 8 --shots 3 --encoder conv4 --episodes 210")
    command(f"export --model {method} --target cpu")
    result = json.loads(command("evaluate new --ways 5 --shots 3 --episodes 20 --device cpu --json"))
    assert result["accuracy"] >= 85
