import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import label_options, run, write_noise
from zsl_edge.cli.scores import print_evaluation
from zsl_edge.evaluation.evaluate import NO_LABEL, TestData, evaluate
from zsl_edge.evaluation.precision import PrecisionCurve, Tradeoff
from zsl_edge.evaluation.report import render_report
from zsl_edge.evaluation.tag_report import render_tag_report
from zsl_edge.evaluation.tags import evaluate_tags, find_tagged_photos
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.pipeline.decide import Policy

NAMES = ["cat", "dog", "owl", "rocket", "wren"]
# A hundred images, of which the surest seventy are right.
CURVE = PrecisionCurve.of(np.arange(100, 0, -1) / 100, np.ones(100, bool), np.arange(100) < 70)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("test")
    for seed, name in enumerate([*NAMES, "(none)"]):
        write_noise(folder / name, 4, seed)
    return folder


@pytest.fixture(scope="module")
def evaluation(tiny, data):
    return evaluate(Embedder(tiny), TestData([data]), LabelRequest(), Policy(threshold=0))


@pytest.fixture(scope="module")
def opened(browser):
    """Gives the page that shows some HTML, once it is seen to fit a desktop and a phone."""
    page = browser.new_page()

    def show(html):
        page.set_content(html)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    return show


def test_the_confusions_are_the_wrong_labels_that_classify_gives(evaluation, opened):
    def text_with(given):
        return opened(render_report(replace(evaluation, given=given), "", [])).inner_text("body")

    truth, unknown = evaluation.truth, np.full(24, NO_LABEL)
    assert "No image was given a wrong label." in text_with(unknown)
    one = text_with(np.where(np.arange(24) == np.argmax(truth == NO_LABEL), 0, unknown))
    assert "give 1 image a wrong label" in one and "(none) taken for cat\n1 of 4 images" in one
    assert "seen" not in one
    assert "12 commonest of 20 pairs" in text_with(
        np.where(truth < 0, NO_LABEL, (truth + 1 + np.arange(24) % 4) % 5)
    )


def test_the_curve_and_the_table_give_the_confidence_for_a_precision(evaluation, opened, capsys):
    missed = replace(evaluation, tradeoff=Tradeoff(CURVE, 0.4, 0.97))
    page = opened(render_report(missed, "", []))
    steps = [row.split() for row in page.locator(".steps tr").all_inner_texts()[1:]]
    assert steps[-2:] == [["90", "0.28", "95.9", "73.0"], ["96", "0.31", "100.0", "70.0"]]
    assert {"0.1", "0.5", "0.9"} <= set(page.locator(".mark").all_text_contents())
    advice = page.inner_text(".warning")
    assert "0.97 cannot be reached" in advice and "assure is 0.96: use --min-confidence 0.31" in advice
    assert "Coverage\n61.0" in page.inner_text(".tiles")
    print_evaluation(missed, as_json=False)
    assert capsys.readouterr().out.splitlines()[-1] == advice
    print_evaluation(missed, as_json=True)
    summary = json.loads(capsys.readouterr().out)
    assert [summary[key] for key in ("min_confidence", "precision", "coverage")] == [None, None, 0]


def test_tags_have_their_values_too(tiny, data, opened):
    tagged = evaluate_tags(
        Embedder(tiny), find_tagged_photos([data], []), LabelRequest(), Policy(threshold=0)
    )
    log_odds = np.random.default_rng(0).normal(4 * tagged.truth - 2, 1.5)
    page = opened(
        render_tag_report(
            replace(tagged, log_odds=log_odds, tradeoff=Tradeoff(CURVE, 0.4, 0.95, 140)), "", []
        )
    )
    assert "use --min-confidence 0.31. The recall is then 50%." in page.inner_text("body")
    assert page.locator(".steps tr").last.inner_text().split() == ["96", "0.31", "100.0", "50.0"]
    is_on_line = """dots => dots.map(({ cx, cy }) =>
        document.querySelector(".line").isPointInStroke(new DOMPoint(cx.baseVal.value, cy.baseVal.value)))"""
    assert set(page.locator("circle:not(.here)").evaluate_all(is_on_line)) == {True}


def test_it_repeats_the_warnings_and_names_stay_text(tiny, data, opened):
    name = '<img src=x onerror="alert(1)">'
    shutil.copytree(data / "cat", "test/cat")
    shutil.copytree(data / "dog", f"test/{name}")
    write_noise("few/cat", 1)
    Path("test/cat/broken.jpg").touch()
    options = "--bundle", tiny.folder, *label_options([name]), "--examples", "few", "--threshold", 0
    assert run("evaluate", "test", *options, "--report", "out/report.html").returncode == 1
    page = opened(Path("out/report.html").read_text())
    warnings = page.locator(".warning").all_inner_texts()
    assert "Left out test/cat/broken.jpg: the file is empty." in warnings
    assert "1 of the images is also an example, which flatters the result." in warnings
    assert f"{name}\tunseen" in page.inner_text("body")
    assert page.locator("img[src^='data:']").count()
    assert not page.locator("script, link, [href], [onerror], [src]:not([src^='data:'])").count()
