import gc
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import panning, write_clip
from helpers import ZSL_EDGE, flip_a_byte, run, write_noise
from zsl_edge import BundleError, Classifier, Encoder
from zsl_edge.cli.app import app
from zsl_export.cached_encoders import _cache_entry
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions, Precision
from zsl_runtime.cache import file_content, store
from zsl_runtime.cache.database import count_entries
from zsl_runtime.cache.file_content import FileVersion, settled_identity
from zsl_runtime.cache.folder import cache_folder
from zsl_runtime.cache.vectors import IMAGES, store_path
from zsl_runtime.encoders import preparation
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.media import decode
from zsl_runtime.media.video import files

NAMES = ["cat", "dog", "rocket"]


@pytest.fixture(autouse=True)
def no_images_cached(tiny, cache_home, tmp_path, monkeypatch):
    Classifier(NAMES, bundle=tiny.folder, preload=False)
    shutil.copytree(cache_home / "zsl-edge/text", tmp_path / "cache/zsl-edge/text")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def classify(tiny):
    """The rows of a new classifier, and how many came from the cache."""

    def rows(sources, cache=True, bundle=tiny, names=NAMES, **viewing):
        classifier = Classifier(names, bundle=bundle.folder, cache=cache, preload=False)
        return list(classifier.classify(sources, **viewing)), classifier.cached

    return rows


@pytest.fixture
def command(tiny):
    return ["classify", "in", "--bundle", str(tiny.folder), *(f"--label={name}" for name in NAMES)]


def test_rows_are_the_same_with_a_cold_a_half_warm_and_no_cache(classify, tiny):
    paths = sorted(write_noise("in", 90).iterdir())
    Path("in/00040 empty.png").touch()
    Path("in/00050 cut.png").write_bytes(paths[0].read_bytes()[:50])
    expected, _ = classify("in", cache=False)
    assert not store_path(IMAGES).exists()
    Embedder(tiny).embed_all(list(map(str, paths[:30] + paths[30::2])))  # as `evaluate` does
    assert classify("in") == (expected, 60)
    assert classify("in") == (expected, 90)
    assert classify("in", names=NAMES[:2]) == (classify("in", cache=False, names=NAMES[:2])[0], 90)


def test_examples_and_adaptation_reuse_it_and_give_the_same_rows(tiny):
    def rows(cache):
        classifier = Classifier(NAMES, bundle=tiny.folder, examples="few", cache=cache)
        return [list(classifier.classify("in", adapt=adapt)) for adapt in (True, False)], classifier.cached

    write_noise("in", 60)
    write_noise("few/cat", 3, seed=1)
    expected, _ = rows(cache=False)
    assert not store_path(IMAGES).exists()
    assert [rows(cache=True) for _ in range(2)] == [(expected, 60), (expected, 120)]
    assert count_entries(store_path(IMAGES)) == 63


def test_no_vector_crosses_to_another_region_or_precision(classify, tiny_encoder):
    write_noise("in", 3)
    exact = export_untrained(Path("fp32"), ExportOptions(str(tiny_encoder), Precision.FP32))
    for options in ({}, {"region": "0,0,2,2"}, {"region": "0,0,3,3"}, {"bundle": exact}):
        expected, _ = classify("in", cache=False, **options)
        assert [classify("in", **options) for _ in range(2)] == [(expected, 0), (expected, 3)]


@pytest.mark.parametrize("held_bytes", [1 << 20, 0])
def test_a_changed_file_is_never_stale_even_if_it_changes_while_it_is_read(classify, monkeypatch, held_bytes):
    def paint(colour):
        Image.new("RGB", (9, 9), colour).save("a.bmp")
        os.utime("a.bmp", (1, 1))

    monkeypatch.setattr(file_content, "_MOST_BYTES_IN_MEMORY", held_bytes)
    expected = {colour: paint(colour) or classify("a.bmp", cache=False)[0] for colour in ("blue", "red")}
    assert expected["red"] != expected["blue"]
    with monkeypatch.context() as patch:
        patch.setattr(
            preparation, "decode_parts", lambda *arguments: paint("blue") or decode.decode_parts(*arguments)
        )
        classify("a.bmp")
    for colour in ("red", "blue", "red"):
        paint(colour)
        rows, cached = classify("a.bmp")
        assert rows == expected[colour]
    assert cached == 1


