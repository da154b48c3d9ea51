"""Tells cameras from files, and keeps credentials out of the names of cameras and stores."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from urllib.parse import quote

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.formats import has_image_ending, has_video_ending
from zsl_runtime.media.video.safe_paths import HIDDEN, safe_path

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_HOST = r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?"
# These two allow for slips, and for a pathlib.Path, which drops a slash.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+]+(?=:)|rtsps?|https?)(?::/+|//+)", re.IGNORECASE)
_NO_SCHEME = re.compile(r"[\w.%-]+:\S*@[\w-]+[.:/]")
_GIVEN_NAME = re.compile(r"(\w[\w .-]{0,99})=(?=(?:rtsp|http)s?:/|/dev/v)", re.IGNORECASE)
_AFTER_OTHER_TEXT = re.compile(r".*?(?=\b[a-z]+://.*[@=])", re.IGNORECASE | re.DOTALL)  # such as a quote
# People paste passwords with a raw @, / or #, which a standard parser takes for the host and prints.
# So the login runs to the last @, not counting any in the value of a parameter.
_AFTER_SCHEME = re.compile(
    r"(?:(?P<login>[^:/]*(?::.*?)?)@)??"
    rf"(?P<place>{_HOST}(?:[/?][^@]*|(?=[/?])[^@]*(?:[?&][\w-]+|password)=.*)?|\A[\w.-]+/.*)",
    re.DOTALL,
)
_LOGIN_PARAMETER = re.compile(r"[^@]*(?:user|usr|login|pass|pwd|token|key)\w*=", re.IGNORECASE)
_DRIVE_OR_TIME = re.compile(r"[a-z]:[/\\]|[^:]*\d\d(?::\d\d){1,2}Z?@", re.IGNORECASE)
_DOCUMENT_ENDING = re.compile(r"\.(csv|tsv|jsonl?|html?|txt|ya?ml)\Z", re.IGNORECASE)
_STORE = re.compile(r"(?:s3|gs|gcs|abfss?|hdfs|viewfs|file)://", re.IGNORECASE)
# A key's secret may hold a raw /. Only Hadoop's addresses have a port, which could be taken for its start.
_STORE_LOGIN = re.compile(r"(?!(?:hdfs|viewfs)://[\w.-]+:\d+/)(\w+://)[^/:?]*:.*@", re.IGNORECASE)


def is_device(source: str) -> bool:
    """By name, since a camera may be unplugged at the start."""
    return source.startswith("/dev/") and bool(
        re.match(r"/dev/(video\d+\Z|v4l/.+/.)", os.path.realpath(source))
    )


def is_uri(source: str) -> bool:
    """Whether it is a place in a store, such as s3://bucket/photos."""
    return bool(_STORE.match(source))


def is_camera(source: str) -> bool:
    """Also true of a mistyped address, so that its password is not reported as the name of a missing file."""
    if is_device(source):
        return True
    looks_so = (
        _GIVEN_NAME.match(source)
        or _SCHEME.match(source)
        or _AFTER_OTHER_TEXT.match(source)
        or _lacks_only_a_scheme(source)
    )
    return bool(looks_so) and not os.path.lexists(source)


def _lacks_only_a_scheme(source: str) -> bool:
    """As admin:password@door/1 does, unlike the files 12:30@2x.png and C:/photos/me@home/1.jpg."""
    if not _NO_SCHEME.match(source) or _DRIVE_OR_TIME.match(source) or os.path.isdir(os.path.dirname(source)):
        return False
    end = source.rpartition("@")[2]
    is_file_name = has_image_ending(end) or has_video_ending(end) or _DOCUMENT_ENDING.search(end)
    return "/" in end or not is_file_name


def given_name(source: str) -> str | None:
    """As in door=rtsp://192.168.1.20/1."""
    return named[1].strip() if (named := _GIVEN_NAME.match(source)) else None


def public_name(address: str) -> str:
    """Its given name, else the address without its login and with *** for all that may be secret."""
    if name := given_name(address):
        return name
    if is_device(address):
        return address
    if is_uri(address):
        return public_uri(address)
    if other_text := not _SCHEME.match(address) and _AFTER_OTHER_TEXT.match(address):
        address = address[other_text.end() :]
    scheme, login, place = _split(address)
    path = re.sub(_HOST, "", place, count=1)
    place = place.removesuffix(path) + safe_path(path.rstrip("\"'"))
    may_end_password = "@" in path and (login or ":" in place) and not _LOGIN_PARAMETER.match(path)
    if not place or may_end_password:
        place = HIDDEN
    return f"{scheme}://{place}" if scheme else place


def public_uri(uri: str) -> str:
    """A store's address without its login and options. Its path names files, so that stays."""
    if not is_uri(uri):
        return uri
    login = _STORE_LOGIN.match(uri)
    return (login[1] + uri[login.end() :] if login else uri).partition("?")[0]


def has_password(uri: str) -> bool:
    """Of a store's address. A standard parser misses one that holds a slash."""
    return bool(_STORE_LOGIN.match(uri))


def public_names(addresses: Iterable[str]) -> dict[str, str]:
    """Each address once, by a different name: those that differ only in what is hidden are numbered."""
    named: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for address in dict.fromkeys(addresses):
        name = public_name(address)
        uses[name] += 1
        named[name if uses[name] == 1 else f"{name} ({uses[name]})"] = address
    return named


def location(address: str) -> str:
    """What is opened, credentials and all. Raises `ZslError` if the address is malformed."""
    if given_name(address):
        address = address.partition("=")[2]
    if is_device(address):
        return address
    scheme, login, place = _split(address)
    if is_uri(address):
        raise ZslError("no such file. An address of this kind is read only with --ray")
    if scheme not in _SCHEMES:
        raise ZslError(
            "no such file, and a camera's address starts with rtsp://, rtsps://, http:// or https://"
        )
    if not place:
        raise ZslError("not a valid address, such as rtsp://user:password@host:554/path")
    # Either would send the password to what may be another host.
    if re.search(r"@.*\s[a-z]+://", login) or (re.search(rf"@{_HOST}/", login) and "/" not in place):
        raise ZslError("it has more than one host. Give one address, and write any other @ as %40")
    return f"{scheme}://{quote(os.fsencode(login), safe='%:')}@{place}" if login else f"{scheme}://{place}"


def _split(address: str) -> tuple[str, str, str]:
    """Scheme, login and the rest. Each is empty if it cannot be made out."""
    start = _SCHEME.match(address)
    scheme = start[1].lower() if start else ""
    parts = _AFTER_SCHEME.fullmatch(address[start.end() if start else 0 :].strip())
    return (scheme, parts["login"] or "", parts["place"]) if parts else (scheme, "", "")
