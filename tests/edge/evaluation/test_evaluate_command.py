import json
from pathlib import Path

import numpy as np
import pytest

import shapes
from helpers import WITHOUT_TORCH, rows_of, run


@pytest.fixture
def trained(fused, task):
    return [
        "--bundle",
        fused / "zsl-model",
        "--classes",
        task / "labels.txt",
        "--attributes",
        task / "attributes.csv",
    ]


def test_it_agrees_with_classify(trained, task):
    options = [task / "test", *trained, "--favour-unseen", -15]
    result = json.loads(run("evaluate", *options, "--json", program=WITHOUT_TORCH).stdout)
    rows, forced = (rows_of(run("classify", *options, *more)) for more in ([], ["--closed-set"]))
    truth = np.array([Path(row["source"]).parent.name.lower().replace("_", " ") for row in rows])
    right, unseen = truth == [row["label"] for row in forced], np.isin(truth, shapes.UNSEEN)
    expected = [
        right.mean(),
        right[unseen].mean(),
        right[~unseen].mean(),
        np.mean([row["status"] == "unknown" for row in rows]),
    ]
    assert [result[key] for key in ("accuracy", "unseen", "seen", "unknown")] == pytest.approx(
        100 * np.array(expected)
    )
    assert result["unseen"] < result["zsl"]
    assert {"harmonic", "ausuc"} <= set(result)


def test_the_pretrained_model_needs_no_labels(task):
    result = run("evaluate", task / "test")
    assert result.returncode == 0
    assert "Red_Circle" in result.stdout
    assert "\nAccuracy" in result.stdout
    totals = result.stdout.partition("\n\n")[2].splitlines()
    assert [line.split()[0] for line in totals] == ["Accuracy", "Right", "Unknown", "Precision", "Coverage"]


def test_a_class_outside_the_labels_is_refused(task):
    result = run("evaluate", task / "test", "--label", "red circle")
    assert (result.returncode, "is not among the labels" in result.stderr) == (2, True)