def test_images_in_memory_are_not_kept(classify):
    classify([np.zeros((8, 8, 3), np.uint8), Image.new("RGB", (8, 8))])
    assert count_entries(store_path(IMAGES)) == 0


def test_the_model_is_loaded_only_for_a_miss_unless_it_is_preloaded(classify, tiny_copy):
    expected, _ = classify(write_noise("in", 2))
    flip_a_byte(tiny_copy / "probes.npz")
    with pytest.raises(BundleError, match="damaged"):
        Classifier(NAMES, bundle=tiny_copy)
    classifier = Classifier(NAMES, bundle=tiny_copy, preload=False)
    assert list(classifier.classify("in")) == expected
    with pytest.raises(BundleError, match="damaged"):
        list(classifier.classify(write_noise("new", 1, seed=1)))


def test_a_video_is_replayed_without_decoding_and_survives_eviction(classify, monkeypatch):
    clip = write_clip("clip.mp4", panning(25))
    viewings = [{"fps": 0}, {"fps": 2}, {"fps": 2, "events": True}, {"fps": 2, "region": "0,0,0.5,1"}]
    expected = [classify(clip, cache=False, **options)[0] for options in viewings]
    assert [classify(clip, **options) for options in viewings] == list(
        zip(expected, [0, 5, 5, 0], strict=True)
    )
    with monkeypatch.context() as patch:
        patch.delattr(files, "read_video")
        assert [classify(clip, **options)[0] for options in viewings] == expected
    with closing(sqlite3.connect(store_path(IMAGES))) as database, database:
        database.execute("DELETE FROM entries WHERE id = 10")
    assert classify(clip, fps=0) == (expected[0], 24)


def test_a_video_that_was_left_halfway_resumes(classify, tiny):
    clip = write_clip("clip.mp4", panning(60))
    with closing(Classifier(NAMES, bundle=tiny.folder).classify(clip, fps=0)) as rows:
        assert [next(rows).time for _ in range(3)] == [0, 0.1, 0.2]
    rows, cached = classify(clip, fps=0)
    assert rows == classify(clip, cache=False, fps=0)[0]
    assert cached >= 3


def test_a_videos_faults_are_reported_every_time(classify):
    content = Path(write_clip("whole.mkv", panning(25))).read_bytes()
    Path("cut.mkv").write_bytes(content[: -len(content) // 5])
    for clip, viewing in (("cut.mkv", {"fps": 0}), ("whole.mkv", {"region": "0,0,5000,5000"})):
        expected, _ = classify(clip, cache=False, **viewing)
        assert expected[-1].error
        assert [classify(clip, **viewing)[0] for _ in range(2)] == [expected] * 2


def test_a_video_that_is_replaced_while_it_is_read_leaves_no_list(classify, monkeypatch):
    first, second = (Path(write_clip(f"{count}.mp4", panning(count))).read_bytes() for count in (5, 9))
    Path("clip.mp4").write_bytes(first)
    with monkeypatch.context() as patch:
        read = files.read_video
        patch.setattr(
            files, "read_video", lambda *given: Path("clip.mp4").write_bytes(second) and read(*given)
        )
        assert len(classify("clip.mp4", fps=0)[0]) == 9
    Path("clip.mp4").write_bytes(first)
    assert len(classify("clip.mp4", fps=0)[0]) == 5


def test_runs_killed_at_random_moments_resume_to_the_rows_of_an_undisturbed_run(command):
    write_noise("in", 150)
    expected = CliRunner().invoke(app, [*command, "--no-cache"]).stdout
    assert not store_path(IMAGES).exists()
    # With a write for each vector, many kills land inside one.
    script = "from zsl_runtime.cache import store; store._WRITE_EVERY_SECONDS = 0; import zsl_edge.__main__"
    chance = random.Random(0)
    for _ in range(4):
        with subprocess.Popen([ZSL_EDGE[0], "-c", script, *command], stdout=subprocess.PIPE) as process:
            for _ in range((count_entries(store_path(IMAGES)) or 0) + chance.randrange(1, 20)):
                process.stdout.readline()
            time.sleep(chance.uniform(0, 0.01))
            process.kill()
    result = run(*command)
    assert result.stdout == expected
    assert "from the cache" in result.stderr
    assert "damaged" not in result.stderr


def test_runs_share_it_at_once_and_a_full_disk_only_costs_time(command):
    write_noise("in", 300)
    full = run(*command, largest_file=30_000)
    assert (full.returncode, full.stderr.count(f"Cannot write the cache {store_path(IMAGES)}")) == (0, 1)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run(*command), range(2)))
    assert {result.stdout for result in results} == {full.stdout}
    assert count_entries(store_path(IMAGES)) == 300


