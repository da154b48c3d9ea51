import csv
import json
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import noisy, scene, write_clip
from helpers import ZSL_EDGE, label_options, rows_of, run
from rtsp_camera import free_port
from web_cameras import web_server, write_certificate
from zsl_edge import Encoder, ZslError
from zsl_edge.cli.app import app
from zsl_edge.cli.inputs import without_credentials
from zsl_edge.cli.output_file import growing_file
from zsl_edge.cli.terminal import Table
from zsl_runtime.pipeline.rows import Row, error_row

COMMAND = ["classify", *label_options()]
# With the classifier, the model and these labels are cached.
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("classifier")]


def test_the_summary_counts_reused_frames_unless_each_is_encoded(tiny):
    write_clip("still.mp4", noisy([scene("cat")] * 4, 2), rate=1)
    command = ["classify", "still.mp4", "--label", "cat", "--bundle", str(tiny.folder), "--no-cache"]
    reusing, encoding = (CliRunner().invoke(app, [*command, *more]) for more in ([], ["--no-reuse"]))
    assert "; 3 unchanged frames reused; " in reusing.stderr
    assert (encoding.exit_code, "reused" in encoding.stderr) == (0, False)


def test_a_file_and_two_cameras_for_a_duration(web):
    write_clip("clip.mp4", [scene("rocket")] * 15)
    up, down = f"{web.place}/mjpeg", f"127.0.0.1:{free_port()}/1"
    cameras = [f"http://admin:p%40ss@{up}", f"rtsp://admin:p%40ss@{down}"]
    result = run(*COMMAND, *cameras, "clip.mp4", "--fps", 2, "--events", "--duration", 3)
    rows = [(row["source"], row["label"], row["end"]) for row in rows_of(result)]
    assert result.returncode == 1
    assert rows[0] == ("clip.mp4", "rocket", 1.5)
    assert set(rows[1:3]) == {(f"rtsp://{down}", None, None), (f"http://{up}", "cat", None)}
    assert len(rows) == 4
    assert rows[3][2] is not None
    assert "3 events: 2 labelled, 0 unknown, 1 error" in result.stderr
    assert f"rtsp://{down}: 0 frames classified, 0 dropped, 0 reconnections" in result.stderr
    assert "40ss" not in result.stdout + result.stderr


