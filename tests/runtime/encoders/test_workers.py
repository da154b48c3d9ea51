"""Photos that are prepared in worker processes, as on a GPU server."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from clips import panning, write_clip
from helpers import LABELS, ZSL_EDGE, label_options, write_noise
from zsl_edge import Classifier, ZslError
from zsl_runtime.core import workers
from zsl_runtime.encoders import in_workers
from zsl_runtime.encoders.in_workers import HostLoad
from zsl_runtime.encoders.preparation import Preparer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere threads do this work")


def workers_of(parent):
    return [
        child
        for child in parent.children()
        if child.status() != "zombie" and "workers" in str(child.cmdline())
    ]


@pytest.fixture
def classifier_with(tiny, monkeypatch):
    def classifier(count, **options):
        monkeypatch.setenv("ZSL_EDGE_WORKERS", str(count))
        return Classifier(LABELS, bundle=tiny.folder, **{"cache": False} | options)

    yield classifier
    for worker in workers_of(psutil.Process()):
        worker.kill()


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ({}, {}),
        ({"multi_label": True}, {"region": {"in": (0, 0, 3, 3), "out": (0, 0, 90, 90)}}),
        (
            {},
            {"region": {str(number): (0, number / 100, 1, 0.3) for number in range(70)}},
        ),  # overfills a slot
    ],
    ids=["whole", "tags-in-regions", "many-regions"],
)
def test_rows_are_those_of_one_process(classifier_with, labels, options, photos, monkeypatch):
    folder = write_noise("in", 3 if len(options.get("region", ())) > 2 else 100, seed=len(str(options)))
    shutil.copy(photos / "cat.jpg", folder)
    Image.new("RGB", (99, 99)).save("in/blank.jpg")
    Path("in/cut.png").write_bytes(Path("in/00001.png").read_bytes()[:50])
    Path(write_clip("clip.mp4", panning(12))).rename("in/00002 video.jpg")
    with open(photos / "rocket.jpg", "rb") as file:
        sources = [folder, "absent.jpg", np.zeros((8, 8), np.uint8), file.read(), f"/dev/fd/{file.fileno()}"]
        expected = list(classifier_with(0, **labels).classify(sources, **options))
        assert list(classifier_with(2, **labels).classify(sources, **options)) == expected
    assert {row.time for row in expected if row.source == "in/00002 video.jpg"} == {0, 1}


def test_workers_fill_and_read_the_cache(classifier_with, monkeypatch):
    folder = write_noise("in", 150, seed=81)
    expected = list(classifier_with(0).classify(folder))
    with monkeypatch.context() as patch:
        patch.delattr(Preparer, "prepare")  # in this process
        for cached in (0, 150):
            classifier = classifier_with(1, cache=True)
            assert (list(classifier.classify(folder)), classifier.cached) == (expected, cached)
    classifier = classifier_with(0, cache=True)
    assert (list(classifier.classify(folder)), classifier.cached) == (expected, 150)


def test_relative_paths_follow_the_working_folder(classifier_with, monkeypatch):
    classifier = classifier_with(2)
    for seed, name in enumerate("ab"):
        monkeypatch.chdir(write_noise(name, 8, seed))
        assert list(classifier.classify(".")) == list(classifier_with(0).classify("."))
        monkeypatch.setenv("ZSL_EDGE_WORKERS", "2")


def test_killed_workers_lose_no_row(classifier_with):
    folder, rows = write_noise("in", 600), []
    expected = list(classifier_with(0).classify(folder))
    for row in classifier_with(2).classify(folder):
        rows.append(row)
        if len(rows) == 20:
            assert [worker.kill() for worker in workers_of(psutil.Process())]
    assert rows == expected


def test_a_photo_that_crashes_its_decoder_is_one_error_row(classifier_with, monkeypatch):
    crash = "import os; sys.addaudithook(lambda *it: 'open' in it and '00007' in str(it) and os._exit(9))"
    monkeypatch.setattr(workers, "_PROGRAM", workers._PROGRAM.replace("; serve()", f"; {crash}; serve()"))
    rows = list(classifier_with(1).classify(write_noise("in", 30)))
    assert {row.source: row.error for row in rows if row.error} == {
        "in/00007.png": "the decoder crashed on this file, or ran out of memory"
    }
    assert len(rows) == 30


@pytest.mark.parametrize("program", ["/no/such/python", "/bin/false"])
def test_threads_do_the_work_where_no_worker_starts(classifier_with, program, monkeypatch):
    monkeypatch.setattr(sys, "executable", program)
    assert [row.error for row in classifier_with(2).classify(write_noise("in", 9))] == [None] * 9


def test_a_cpu_and_a_small_job_start_none(tiny, monkeypatch):
    monkeypatch.delattr(workers.Workers, "start")
    assert (
        len(list(Classifier(LABELS, bundle=tiny.folder, cache=False).classify(write_noise("in", 99)))) == 99
    )
    for seconds, preparing, encoding, is_too_high in [
        (0.1, 3, 0, False),
        (9, 30, 5, True),
        (9, 30, 60, False),
        (9, 2, 1, False),
    ]:
        load = HostLoad()
        load._started -= seconds
        load.add(preparing, encoding)
        monkeypatch.setattr(in_workers, "_START_SECONDS", 5)
        assert load.is_too_high == is_too_high


def test_the_number_of_workers_is_checked(classifier_with):
    for text in ("-1", "many", "1e9", "9" * 5000):
        with pytest.raises(ZslError, match="ZSL_EDGE_WORKERS must be a number"):
            classifier_with(text)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ctrl-c", "term", "kill"])
def test_no_worker_outlives_the_command(tiny, ending):
    command = [
        *ZSL_EDGE,
        "classify",
        *[str(write_noise("in", 300))] * 50,
        "--no-cache",
        "--bundle",
        tiny.folder,
    ]
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": os.environ | {"ZSL_EDGE_WORKERS": "2"},
    }
    with subprocess.Popen([*command, *label_options()], start_new_session=True, **pipes) as process:
        process.stdout.readline()
        children = workers_of(psutil.Process(process.pid))
        {
            "ctrl-c": lambda: os.killpg(process.pid, signal.SIGINT),
            "term": process.terminate,
            "kill": process.kill,
        }[ending]()
        _, printed = process.communicate(timeout=120)
    assert children and b"Traceback" not in printed
    assert process.returncode == (-signal.SIGKILL if ending == "kill" else 130)
    _, left = psutil.wait_procs(children, 3 if ending == "kill" else 0)
    while ending == "kill" and any(child.is_running() and child.status() != "zombie" for child in left):
        psutil.wait_procs(left, 1)
    assert ending == "kill" or not left


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_prints_nothing_more(tiny):
    Path("script.py").write_text(f"""
import psutil, zsl_edge
print("begun")
rows = list(zsl_edge.Classifier({LABELS}, bundle={str(tiny.folder)!r}).classify("in"))
print(len(rows), len(psutil.Process().children()))
""")
    write_noise("in", 20, seed=82)
    environment = os.environ | {"ZSL_EDGE_WORKERS": "1"}
    result = subprocess.run(
        [sys.executable, "-W", "error", "script.py"], capture_output=True, env=environment
    )
    assert (result.stdout, result.stderr) == (b"begun\n20 1\n", b"")


def test_a_forked_child_exits_and_leaves_its_parents_workers_alone():
    program = """
import os, sys
from zsl_runtime.core.workers import Workers

worker = Workers(1, 8, int).any_worker()
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
assert worker.process.returncode in (None, 0)  # it may have been idle for too long
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