def test_a_loop_of_single_photos_shares_its_writes_and_loses_none(tiny, monkeypatch):
    monkeypatch.setattr(store, "_WRITE_EVERY_SECONDS", 600)
    with Classifier(NAMES, bundle=tiny.folder) as classifier:
        for path in write_noise("in", 5).iterdir():
            list(classifier.classify(path))
        assert count_entries(store_path(IMAGES)) == 1
    gc.collect()
    assert count_entries(store_path(IMAGES)) == 5


def test_what_a_living_classifier_has_finished_is_found_by_others(tiny, classify, monkeypatch):
    monkeypatch.setattr(store, "_WRITE_EVERY_SECONDS", 0.5)
    classifier, paths = Classifier(NAMES, bundle=tiny.folder), sorted(write_noise("in", 6).iterdir())
    for run_of in (paths[:2], paths[2:4]):
        list(classifier.classify(run_of))
        assert classify(run_of)[1] == 2
    for path in paths[4:]:
        list(classifier.classify(path))
    for timer in [thread for thread in threading.enumerate() if isinstance(thread, threading.Timer)]:
        timer.join(5)
    assert count_entries(store_path(IMAGES)) == 6


def test_a_program_that_leaves_a_run_unfinished_exits(tiny):
    program = f"""
import zsl_edge
classifier = zsl_edge.Classifier({NAMES}, bundle={str(tiny.folder)!r})
for number in range(3):
    rows = classifier.classify(f"in/{{number:05}}.png")
    next(rows)
"""
    write_noise("in", 3)
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    assert count_entries(store_path(IMAGES)) == 3


def test_a_user_without_a_home_has_a_cache_folder(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 987_654)
    assert cache_folder() == Path("/.cache/zsl-edge")


def test_the_command_shows_it_and_clears_nothing_else(classify):
    classify(write_noise("in", 4))
    name, _ = _cache_entry(ExportOptions())
    (model := Path("cache/zsl-edge/bundles", name)).mkdir(parents=True)
    others = [write_noise(f"cache/zsl-edge/{folder}/mine", 1) for folder in ("images", "bundles")]
    assert "4 vectors of photos and videos; at most 5.0 GB" in CliRunner().invoke(app, ["cache"]).stdout
    assert CliRunner().invoke(app, ["cache", "--clear"]).stdout.count(" 0 vectors") == 2
    assert model.exists()
    assert CliRunner().invoke(app, ["cache", "--clear-all"]).exit_code == 0
    assert not model.exists()
    assert all(path.exists() for path in others)


def test_a_rerun_reads_no_photo_or_video(tiny):
    def results():
        classifier = Classifier(NAMES, encoder=encoder, examples="few.csv")
        return [list(classifier.classify("in", region=region)) for region in (None, "0,0,0.5,1")]

    paths = [*write_noise("in", 2).iterdir(), Path(write_clip("in/clip.mp4", panning(25)))]
    if not settled_identity(str(paths[0])):
        pytest.skip("the temporary folder's file system is never indexed")
    Path("few.csv").write_text(f"path,label,time\n{paths[0]},cat,\n{paths[2]},dog,1\n")
    with Encoder(bundle=tiny.folder) as encoder:
        expected = results()
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(FileVersion, "of")
            patch.delattr(decode, "_opened")
            patch.delattr(files, "read_video")
            patch.delattr(files, "frames_near")
            assert results() == expected
        write_clip("in/clip.mp4", panning(25)[::-1])
        changed = results()
    with Encoder(bundle=tiny.folder, cache=False) as encoder:
        assert changed == results() != expected
