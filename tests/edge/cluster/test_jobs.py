"""What needs no running cluster."""

import os
import shutil
import socket
from dataclasses import fields
from pathlib import Path

import pytest
from pyarrow import parquet

from clips import panning, write_clip
from helpers import write_noise
from zsl_edge import Classifier, DeviceError, Row, ZslError
from zsl_edge.cli.app import app
from zsl_edge.cluster.inputs import Lister
from zsl_edge.cluster.job import Job
from zsl_edge.cluster.parts import SCHEMA
from zsl_edge.cluster.pool import Pool
from zsl_edge.cluster.settings import Settings
from zsl_edge.cluster.worker import Orders, Worker
from zsl_runtime.backends.devices import Device
from zsl_runtime.core import parallel


@pytest.fixture
def work(tiny, monkeypatch):
    """Does a job in this process. Gives the workers' faults."""
    monkeypatch.setattr(parallel, "_most_cores", None)

    def run(*sources, output="out", viewing=None, before_work=lambda: None, **options):
        settings = Settings.gather({"labels": ["cat", "dog"], "bundle": tiny.folder} | options, viewing or {})
        job = Job(output)
        job.check_folder()
        with job.claimed():
            job.begin(record := settings.record())
            job.plan(Lister().inputs(sources), lambda: None)
            worker = Worker(Orders(output, settings, record, job.sample_paths(), {}), 1)
            before_work()
            return {worker({"part": [number]})["fault"][0] for number in job.unfinished()} - {""}

    return run


def column(name):
    return parquet.read_table("out")[name].to_pylist()


def test_parts_have_every_field_of_a_row():
    assert SCHEMA.names == [field.name for field in fields(Row)]


def test_an_input_gets_one_row_however_it_is_named_again(work):
    write_noise("in", 20)
    shutil.copy("in/00000.png", "in/\udcff.png")
    assert not work("in", "./in/00003.png")
    Path("out/part-000000.parquet").unlink()
    assert not work(os.path.abspath("in"))
    assert column("source") == [*(f"in/{number:05}.png" for number in range(20)), r"in/\udcff.png"]


def test_a_store_gives_the_rows_of_its_files(work, tiny):
    write_noise("in/a b", 20)
    write_noise("in/.hidden", 1)
    write_clip("in/clip.mp4", panning(15))
    shutil.copy("in/a b/00000.png", "in/no ending")
    for name in ("in/broken.mov", "in/notes.txt", "in/gone.png"):
        Path(name).write_text("text")
    expected = list(Classifier(["cat", "dog"], bundle=tiny.folder).classify("in", fps=2))
    here = Path.cwd().as_uri()
    assert not work(
        f"{here}/in", output=f"{here}/out", viewing={"fps": 2}, before_work=Path("in/gone.png").unlink
    )
    assert column("source") == [f"{here}/{row.source}" for row in expected]
    for name in ("time", "status", "score"):
        assert column(name) == [getattr(row, name) for row in expected]


def test_a_restart_is_refused_if_anything_that_shapes_rows_has_changed(work):
    write_noise("in", 2)
    assert "is too long" in work("in", labels=["cat " * 100]).pop()  # no part yet, so it may be mended
    Path("labels.txt").write_text("cat\ndog\n")
    assert not work("in")
    assert not work("in", labels=None, classes=Path("labels.txt"), cache=False)
    for name, options in {
        "labels": {"labels": ["cat", "dog\ta wolf"]},
        "bundle": {"bundle": "pretrained"},
        "closed-set": {"closed_set": True},
        "region": {"viewing": {"region": "0,0,1,1"}},
    }.items():
        with pytest.raises(ZslError, match=f"These differ: {name}\\."):
            work("in", **options)


def test_examples_count_by_their_content(work):
    write_noise("in", 2)
    write_noise("few/cat", 2, seed=1)
    assert not work("in", examples=Path("few"))
    assert not work("in", examples=Path(shutil.copytree("few", "moved")))
    write_noise("few/cat", 1, seed=2)
    with pytest.raises(ZslError, match="These differ: examples"):
        work("in", examples=Path("few"))


def unmount():
    shutil.rmtree("in")
    os.mkdir("in")


def test_a_node_without_the_shared_folder_writes_no_error_rows(work):
    write_noise("in", 2)
    assert "Every node needs it" in work("in", before_work=unmount).pop()
    assert not Job("out").finished()


def test_nor_does_one_that_loses_it_midway(work, monkeypatch):
    write_noise("in", 20)
    write_part = Job.write_part
    monkeypatch.setattr(Job, "write_part", lambda *arguments: write_part(*arguments) or unmount())
    assert "Every node needs it" in work("in").pop()
    assert column("error") == [None] * 16


def test_a_second_driver_is_kept_out():
    with Job("out").claimed(), pytest.raises(ZslError, match="Another run"), Job("out").claimed():
        pass


def test_the_pool_has_an_actor_a_gpu_or_else_fills_the_cores():
    nodes = [{"CPU": 8}, {"CPU": 32, "GPU": 4}, {"CPU": 12, "GPU": 2}, {}]
    assert Pool.fitting(nodes, Device(), suits_gpus=True) == Pool(6, 6, True)
    assert Pool.fitting(nodes, Device(), suits_gpus=False) == Pool(13, 4, False)
    assert Pool.fitting(nodes, Device("cpu"), suits_gpus=True) == Pool(13, 4, False)
    assert Pool.fitting([{"CPU": 6}, {"CPU": 4}], Device(), suits_gpus=True) == Pool(5, 2, False)
    with pytest.raises(DeviceError, match="no GPU"):
        Pool.fitting(nodes[:1], Device("cuda"), suits_gpus=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --ray=local", "needs --output DIR"),
        ("in --ray=local --output=rows.csv", "names a folder"),
        ("in --ray=local --output=in", "holds other files"),
        ("in /dev/video0 --ray=local --output=out", "no cameras"),
        ("in --ray=local --output=out --duration=1", "cannot go with --ray"),
        ("in --ray=local --output=out --adapt", "cannot go with --ray"),
        ("in --ray=local --output=out --report=a.html", "cannot go with --ray"),
        ("in --ray=local --output=out --sort-into=sorted", "cannot go with --ray"),
        ("in --ray=local --output=out --device=cuda:1", "write --device cuda"),
        ("file:///no/such/folder --ray=local --output=out", "nothing at"),
        ("file:///in?sig=secret --ray=local --output=out", "credentials"),
        ("in --ray=nowhere --output=out", "HOST:PORT"),
        ("in --ray=127.0.0.1:{port} --output=out", "No Ray cluster answers"),
    ],
)
def test_slips_are_refused_before_ray_starts(arguments, message, monkeypatch, capsys):
    write_noise("in", 1)
    monkeypatch.setattr(os, "dup2", lambda *_: None)  # a failed command silences its process
    with socket.socket() as deaf, pytest.raises(SystemExit) as ended:
        deaf.bind(("127.0.0.1", 0))
        app(["classify", "--label=cat", *arguments.format(port=deaf.getsockname()[1]).split()])
    assert (ended.value.code, message in capsys.readouterr().err) == (2, True)
    assert not Path("out").exists()
