"""What needs no running cluster."""

import json
import os
import shutil
import socket
import sys
from dataclasses import fields
from pathlib import Path

import pyarrow
import pytest
from pyarrow import fs, parquet

from clips import panning, write_clip, write_still_and_clip
from helpers import contents, write_noise
from zsl_edge import Classifier, DeviceError, Row, Tag, ZslError
from zsl_edge.cli.app import app
from zsl_edge.cli.summary import outcome_lines
from zsl_edge.cluster import lease
from zsl_edge.cluster.inputs import Lister
from zsl_edge.cluster.job import Job
from zsl_edge.cluster.parts import SCHEMA, to_parquet
from zsl_edge.cluster.pool import Pool
from zsl_edge.cluster.settings import Settings
from zsl_edge.cluster.storage import Location
from zsl_edge.cluster.worker import Worker, WorkerConfig
from zsl_runtime.backends.devices import Device
from zsl_runtime.core import parallel
from zsl_runtime.pipeline.options import Options


@pytest.fixture
def work(tiny, monkeypatch):
    """Does a job in this process. Gives the workers' faults."""
    monkeypatch.setattr(parallel, "_most_cores", None)

    def run(*sources, output="out", run_options=None, before_work=lambda: None, **options):
        given = {"labels": ["cat", "dog"], "bundle": tiny.folder} | options | (run_options or {})
        settings = Settings.gather(Options(**given))
        job = Job(output)
        job.check_folder()
        with job.claimed():
            job.begin(record := settings.record())
            job.plan(Lister().inputs(sources), lambda: None)
            worker = Worker(WorkerConfig(output, settings, record, job.sample_paths(), {}), 1)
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
    for clutter in (".hidden", "@eaDir", "a b/#recycle"):
        write_noise(f"in/{clutter}", 1)
    write_clip("in/clip.mp4", panning(15))
    shutil.copy("in/a b/00000.png", "in/no ending")
    for name in ("in/broken.mov", "in/notes.txt", "in/gone.png"):
        Path(name).write_text("text")
    expected = list(Classifier(["cat", "dog"], bundle=tiny.folder).classify("in", fps=2))
    here = Path.cwd().as_uri()
    assert not work(
        f"{here}/in", output=f"{here}/out", run_options={"fps": 2}, before_work=Path("in/gone.png").unlink
    )
    assert column("source") == [f"{here}/{row.source}" for row in expected]
    for name in ("time", "status", "score"):
        assert column(name) == [getattr(row, name) for row in expected]


@pytest.mark.parametrize(("identifier", "kept"), [("4F0C-A1", ["a.JPG"]), (None, ["a.JPG", "a.MOV"])])
def test_a_live_photo_in_a_store_counts_once(identifier, kept):
    write_still_and_clip("in/a.JPG", "in/a.MOV", identifier, identifier)
    assert [item.path for item in Lister().inputs([Path("in").absolute().as_uri()])] == kept


def parts():
    return {path.name: path.stat().st_ino for path in Path("out").glob("part-*")}


def scores():
    rows = list(zip(column("source"), column("time"), column("score"), strict=True))
    assert len(rows) == len({row[:2] for row in rows})
    return {(Path(source).name, time): score for source, time, score in rows}


def local_scores(bundle, folder):
    rows = Classifier(["cat", "dog"], bundle=bundle.folder, cache=False).classify(folder)
    return {(Path(row.source).name, row.time): row.score for row in rows}


@pytest.mark.parametrize("in_store", [False, True])
def test_a_changed_file_gets_new_rows_and_the_others_keep_theirs(in_store, work, tiny):
    write_noise("in", 40)
    source = Path("in").absolute().as_uri() if in_store else "in"
    write_clip("in/clip.mp4", panning(35))
    assert not work(source)
    before, earlier = scores(), parts()
    assert not work(source)
    assert parts() == earlier

    dates = os.stat("in/00003.png")
    shutil.copy("in/00030.png", "in/00003.png")
    if not in_store:  # some tools put the date back, which only a file system can tell
        os.utime("in/00003.png", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    write_clip("in/clip.mp4", panning(15))
    Path("in/00004.png").unlink()
    assert not work(source)
    assert scores() == local_scores(tiny, "in") | {("00004.png", None): before["00004.png", None]}
    assert scores()["00003.png", None] == before["00030.png", None] != before["00003.png", None]
    assert parts().items() & earlier.items() == {("part-000001.parquet", earlier["part-000001.parquet"])}


@pytest.mark.parametrize("writes", range(4))
def test_a_rerun_that_dies_at_any_write_leaves_one_current_row_for_each_file(writes, work, tiny, monkeypatch):
    write_noise("in", 3)
    assert not work("in")
    shutil.copy("in/00000.png", "in/00001.png")
    allowed = iter([Location.write] * (1 + writes))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Location, "write", lambda *arguments: next(allowed, lambda *_: sys.exit())(*arguments))
        work("in")
    assert not work("in")
    assert scores() == local_scores(tiny, "in")


@pytest.mark.parametrize(("stored", "named"), [({"version": "9.0"}, "9.0"), ({}, "before 0.3.0")])
def test_a_job_of_another_version_is_refused_and_left_as_it_is(stored, named, work):
    write_noise("in", 20)
    assert not work("in")
    Path("out/part-000001.parquet").unlink()
    record = {name: digest for name, digest in Job("out").record().items() if name != "version"}
    Path("out/_job/settings.json").write_text(json.dumps(record | stored))
    before = parts(), contents(Path("out/_job"))
    with pytest.raises(ZslError, match=f"begun by zsl-edge {named}, .* choose another --output"):
        work("in")
    assert (parts(), contents(Path("out/_job")), len(column("source"))) == (*before, 16)


