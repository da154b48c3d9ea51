import string
from pathlib import Path
from random import Random
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_edge import ZslError
from zsl_edge.cli.inputs import without_credentials
from zsl_runtime.media.video.addresses import (
    has_password,
    is_camera,
    location,
    public_name,
    public_names,
    public_uri,
)


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("rtsp://door/1", "rtsp://door/1"),
        ("RTSP://admin:p%40ss@door:554/1", "rtsp://door:554/1"),
        ("rtsp://admin:p@s/s#?@[::1]:554/1", "rtsp://[::1]:554/1"),
        ("rtsp://admin:12/34@door/1", "rtsp://door/1"),
        ("rtsp://admin:12/cd==@door/1", "rtsp://door/1"),
        ("rtsp://me@example.com:secret@door", "rtsp://door"),
        ("rtsp://door/live@2", "rtsp://door/live@2"),
        ("rtsp://admin:secret@door/cam?channel=1&subtype=0", "rtsp://door/cam?channel=1&subtype=0"),
        (
            "http://door:81/video?user=me@example.com&pwd=p@s&s&n=2",
            "http://door:81/video?user=***&pwd=***&n=***",
        ),
        ("http://admin:secret@door/a.m3u8?access_token=a@b", "http://door/a.m3u8?access_token=***"),
        ("rtsp://door/user=admin_password=secret_channel=1", "rtsp://door/user=***_channel=1"),
        ("rtsp://admin:secret", "rtsp://***"),
        ("rtsp://admin:secret@/1", "rtsp://***"),
        ("rtsp://admin:secret@bad host/1", "rtsp://***"),
        ("rtps://admin:secret@door/1", "rtps://door/1"),
        ("rtsp:/admin:secret@door/1", "rtsp://door/1"),
        ("rtsp//admin:secret@door/1", "rtsp://door/1"),
        ("admin:secret@door/1", "door/1"),
        ("door rtsp://admin:secret@door/1", "rtsp://door/1"),
        ('"rtsp://admin:secret@door/1"', "rtsp://door/1"),
        ("rtsp://admin:1234/ab&c=d@door/1", "rtsp://***"),
        ("rtsp://admin:p@ss/w?x=1@door/1", "rtsp://***"),
        ("rtsp://admin:p@ss/w?x=1@door", "rtsp://***"),
        (
            "http://door/video?accessCode=4821&pin=77&channel=2",
            "http://door/video?accessCode=***&pin=***&channel=2",
        ),
        ("http://door/video?channel=Zx81kQp0&dXNlcjpwYXNz=", "http://door/video?channel=***08&***"),
        ("http://door/video?9f8e7d6c", "http://door/video?***"),
        ("http://door/video;jsessionid=A1#anything", "http://door/video;jsessionid=***"),
        ("http://door/482193/video", "http://door/***0a/video"),
        ("http://door/pin/4821/video", "http://door/***64/***/video"),
        ("rtsp://door/admin/hunter2/1", "rtsp://door/***8c/***/1"),
        ("rtsp://door/hunter2", "rtsp://door/***f5"),
        ("rtsp://door/live/swordfish", "rtsp://door/live/***b9"),
        ("rtsp://door/live/123-456", "rtsp://door/live/***83"),
        ("front door=rtsp://admin:secret@door/live/swordfish", "front door"),
        ("Küche=/dev/video9", "Küche"),
        ("rtsp://door/live/Summer24/gate2?src=dragon7", "rtsp://door/live/***ba/***07?src=***b3"),
        ("http://hub/share/sunshine/video", "http://hub/***c3/***/video"),
        ("http://hub/correct-horse-battery-staple", "http://hub/***87cb"),
        ("rtsp://hub/live/abcd-efgh-ijkl-mnop", "rtsp://hub/live/***259b"),
        ("rtsps://nvr:7441/5nPr7RCmueGTKMP7?enableSrtp", "rtsps://nvr:7441/***db40?enableSrtp"),
        ("admin:secret@door/snapshot.jpg", "door/snapshot.jpg"),
        ("admin:secret@door.local", "door.local"),
        ("s3://KEY:abc/def@bucket/IMG_20240101.jpg?region=x", "s3://bucket/IMG_20240101.jpg"),
        ("/dev/video9", "/dev/video9"),
        ("/dev/v4l/by-id/usb-Cam:1@2-video-index0", "/dev/v4l/by-id/usb-Cam:1@2-video-index0"),
    ],
)
def test_names_have_no_credentials(address, name):
    assert is_camera(address)
    assert public_name(address) == name


