import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from helpers import run
from xlsa_folders import write_xlsa
from zsl_edge import DataError
from zsl_edge.data import xlsa


@pytest.fixture
def folder():
    return write_xlsa(Path("CUB"))


def test_train_export_evaluate_but_not_classify(folder, photos, pretrained):
    assert "400 images of 25 classes" in run("train", "--model", "sae", "--data", folder).stderr
    assert run("export", "--model", "sae").returncode == 0
    result = json.loads(run("evaluate", folder, "--json", "--report", "report.html").stdout)
    assert result["images"] == 200
    assert result["zsl"] >= 90
    assert result["harmonic"] >= 80
    assert [row["label"] for row in result["classes"] if not row["seen"]] == [
        f"Kind_of bird{number}" for number in range(25, 30)
    ]

    refused = run("classify", photos)
    assert (refused.returncode, "no image encoder" in refused.stderr) == (2, True)
    refused = run("evaluate", folder, "--bundle", "pretrained")
    assert (refused.returncode, "not trained on these xlsa17 features" in refused.stderr) == (2, True)


def test_files_that_do_not_fit_are_named(folder):
    savemat("CUB/res101.mat", {"features": np.ones((64, 5)), "labels": np.ones((5, 1))})
    with pytest.raises(DataError, match="do not belong"):
        xlsa.read_xlsa(folder, xlsa.TRAINING)
    Path("CUB/res101.mat").write_text("half a download")
    with pytest.raises(DataError, match=r"Cannot read CUB/res101\.mat"):
        xlsa.read_xlsa(folder, xlsa.TRAINING)
    Path("CUB/res101.mat").unlink()
    with pytest.raises(DataError, match=r"res101\.mat is missing"):
        xlsa.read_xlsa(folder, xlsa.TRAINING)
