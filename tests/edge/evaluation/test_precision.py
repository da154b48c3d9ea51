import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from helpers import label_options, rows_of, run
from random_siglip import write_photos
from zsl_edge import Classifier
from zsl_edge.evaluation.precision import OperatingPoint, PrecisionCurve, fewest_images_for


def draw(seed, count):
    """Images that are right as often as their confidence says."""
    random = np.random.default_rng(seed)
    confidences = (random.random(count) ** 0.25).round(2)
    return confidences, random.random(count) < 0.9, random.random(count) < confidences


@given(seed=st.integers(0, 1000), count=st.integers(1, 60), cut=st.floats(0, 1))
def test_a_point_counts_what_classify_would_label(seed, count, cut):
    confidences, fits, is_right = draw(seed, count)
    curve, labelled = PrecisionCurve.of(confidences, fits, is_right), fits & (confidences >= cut)
    assert curve.at(cut) == OperatingPoint(
        cut, is_right[labelled].mean() if labelled.any() else None, labelled.mean()
    )
    if fits.any():
        bound = binomtest(int(is_right[fits].sum()), int(fits.sum())).proportion_ci(0.9, "wilson").low
        assert curve.assured[-1] == pytest.approx(bound, abs=1e-4)


@pytest.mark.parametrize("target", [0.9, 0.95])
def test_a_target_holds_on_new_images(target):
    world = PrecisionCurve.of(*draw(0, 200_000))
    cuts = [PrecisionCurve.of(*draw(seed, 3000)).reaching(target).min_confidence for seed in range(1, 101)]
    held = [world.at(cut).precision >= target for cut in cuts if cut is not None]
    assert len(held) > 80
    assert np.mean(held) >= 0.9


def test_a_few_right_images_assure_nothing():
    def cut(count):
        return PrecisionCurve.of(np.ones(count), *np.ones((2, count), bool)).reaching(0.95).min_confidence

    assert (cut(fewest_images_for(0.95) - 1), cut(fewest_images_for(0.95))) == (None, 1)


def test_the_threshold_that_evaluate_finds_is_baked_and_gives_its_rows(tiny, tiny_encoder):
    options = ["--bundle", tiny.folder, *label_options(), "--threshold", 0]
    photos = write_photos(Path("photos"), 40)
    rows = Classifier(["cat", "dog", "astronaut", "rocket"], bundle=tiny.folder, threshold=0).classify(photos)
    ranked = sorted(rows, key=lambda row: -row.score * row.fit)
    for place, row in enumerate(ranked):  # the less confident half shows nothing
        (folder := Path("test", row.label if place < 20 else "(None)")).mkdir(parents=True, exist_ok=True)
        shutil.copy(row.source, folder)
    found = run("evaluate", "test", *options, "--target-precision", 0.85, "--json", "--report", "report.html")
    summary = json.loads(found.stdout)
    assert [summary[key] for key in ("precision", "coverage", "rejected", "outsiders")] == [1, 0.5, 100, 20]
    assert f"use --min-confidence {summary['min_confidence']:g}. The coverage is then 50%" in found.stderr
    assert "Precision against coverage" in Path("report.html").read_text()
    assert "cannot be reached" in run("evaluate", "test", *options, "--target-precision", 0.99).stdout

    run("export", "--encoder", tiny_encoder, "--threshold", 0, "--min-confidence", summary["min_confidence"])
    labelled = {row["source"] for row in rows_of(run("classify", "photos", *label_options())) if row["label"]}
    assert labelled == {row.source for row in ranked[:20]}
    assert all(row.label for row in Classifier(["cat", "dog"], min_confidence=0).classify(photos))
