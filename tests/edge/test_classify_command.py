import csv
import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pytest

from helpers import LABELS, ZSL_EDGE, label_options, rows_of, run

FIELDS = ["source", "time", "end", "captured", "status", "label", "score", "fit", "novelty", "top", "error"]
FIELDS += ["taken", "region", "box", "tags", "snapshot", "reason", "sequence"]


@pytest.fixture(autouse=True)
def images(pretrained, photos):
    Path("labels.txt").write_text("\n".join(LABELS))
    return Path(shutil.copytree(photos, "images"))


@pytest.fixture
def quick(tiny):
    """A command for tests in which the labels do not matter."""
    return ["classify", "--bundle", str(tiny.folder), "--label", "cat"]


def test_the_main_job():
    Path("images/notes.txt").write_text("text")
    result = run("classify", "./images", "--classes", "labels.txt", "--top-k", 2)
    rows = rows_of(result)
    assert result.returncode == 0
    assert [(row["source"], row["label"]) for row in rows] == [
        ("./images/astronaut.jpg", "astronaut"),
        ("./images/cat.jpg", "cat"),
        ("./images/rocket.jpg", "rocket"),
        ("./images/wall.jpg", None),
    ]
    assert all(list(row) == FIELDS and len(row["top"]) == 2 for row in rows)
    assert "Bundle pretrained (google/siglip2-base-patch16-224), cpu, int8; 4 labels." in result.stderr
    assert "4 rows: 3 labelled, 1 unknown, 0 errors; 1 file skipped" in result.stderr
    assert "1  rocket" in result.stderr


