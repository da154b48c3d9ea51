"""The commands and programs in the docs work as they are written.

Each page's blocks run in order, in a folder that has the demo and the files that the pages name.
A block whose fence says what it lacks, as in `sh needs=gpu`, is only checked for its options.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from typer.main import get_command
from typer.testing import CliRunner

import shapes
import write_demo
from rtsp_camera import MEDIAMTX, NO_SERVER, free_port
from zsl_edge.cli.app import app
from zsl_edge.cli.inputs import without_credentials
from zsl_runtime.core.display import REASON_SENTENCES

ROOT = Path(__file__).parents[2]
CAMERA = "rtsp://127.0.0.1:8554/camera"


def blocks_in(page):
    fences = [token for token in MarkdownIt().parse(page.read_text("utf-8")) if token.type == "fence"]
    return [fence for fence in fences if fence.info.split()[0] in ("sh", "console", "python")]


def commands_in(block):
    """Each command, with the lines that a `console` block shows under it."""
    text = block.content.replace("\\\n", "")
    if block.info.startswith("sh"):
        return [(line, []) for line in text.splitlines()]
    parts = [part.splitlines() for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(lines[0], lines[1:]) for lines in parts]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if blocks_in(page)]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    write_demo.main(folder / "demo")
    random, names = np.random.default_rng(0), shapes.SEEN[:4]
    for name in names:
        pictures = [shapes.draw(name, random) for _ in range(8)]
        for part, numbers in {"seen": range(6), "few": (0, 1), "test": (6, 7), "images": (6,)}.items():
            (folder / part / name).mkdir(parents=True)
            for number in numbers:
                pictures[number].save(folder / part / name / f"{number}.png")
    for name in shapes.UNSEEN:
        (folder / "new-classes" / name).mkdir(parents=True)
        for number in range(2):
            shapes.draw(name, random).save(folder / "new-classes" / name / f"{number}.png")
    names = [*names, shapes.UNSEEN[1]]
    shutil.copytree(folder / "images", folder / "card")
    (folder / "labels.txt").write_text("\n".join(names))
    (folder / "attributes.csv").write_text("\n".join(shapes.attribute_lines(names)))
    (folder / "corrections.csv").write_text(f"source,label,time\nimages/{names[0]}/6.png,{names[0]},\n")
    (folder / "scripts").symlink_to(ROOT / "scripts")
    return folder


def run_command(command, encoder):
    program, *arguments = shlex.split(command, comments=True)
    if program != "zsl-edge" or "|" in arguments:
        python = shlex.quote(sys.executable)
        programs = f'python() {{ {python} "$@"; }}; zsl-edge() {{ python -m zsl_edge "$@"; }}'
        shell = ["bash", "-o", "pipefail", "-c", f"{programs}; {command}"]
        return subprocess.run(shell, stdout=subprocess.PIPE, text=True, check=True).stdout
    has_model = "--bundle" in arguments or Path("checkpoints").exists()
    if arguments[0] == "train" or (arguments[0] == "export" and not has_model):
        arguments += ["--encoder", str(encoder)]  # converting the real one is slow
    arguments, addresses = without_credentials(arguments)
    result = CliRunner().invoke(app, arguments, obj=addresses, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def start_camera(command, port, stack):
    if not MEDIAMTX:
        pytest.skip(NO_SERVER)
    line = [sys.executable, *shlex.split(command)[1:-1], f"--port={port}"]
    server = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE))
    stack.callback(server.terminate)
    assert b"started" in server.stdout.readline()


@for_each_page
def test_blocks_run(page, files, tiny_encoder):
    shutil.copytree(files, os.getcwd(), symlinks=True, dirs_exist_ok=True)
    port, camera = free_port(), None
    with ExitStack() as stack:
        for block in (block for block in blocks_in(page) if " needs=" not in block.info):
            assert not re.search("://|/dev/", block.content.replace(CAMERA, "")), "only the test's camera"
            if block.info == "python":
                assert camera or CAMERA not in block.content
                exec(block.content.replace(CAMERA, str(camera)), {})
                continue
            for command, shown in commands_in(block):
                if command.startswith("python scripts/rtsp_camera.py"):
                    start_camera(command, port, stack)
                    camera = f"rtsp://127.0.0.1:{port}/camera"
                    continue
                output = run_command(command.replace(CAMERA, str(camera)), tiny_encoder)
                if shown:  # as a table, which only a terminal gets
                    for row, line in zip(map(json.loads, output.splitlines()), shown[1:], strict=True):
                        assert line.split("  ")[0] == (row["label"] or "(unknown)")
                        assert REASON_SENTENCES.get(row["reason"], "") in line


def test_commands_that_cannot_run_here_use_real_options():
    blocks = [block for page in PAGES for block in blocks_in(page) if " needs=" in block.info]
    lines = [line for block in blocks for line, _ in commands_in(block) if line.startswith("zsl-edge")]
    assert lines
    for line in lines:
        _, name, *arguments = shlex.split(line, comments=True)
        get_command(app).commands[name].make_context(name, arguments)  # parses, and runs nothing


def test_the_reference_names_every_option():
    page = (ROOT / "docs/reference/commands.md").read_text("utf-8")
    commands = get_command(app).commands.values()
    options = {name for command in commands for param in command.params for name in param.opts}
    assert {name for name in options if name.startswith("--")} - set(re.findall(r"--[\w-]+", page)) == set()