def test_a_self_signed_camera_is_refused_until_it_is_trusted(tiny, tmp_path):
    Image.fromarray(scene("cat")).save("swordfish.jpg")
    with web_server(tmp_path, write_certificate(tmp_path)) as web:
        address = f"https://admin:s3cret@{web.place}/swordfish.jpg"
        command = ["classify", "--label=cat", "--closed-set", "--bundle", tiny.folder]
        refused = run(*command, address)
        assert (refused.returncode, web.requests) == (1, [])
        assert "--insecure" in rows_of(refused)[0]["error"]
        assert "swordfish" not in refused.stdout + refused.stderr

        trusted = run(*command, f"front door={address}", "--insecure")
        assert [(row["source"], row["label"]) for row in rows_of(trusted)] == [("front door", "cat")]
        assert [one.error for one in Encoder(tiny.folder).embed_images(address, insecure=True)] == [None]

        camera = {"source": address, "labels": ["cat"], "closed_set": True}
        cameras = {"strict": camera, "known": camera | {"verify": "camera.pem"}}
        Path("site.yaml").write_text(json.dumps({"bundle": str(tiny.folder), "cameras": cameras}))
        with subprocess.Popen(
            [*ZSL_EDGE, "watch", "site.yaml", "--duration=60"], stdout=subprocess.PIPE
        ) as watch:
            rows = {row["source"]: row for row in map(json.loads, islice(watch.stdout, 2))}
            watch.terminate()
        assert (rows["known"]["label"], "`verify:`" in rows["strict"]["error"]) == ("cat", True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_rows_reach_the_output_at_once_and_after_those_of_earlier_runs(web, stop):
    output = Path("rows.jsonl")
    output.write_text('{"old": 1}\n')
    Path("cameras.txt").write_text(f"http://admin:p@ss@{web.place}/mjpeg")
    command = [*ZSL_EDGE, *COMMAND, "-", "--fps", "5", "--events", "--duration", "60", "--output", output]
    with (
        open("cameras.txt") as cameras,
        subprocess.Popen(command, stdin=cameras, stderr=subprocess.PIPE) as process,
    ):
        while process.poll() is None and output.read_text().count("\n") < 2:
            time.sleep(0.02)
        process.send_signal(stop)
        messages = process.stderr.read().decode()
    old, opened, *closed = map(json.loads, output.read_text().splitlines())
    assert (old, opened["label"], opened["end"]) == ({"old": 1}, "cat", None)
    assert "p@ss" not in messages + output.read_text()
    if stop != signal.SIGKILL:
        assert (process.returncode, [row["end"] is None for row in closed]) == (0, [False])
        assert "0 reconnections" in messages


def test_tags_are_not_lost_in_a_live_csv_that_has_no_column_for_them(web):
    Path("rows.csv").write_text("source,time,end,captured,status,label,score,fit,novelty,top,error\n")
    result = run(*COMMAND, f"http://{web.place}/mjpeg", "--multi-label", "--duration=1", "--output=rows.csv")
    assert result.returncode == 2 and 'no column "tags"' in result.stderr


def test_no_thread_is_left_waiting_for_a_silent_camera_as_python_ends():
    script = """
import atexit, socket, threading
atexit.register(lambda: print(threading.active_count()))
from zsl_runtime.media.video import connection, watchdog
watchdog.CONNECT_SECONDS = connection._MOST_WAIT_SECONDS = 60
silent = socket.create_server(("127.0.0.1", 0))
connection.Connection(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/1", None, False, None)
accepted = silent.accept()
"""
    result = run("-c", script, program=[sys.executable])
    assert (result.returncode, result.stdout) == (0, "1\n")


def test_a_csv_file_gets_one_header_and_a_cut_row_swallows_no_other():
    path = Path("new/rows.csv")
    for number in range(3):
        with growing_file(path) as write:
            write(error_row(str(number), "a cause, in quotes"))
        if number == 1:
            path.write_bytes(path.read_bytes()[:-8])
    with path.open() as file:
        assert [row["source"] for row in csv.DictReader(file)] == ["0", "1", "2"]


def test_another_table_is_not_added_to():
    Path("prices.csv").write_text("item,price\n")
    with pytest.raises(ZslError, match='no column "source"'), growing_file(Path("prices.csv")):
        pass
    assert Path("prices.csv").read_text() == "item,price\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*COMMAND, "--fps", "rtsp://admin:s3cret@door.invalid/1"], "Invalid value"),
        (
            [*COMMAND, "rtps://admin:s3cret@door.invalid/1"],
            "rtps://door.invalid/1: no such file, and a camera's",
        ),
        ([*COMMAND, "clip.csv", "--fps", "-1"], "--fps must be"),
        ([*COMMAND, "clip.csv", "--duration", "5"], "none is named"),
        ([*COMMAND, "/dev/video99", "--duration", "0"], "above 0"),
        ([*COMMAND, "/dev/video99", "--output", "clip.csv"], "would replace an input"),
    ],
)
def test_what_cannot_start_exits_2_and_shows_no_password(arguments, message):
    write_clip("clip.csv", [scene("cat")], format="mp4")
    arguments, addresses = without_credentials(arguments)
    result = CliRunner().invoke(app, arguments, obj=addresses)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "s3cret" not in result.stderr


def test_the_command_hides_passwords_before_it_parses_anything():
    result = run("rtsp://admin:s3cret@door.invalid/1")
    assert (result.returncode, "No such command" in result.stderr) == (2, True)
    assert "s3cret" not in result.stderr


def test_the_table_shows_times_as_a_player_does(capsys):
    table = Table(["cat"], events=True)
    for start, end in ((59.999, None), (5.2, 3725)):
        table.write(Row(source="door", time=start, end=end, status="ok", label="cat", score=1, fit=1))
    assert [line.partition("door  ")[2] for line in capsys.readouterr().out.splitlines()[1:]] == [
        "1:00.00 to ...",
        "0:05.20 to 1:02:05.00",
    ]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_a_list_that_has_lost_its_cameras_does_not_erase_their_rows(name):
    with growing_file(Path(name)) as write:
        write(Row(source="rtsp://door/1", status="ok", captured="2026-01-02T03:04:05.678+00:00"))
    before = Path(name).read_bytes()
    result = run(*COMMAND, "-", "--output", name, stdin=b"# rtsp://admin:secret@127.0.0.1/1\nmissing.jpg\n")
    assert (result.returncode, Path(name).read_bytes()) == (2, before)
    assert "holds rows from cameras" in result.stderr
