"""Why a row is unknown, in each output of `classify`."""

import csv
import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from zsl_edge.cli.app import app
from zsl_edge.cli.terminal import Table
from zsl_runtime.core.display import REASON_SENTENCES
from zsl_runtime.pipeline.rows import Candidate, Reason, Row


@pytest.mark.parametrize("reason", get_args(Reason))
def test_the_table_has_a_sentence_for_each(reason, capsys):
    row = Row(source="a.jpg", status="unknown", score=0.5, fit=0, top=(Candidate("cat", 0.5),), reason=reason)
    Table(["cat"], events=False).write(row)
    assert capsys.readouterr().out.endswith(f"a.jpg  {REASON_SENTENCES[reason]} (nearest: cat)\n")


def test_rows_summary_report_and_folders_agree(photos, pretrained, browser):
    shutil.copytree(photos, "in", ignore=shutil.ignore_patterns("wall.jpg"))
    Path("few/(none)").mkdir(parents=True)
    shutil.copy("in/rocket.jpg", "few/(none)")
    Image.fromarray(data.coffee()).save("in/coffee.jpg")
    Image.new("RGB", (64, 64)).save("in/dark.png")
    arguments = ["classify", "in", "--label=cat", "--label=dog", "--examples=few"]
    expected = {"astronaut": "other", "cat": None, "coffee": "other", "dark": "blank", "rocket": "empty"}

    printed = CliRunner().invoke(app, arguments)
    rows = map(json.loads, printed.stdout.splitlines())
    assert {Path(row["source"]).stem: row["reason"] for row in rows} == expected
    assert "5 rows: 1 labelled, 4 unknown" in printed.stderr
    for reason, count in {"blank": 1, "empty": 1, "other": 2}.items():
        assert f" {count}  (unknown) {reason}: {REASON_SENTENCES[reason]}\n" in printed.stderr
    assert "unsure" not in printed.stderr

    CliRunner().invoke(app, [*arguments, "--output=rows.csv", "--report=report.html", "--sort-into=sorted"])
    rows = csv.DictReader(Path("rows.csv").read_text().splitlines())
    assert [row["reason"] or None for row in rows] == list(expected.values())
    assert {
        folder.name: sorted(path.stem for path in folder.iterdir()) for folder in Path("sorted").glob("[!.]*")
    } == {
        "cat": ["cat"],
        "(empty)": ["dark", "rocket"],
        "(unknown)": ["astronaut", "coffee"],
    }
    with browser.new_context(offline=True) as context:
        (page := context.new_page()).goto(Path("report.html").absolute().as_uri())
        page.select_option("#order", "run")
        sentences = [REASON_SENTENCES.get(reason, "") for reason in expected.values()]
        sentences[-1] = ""  # it is shown as the user's own (none)
        assert page.locator("#cards .reason").all_text_contents() == sentences
        assert page.locator("#reasons + table td:last-child").all_inner_texts() == ["2", "1", "0"]
