import string
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_edge import ZslError
from zsl_edge.cli.cameras import without_credentials
from zsl_runtime.media.video.addresses import is_camera, location, public_name, public_names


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
            "http://door:81/video?user=***&pwd=***&n=2",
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
        ('"rtsp://admin:secret@door/1"', 'rtsp://door/1"'),
        ("rtsp://admin:1234/ab&c=d@door/1", "rtsp://***"),
        ("rtsp://admin:p@ss/w?x=1@door/1", "rtsp://***"),
        ("/dev/video9", "/dev/video9"),
        ("/dev/v4l/by-id/usb-Cam:1@2-video-index0", "/dev/v4l/by-id/usb-Cam:1@2-video-index0"),
    ],
)
def test_names_have_no_credentials(address, name):
    assert is_camera(address)
    assert public_name(address) == name


@pytest.mark.parametrize(
    "path", ["a.jpg", "in//a.jpg", "in//a@2x.png", "C:/a.jpg", "/dev/null", "12:30@2x.png"]
)
def test_paths_are_not_cameras(path):
    Path("12:30@2x.png").touch()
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