def test_bad_files_between_good_ones():
    good = Path("images/cat.jpg").read_bytes()
    Path("mixed").mkdir()
    for number, content in enumerate([good, good[: len(good) // 2], b"", good]):
        Path(f"mixed/{number}.jpg").write_bytes(content)
    result = run("classify", "mixed", "--classes", "labels.txt")
    rows = rows_of(result)
    assert result.returncode == 1
    assert [(row["source"][6:], row["status"]) for row in rows] == [
        ("0.jpg", "ok"),
        ("1.jpg", "error"),
        ("2.jpg", "error"),
        ("3.jpg", "ok"),
    ]
    assert "truncated" in rows[1]["error"]
    assert "empty" in rows[2]["error"]


@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_an_unreadable_subfolder_is_an_error_row(quick, mode):
    Path("images/locked/inner").mkdir(parents=True)
    Path("images/locked").chmod(mode)
    # Root reads everything, unless it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    result = run(*quick, "images", program=[*as_user, *ZSL_EDGE])
    Path("images/locked").chmod(0o755)
    (error,) = [row for row in rows_of(result) if row["status"] == "error"]
    assert (result.returncode, len(rows_of(result))) == (1, 5)
    assert error["source"].startswith("images/locked")
    assert "Permission denied" in error["error"]


def test_paths_on_stdin_with_any_name():
    name = os.fsdecode(b"images/caf\xe9.JPG")
    os.rename("images/cat.jpg", name)
    listed = os.fsencode(f"{name}\r\nlabels.txt\r\ngone.jpg\r\n")
    rows = rows_of(run("classify", "-", "--classes", "labels.txt", stdin=listed))
    assert [(row["source"], row["status"]) for row in rows] == [(name, "ok"), ("gone.jpg", "error")]


def start(*arguments):
    return subprocess.Popen(
        [*ZSL_EDGE, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
    )


def test_rows_do_not_wait_for_stdin_and_a_closed_pipe_is_quiet(quick):
    with start(*quick) as process:
        process.stdin.write(b"images/cat.jpg\n")
        assert json.loads(process.stdout.readline())["source"] == "images/cat.jpg"
        process.stdout.close()
        process.stdin.write(b"images\n")
        assert len(process.stderr.read().splitlines()) <= 2
    assert process.returncode == 141


def test_output_files_hold_the_same_rows():
    command = ["classify", "images", "--classes", "labels.txt"]
    piped = run(*command)
    assert (
        run(*command, "--output", "out/rows.jsonl").stdout
        == run(*command, "--output", "out/rows.CSV").stdout
        == ""
    )
    assert Path("out/rows.jsonl").read_text() == piped.stdout
    with open("out/rows.CSV") as file:
        assert [json.loads(row["top"]) for row in csv.DictReader(file)] == [
            row["top"] for row in rows_of(piped)
        ]
    assert sorted(os.listdir("out")) == ["rows.CSV", "rows.jsonl"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_the_old_output_and_its_own_rows(quick, stop):
    Path("rows.jsonl").write_text("old")
    with start(*quick, "--output", "rows.jsonl") as process:
        process.stdin.write(b"images\n")
        while (
            process.poll() is None
            and sum(len(path.read_text().splitlines()) for path in Path().glob(".rows*")) < 4
        ):
            time.sleep(0.02)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode in (130, -signal.SIGKILL)
    assert Path("rows.jsonl").read_text() == "old"
    assert len(next(Path().glob(".rows*")).read_text().splitlines()) == 4


@pytest.mark.parametrize("options", [[], ["--adapt"]])
def test_sigterm_ends_a_run_with_events_that_waits_for_stdin(quick, options):
    with start(*quick, "--events", *options) as process:
        assert b"1 label" in process.stderr.readline()
        process.stdin.write(b"images/cat.jpg\n")
        if not options:
            process.stdout.readline()
        while fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) != bytes(4):  # until it has been read
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 130


def test_a_full_disk_keeps_the_old_output(quick):
    Path("rows.csv").write_text("old")
    result = run(*quick, "images", "--output", "rows.csv", largest_file=200)
    assert (result.returncode, Path("rows.csv").read_text()) == (2, "old")
    assert "Cannot write rows.csv" in result.stderr
    assert not list(Path().glob(".rows*"))


@pytest.mark.parametrize("output", ["labels.csv", "link.csv", "images/photo.csv"])
def test_output_never_replaces_an_input(output):
    os.rename("labels.txt", "labels.csv")
    os.symlink("labels.csv", "link.csv")
    os.rename("images/cat.jpg", "images/photo.csv")
    before = Path(output).read_bytes()
    result = run("classify", "images", "--classes", "labels.csv", "--output", output)
    assert (result.returncode, Path(output).read_bytes()) == (2, before)
    assert "would replace an input" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["images"], "No labels were given"),
        (["imagse", "--label", "cat"], "imagse: No such file"),
        (["empty", "--label", "cat"], "No images were found in empty"),
        (["-", "--label", "cat", "--output", "rows.csv"], "No images were found in the list on stdin"),
        (["images", "--classes", "nope.txt"], "nope.txt"),
        (["images", "--label", "cat", "--bundle", "images"], "not a bundle"),
        (["images", "--label", "cat", "--output", "rows.xlsx"], ".csv or .jsonl"),
        (["images", "--label", "cat", "--threshold", "nan"], "from 0 to 1"),
        (["images", "--label", "cat", "--top-k", "0"], "1 or more"),
        (["images", "--label", "cat", "--prompt", "a photo"], "needs {}"),
    ],
)
def test_what_cannot_start_exits_2(arguments, message):
    Path("empty").mkdir()
    result = run("classify", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert sorted(os.listdir()) == ["empty", "images", "labels.txt"]


def test_a_terminal_gets_a_table_in_which_text_stays_text():
    os.rename("images/cat.jpg", "images/[bold]\x1b]0;title\x07:smile:.jpg")
    screen, terminal = pty.openpty()
    command = [*ZSL_EDGE, "classify", "images", *label_options(["[red]\x1b[5m\tcat", "rocket"])]
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with suppress(OSError):  # how Linux reports the end
            while piece := os.read(screen, 4096):
                shown += piece
    assert rb"images/[bold]\x1b]0;title\x07:smile:.jpg" in shown
    assert shown.count(rb"[red]\x1b[5m") >= 2  # in the table and in the summary
    assert b"\x1b[5m" not in shown
    assert b"\x1b]0" not in shown
    assert b"(unknown)" in shown
    assert b"Classifying" in shown


def test_a_warm_run_opens_no_socket_and_stays_lean():
    script = """
import atexit, os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(99))
heavy = {"torch", "transformers", "onnx", "huggingface_hub", "av"}
atexit.register(lambda: print(os.environ["ORT_DISABLE_TELEMETRY"], heavy & set(sys.modules), file=sys.stderr))
from zsl_edge.cli.app import main
main()
"""
    result = run(
        "-c",
        script,
        "classify",
        "images",
        "--label",
        "a brand new label",
        program=[sys.executable],
        env={"ORT_DISABLE_TELEMETRY": ""},
    )
    assert result.returncode == 0
    assert result.stderr.endswith("1 set()\n")


def test_version_and_help():
    assert run("--version").stdout == f"zsl-edge {metadata.version('zsl-edge')}\n"
    for command in ("classify", "export"):
        assert "Examples:" in run(command, "--help").stdout
