import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from helpers import run
from zsl_edge import DataError
from zsl_edge.data import xlsa


@pytest.fixture
def folder():
    """Laid out like the real files: counted from 1, narrow integers, one column an image, names in cells."""
    random = np.random.default_rng(0)
    attributes, truth = random.random((8, 30)), random.permutation(np.arange(30).repeat(20))
    features = random.random((64, 8)) @ attributes[:, truth] + 0.03 * random.random((64, 600))
    seen, unseen = np.flatnonzero(truth < 25), np.flatnonzero(truth >= 25)
    parts = {"trainval_loc": seen[100:], "test_seen_loc": seen[:100], "test_unseen_loc": unseen}
    names = np.array([[f"{number + 1:03}.Kind_of+bird{number}"] for number in range(30)], object)
    Path("CUB").mkdir()
    savemat("CUB/res101.mat", {"features": features, "labels": (truth[:, None] + 1).astype(np.uint8)})
    locations = {key: (rows[:, None] + 1).astype(np.uint16) for key, rows in parts.items()}
    savemat("CUB/att_splits.mat", {"att": attributes, "allclasses_names": names, **locations})
    return Path("CUB")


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