def test_a_job_writes_and_counts_the_reasons(work):
    write_noise("in", 2)
    assert not work("in", threshold=1)
    reasons = column("reason")
    assert None not in reasons
    assert Job("out").outcomes() == {("unknown", reason): reasons.count(reason) for reason in reasons}


def test_a_job_with_tags_writes_and_counts_them_and_is_another_job(work, tiny):
    write_noise("in", 2)
    assert not work("in", multi_label=True, threshold=0)
    local = Classifier(["cat", "dog"], bundle=tiny.folder, multi_label=True, threshold=0).classify("in")
    assert column("tags") == [[vars(tag) | {"box": [*tag.box]} for tag in row.tags] for row in local]
    assert outcome_lines(Job("out").outcomes(), "row", 0, "")[0].startswith("2 rows: 2 labelled")
    assert Job("out").outcomes().total() == 4
    with pytest.raises(ZslError, match="multi-label"):
        work("in", threshold=0)


@pytest.mark.parametrize("in_store", [False, True])
def test_boxes_are_found_by_an_inputs_name_and_count_by_content(in_store, work):
    source = write_noise("in", 2).absolute().as_uri() if in_store else str(write_noise("in", 2))
    (table := Path("boxes.csv")).write_text(
        "path,x,y,w,h,score\nin/00001.png,0,0,3,2,.5\nin/00001.png,1,1,3,3,.3"
    )
    options = {"boxes": table, "min_box_confidence": 0.4}
    assert not work(source, run_options=options)
    assert column("box") == [None, [0, 0, 0.75, 0.5]]
    table.write_text("path,x,y,w,h\nin/00000.png,0,0,3,2")
    with pytest.raises(ZslError, match="These differ: boxes"):
        work(source, run_options=options)


def test_boxes_and_tags_are_written_as_lists():
    box = 0, 0.5, 1, 0.5
    part = to_parquet([Row(source="a", status="ok", box=box, tags=(Tag("cat", 0.5, box),))])
    (row,) = parquet.read_table(pyarrow.BufferReader(part)).to_pylist()
    assert (row["box"], row["tags"]) == ([*box], [{"label": "cat", "fit": 0.5, "box": [*box]}])


def test_a_store_that_cannot_move_gets_whole_files(tmp_path):
    class FlatAzure(fs.LocalFileSystem):
        def move(self, *_):
            raise pyarrow.ArrowNotImplementedError

    class Remote(Location):
        is_local = False

    for content in (b"first", b"second"):
        Remote(FlatAzure(), str(tmp_path / "part")).write(content)
        assert contents(tmp_path) == {"part": content}


def test_a_restart_is_refused_if_anything_that_shapes_rows_has_changed(work):
    write_noise("in", 2)
    assert "is too long" in work("in", labels=["cat " * 100]).pop()  # no part yet, so it may be corrected
    Path("labels.txt").write_text("cat\ndog\n")
    assert not work("in")
    assert not work("in", labels=None, classes=Path("labels.txt"), cache=False)
    for name, options in {
        "labels": {"labels": ["cat", "dog\ta wolf"]},
        "bundle": {"bundle": "pretrained"},
        "closed-set": {"closed_set": True},
        "region": {"run_options": {"region": "0,0,1,1"}},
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


def test_none_examples_reach_the_workers(work):
    shutil.copytree(write_noise("in", 2), "few/(none)")
    assert not work("in", output="plain", threshold=0.2)
    assert not work("in", examples=Path("few"), threshold=0.2)
    assert column("status") == ["unknown"] * 2 != parquet.read_table("plain")["status"].to_pylist()


def test_example_frames_count_by_their_time():
    write_clip("clip.mp4", panning(25))

    def record(time):
        Path("few.csv").write_text(f"source,time,label\nclip.mp4,{time},cat\n")
        return Settings.gather(Options(examples=Path("few.csv"))).record()

    assert record(0) == record(0) != record(1)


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


@pytest.fixture
def without_locks(monkeypatch):
    monkeypatch.setattr(Location, "is_local", False)
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.01)


def test_a_second_driver_is_kept_out_of_a_store(without_locks, monkeypatch):
    monkeypatch.setattr(lease, "_RENEWALS_MISSED", 10_000)  # however busy the machine is
    with Job("out").claimed():
        with pytest.raises(ZslError, match="Another run"), Job("out").claimed():
            pass
        assert len(list(Path("out/_job").glob("lease-*"))) == 1
    assert not os.listdir("out/_job")


def test_a_killed_driver_does_not_keep_the_next_out_of_a_store(without_locks):
    Path("out/_job").mkdir(parents=True)
    Path("out/_job/lease-killed").touch()
    with Job("out").claimed():
        assert not Path("out/_job/lease-killed").exists()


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
        ("in --ray=local --output=out --sequences", "cannot go with --ray"),
        ("in --ray=local --output=out --motion", "cannot go with --ray"),
        ("in --ray=local --output=out --report=a.html", "cannot go with --ray"),
        ("in --ray=local --output=out --sort-into=sorted", "cannot go with --ray"),
        ("in --ray=local --output=out --device=cuda:1", "write --device cuda"),
        ("file:///no/such/folder --ray=local --output=out", "nothing at"),
        ("file:///in?sig=secret --ray=local --output=out", "credentials"),
        ("s3://KEY:secret/secret@bucket/in --ray=local --output=out", "credentials"),
        ("in --ray=local --output=s3://KEY:secret/secret@bucket/out", "credentials"),
        ("file://host/in?token=secret --ray=local --output=out", "Cannot open file://host/in"),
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
    printed = capsys.readouterr().err
    assert (ended.value.code, message in printed, "secret" in printed) == (2, True, False)
    assert not Path("out").exists()
