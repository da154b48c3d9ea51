import re
from collections import Counter
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from zsl_edge.cli.app import app
from zsl_edge.cli.parsing import expand_wildcards

COMMANDS = typer.main.get_command(app).commands


def shown(*arguments):
    return CliRunner().invoke(app, arguments, env={"COLUMNS": "200"}).output


@pytest.mark.parametrize(
    "arguments",
    [
        ["classify", "a.jpg", "--fps", "1", "--fast", "--fps=9"],
        ["evaluate", "test", "--classes", "a.txt", "--classes", "b.txt"],
        ["train", "--data", "a", "--seed=1", "--seed=2"],
        ["export", "--output", "a", "--output", "b"],
        ["doctor", "--bundle", "a", "--bundle", "b"],
    ],
)
def test_an_option_with_two_values_is_refused(arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2 and "takes one value" in result.output


def test_repeats_that_drop_nothing_are_accepted():
    arguments = [
        "--fps",
        "2",
        "--fps=2",
        "--label",
        "--fps=3",
        "--label",
        "b",
        "--fast",
        "--fast",
        "--",
        "--fps=4",
    ]
    given = COMMANDS["classify"].make_context("classify", arguments).params
    assert (given["fps"], list(given["labels"]), list(given["sources"])) == (2, ["--fps=3", "b"], ["--fps=4"])


def test_wildcards_that_the_shell_left_are_expanded():
    Path("[2024]").mkdir()
    for name in ("[2024]/b.jpg", "[2024]/a.jpg", "[2024]/.c.jpg", "what?.jpg", "whats.jpg"):
        Path(name).touch()
    literal = ["what?.jpg", "none*.png", "-", "http://door/video?channel=1"]
    assert expand_wildcards(["[2024]/*.jpg", *literal]) == ["[2024]/a.jpg", "[2024]/b.jpg", *literal]


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_shows_no_python_types(command):
    text = shown(*command, "--help")
    assert "--help" in text and not re.search(r"<(bool|int|float|str|path|list)", text, re.IGNORECASE)


@pytest.mark.parametrize("command", ["classify", "evaluate", "train", "export"])
def test_long_lists_of_options_are_in_short_panels(command):
    panels = Counter(param.rich_help_panel for param in COMMANDS[command].params if not param.hidden)
    assert max(panels.values()) <= 6
