"""Lines that repeat a name are one label, which any of their descriptions can win."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data
from typer.testing import CliRunner

from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.gather import read_labels
from zsl_runtime.labels.label import parse_labels

LINES = ["thing\ta rocket", "cat", "thing\ta cup of coffee", "cat", "cat\ta kitten"]


def test_a_name_that_is_simply_repeated_is_one_label(tmp_path):
    (file := tmp_path / "map.txt").write_text("0  person\n1  car\n2  cat\n3  car\n")
    assert read_labels(file) == parse_labels(["person", "car", "cat"])


def test_labels_survive_being_passed_on_as_lines():
    labels = parse_labels(LINES)
    assert parse_labels(line for label in labels for line in label.lines) == labels


@pytest.mark.parametrize("multi_label", [False, True])
def test_any_wording_wins_the_label(pretrained, multi_label):
    classifier = Classifier(LINES, bundle="pretrained", multi_label=multi_label)
    rows = list(
        classifier.classify([data.rocket(), data.coffee(), data.chelsea(), data.horse() * np.uint8(255)])
    )
    assert classifier.labels == ("thing", "cat")
    assert [row.label for row in rows] == ["thing", "thing", "cat", None]
    assert {candidate.label for row in rows for candidate in row.top} == {"thing", "cat"}


def test_a_negation_denies_every_wording(pretrained):
    classifier = Classifier(["pet\ta dog", "pet\ta cat", "no pet"], bundle="pretrained", multi_label=True)
    rows = classifier.classify([data.chelsea(), data.rocket()])
    assert [[tag.label for tag in row.tags] for row in rows] == [["pet"], ["no pet"]]


def test_two_labels_cannot_share_a_wording():
    with pytest.raises(LabelError, match="look the same"):
        Classifier([*LINES, "kitten\ta kitten"])


def test_a_baked_bundle_keeps_every_wording(tiny, tiny_encoder):
    options = [f"--label={line}" for line in LINES]
    command = ["export", "--encoder", str(tiny_encoder), "--precision", "fp32", *options, "--output", "baked"]
    assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    vectors = unit_length(np.random.default_rng(0).standard_normal((30, 96), np.float32))
    apart = parse_labels(["a rocket", "a cup of coffee", "cat", "a kitten"])
    expected = load_head(tiny, LabelRequest(apart)).score(vectors)
    for labels in ([], parse_labels(["thing", "cat"]), parse_labels(LINES)):
        scores = load_head(Bundle.open(Path("baked")), LabelRequest(labels)).score(vectors)
        for ours, theirs in ((scores.logits, expected.logits), (scores.fit_log_odds, expected.fit_log_odds)):
            np.testing.assert_allclose(ours, theirs.reshape(30, 2, 2).max(axis=2), atol=0.05)