@pytest.mark.parametrize(
    "path",
    [
        "/Streaming/Channels/1601",
        "/h264Preview_01_main",
        "/axis-cgi/mjpg/video.cgi?resolution=640x480&fps=5",
        "/webcam/?action=stream",
        "/api/stream.mjpeg?src=cam2",
        "/unicast/c1/s0/live.sdp",
        "/hls/stream2/index.m3u8",
        "/cam/realmonitor?channel=1&subtype=0&unicast=true&proto=Onvif",
        "/ISAPI/Streaming/channels/101/picture",
        "/axis-media/media.amp?videocodec=h264",
        "/cgi-bin/api.cgi?cmd=Snap&channel=0",
        "/cgi-bin/CGIProxy.fcgi?cmd=snapPicture2",
        "/videoMain",
        "/live/ch00_0",
        "/onvif1",
        "/clip.mp4",
        "/camera",
    ],
)
def test_plain_addresses_stay_as_they_are(path):
    assert public_name(f"http://door:81{path}") == f"http://door:81{path}"


@pytest.mark.parametrize(
    "place", ["/{}", "/live/{}/index.m3u8", "/{}.jpg", "/a?{}", "/a?new={}", "/a?src={}"]
)
def test_tokens_are_hidden_wherever_they_stand(place):
    random = Random(0)
    for alphabet in (string.hexdigits, string.ascii_lowercase, string.ascii_letters + string.digits + "-_"):
        for token in ("".join(random.choices(alphabet, k=20)) for _ in range(100)):
            assert token[:8] not in public_name(f"https://hub{place.format(token)}")


@pytest.mark.parametrize("place", ["/live/{}", "/{}/index.m3u8", "/{}.jpg", "/a?{}", "/a?src={}", "/cam_{}"])
def test_so_are_words(place):
    for word in ("swordfish", "Dragon", "owl", "blue-sky", "Küche", "sunshine1", "LETMEIN"):
        assert word not in public_name(f"https://hub{place.format(word)}")


def test_a_given_name_is_no_part_of_the_address_and_no_file_is_taken_for_one():
    assert location("door=rtsp://me:a=b@door/1?x=2") == "rtsp://me:a%3Db@door/1?x=2"
    assert location("desk=/dev/video0") == "/dev/video0"
    assert not is_camera("size=http.jpg")
    assert without_credentials(["door", address := "door=rtsp://me:secret@door/1"]) == (
        ["door", "door=***"],
        {"door=***": address},
    )


def test_cameras_that_differ_by_token_keep_their_names_in_any_order():
    cameras = [
        "rtsps://nvr/5nPr7RCmueGTKMP7",
        "rtsps://nvr/Qm3xT9bLw2ZpKd8v",
        "rtsp://nvr/front",
        "rtsp://nvr/back",
    ]
    assert public_names(cameras) == public_names(reversed(cameras))


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("s3://KEY:abc/d+f@bucket/photos", "s3://bucket/photos"),
        ("s3://KEY:123/d@f@bucket", "s3://bucket"),
        ("s3://bucket/12:30@2x.png", None),
        ("hdfs://node:8020/icon@2x.png", None),
        ("abfs://container@account/photos", None),
        ("photos/what?.jpg", None),
    ],
)
def test_a_stores_address_loses_its_password_and_keeps_its_path(uri, shown):
    assert (public_uri(uri), has_password(uri)) == (shown or uri, bool(shown))


@pytest.mark.parametrize(
    "path",
    [
        *("a.jpg", "in//a.jpg", "in//a@2x.png", "C:/a.jpg", "/dev/null", "here:1@home.d/a"),
        *(
            "12:30@2x.png",
            "2024-01-02T12:30:00@door.lan/1.raw",
            "take:2@door.MP4",
            "run:1@door.csv",
            r"C:\in\a@2x.png",
            "C:/me@home/a.jpg",
        ),
    ],
)
def test_paths_are_not_cameras_even_if_they_are_missing(path):
    Path("here:1@home.d").mkdir()
    assert not is_camera(path)


@given(st.text(string.printable.strip() + " é", min_size=1), st.booleans())
def test_any_password_reaches_the_camera_and_not_the_name(password, escaped):
    typed = quote(password, safe="") if escaped else password
    address = f"rtsp://admin:{typed}@door:554/cam?channel=1"
    opened = urlsplit(location(address))
    assert public_name(address) == "rtsp://door:554/cam?channel=1"
    assert (opened.hostname, opened.username, unquote(opened.password)) == ("door", "admin", unquote(typed))


@pytest.mark.parametrize(
    "address", ["rtsp://me:secret@door:554/a@b", "rtsp://me:one@door/1 rtsp://me:two@yard/1"]
)
def test_a_password_is_not_sent_to_a_host_that_is_in_doubt(address):
    with pytest.raises(ZslError, match="more than one host"):
        location(address)


def test_a_camera_named_twice_is_one_and_twins_are_numbered():
    first, second = "http://hub/live?key=1", "http://hub/live?key=2"
    assert public_names([first, second, first]) == {
        "http://hub/live?key=***": first,
        "http://hub/live?key=*** (2)": second,
    }


def test_the_parser_is_given_names_only():
    address = "rtsp://admin:secret@door/1"
    assert without_credentials(["classify", address, f"--fps={address}", "--label", "a:b@c"]) == (
        ["classify", "rtsp://door/1", "--fps=rtsp://door/1", "--label", "a:b@c"],
        {"rtsp://door/1": address},
    )
