"""Every interface is held to the one record of options."""

import ast
import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import zsl_runtime
from zsl_edge import Classifier, Encoder, ZslError
from zsl_edge.cli.app import app
from zsl_runtime.core.declarations import Limits, declared, respelt
from zsl_runtime.media.sources import PicturesByLabel
from zsl_runtime.pipeline.options import LabelOptions, ModelOptions, Options, SourceOptions


@pytest.mark.parametrize(
    ("function", "groups"),
    [
        (Encoder, [ModelOptions]),
        (Classifier, [LabelOptions, ModelOptions]),
        (Classifier.classify, [SourceOptions]),
        (Encoder.embed_images, []),
        (Encoder.search, []),
    ],
)
def test_a_signature_has_its_options_with_their_types_and_defaults(function, groups):
    parameters, record = inspect.signature(function).parameters, inspect.signature(Options).parameters
    assert {name for group in groups for name in declared(group)} <= set(parameters)
    for name in parameters.keys() & record.keys():
        hint = get_args(record[name].annotation)[0]
        only_in_python = {"encoder": Encoder, "examples": PicturesByLabel} if function is Classifier else {}
        assert parameters[name].annotation == hint | only_in_python.get(name, hint)
        assert parameters[name].default == record[name].default


def test_the_reference_has_every_flag_of_classify():
    page = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text("utf-8")
    flags = {flag for param in get_command(app).commands["classify"].params for flag in param.opts}
    assert len(flags) > len(declared(Options))
    assert flags - set(re.findall(r"--[a-z-]+", page)) == {"sources"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify . --top-k 0", "--top-k must be a whole number of 1 or more, not 0."),
        ("classify . --snapshots a", "--snapshots saves a picture for each event, so it needs --events."),
        ("classify . --region 0,0,1,1 --region 0,0,2,2", "as in --region left=0,0,0.5,1."),
        ("evaluate . --label a --classes b", "--classes or --label, not both."),
        ("evaluate . --target-precision 1", "--target-precision must be a number above 0 and below 1"),
        ("search . --text a --threshold nan", "--threshold must be a number from 0 to 1, not nan."),
        ("export --min-confidence 2", "--min-confidence must be a number from 0 to 1, not 2.0."),
        ("serve --port 70000", "--port must be a whole number from 0 to 65535"),
        ("watch cameras.yaml --duration 0", "--duration must be a number above 0"),
    ],
)
def test_a_command_names_its_flags(arguments, message):
    result = CliRunner().invoke(app, arguments.split())
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_python_names_its_keywords():
    with pytest.raises(ZslError, match=r"^`top_k` must be a whole number of 1 or more, not 0\.$"):
        Classifier(["cat"], top_k=0)


def test_only_known_options_are_respelt():
    message = "Give `top_k`, `device='cpu'` or `other`, and run `zsl-edge cache`."
    spelt = respelt(message, {"top_k": "--top-k", "device": "--device"})
    assert spelt == "Give --top-k, --device cpu or `other`, and run `zsl-edge cache`."


def test_limits():
    values = [-1, 0, 0.5, 1, float("inf"), float("nan")]
    assert [value for value in values if value in Limits(0, 1)] == [0, 0.5, 1]
    assert [value for value in values if value in Limits(0, exclusive=True)] == [0.5, 1, float("inf")]


def test_the_runtime_has_flags_only_in_whole_commands():
    of_other_programs = ("--gpus", "--system-site-packages")
    never_respelt = ("choice.py", "tls.py")  # export commands, and a row's error
    for path in Path(zsl_runtime.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                flags = set(re.findall(r"(?<![-\w])--[a-z][a-z-]+", node.value)) - set(of_other_programs)
                assert not flags or path.name in never_respelt, (path, flags)
