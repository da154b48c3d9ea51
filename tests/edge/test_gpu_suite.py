"""`make test-gpu` must find work to do on a card that has PyTorch and little else."""

import sys
from pathlib import Path

import pytest

from helpers import run

ABSENT = (
    "av faiss imagecodecs msgspec onnxruntime onnxscript pillow_heif rawpy scipy transformers typer wordfreq"
)


@pytest.mark.slow
def test_the_fp16_graph_and_training_need_no_runtime():
    folder = Path(__file__).parents[1] / "gpu"
    script = (
        f"import sys, pytest; sys.modules.update(dict.fromkeys({ABSENT.split()})); sys.exit(pytest.main())"
    )
    options = [
        "--confcutdir",
        folder,
        "--on-cpu",
        "-p",
        "no:cacheprovider",
        "-k",
        "fp16_graph or sae or kernel",
    ]
    result = run(folder, *options, program=[sys.executable, "-c", script])
    assert result.returncode == 0 and " 2 passed" in result.stdout, result.stdout
