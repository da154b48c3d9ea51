"""Tells cameras from files, and keeps credentials out of the names of cameras and stores."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from urllib.parse import quote

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.formats import has_image_ending, has_video_ending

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
HIDDEN = "***"

_MAKERS_WORDS = re.compile(
    r"(?:"
    r"aac|amp|api|asf|av|avc|axis|bin|cam|camera|cgi|ch|channels?|chn|clip|current|default|dvr|enable|extra"
    r"|fast|fcgi|feed|flv|frame|get|h26[45]|hd|hevc|high|hls|html?|https?|image|images|img|index|ipcam|isapi|latest"
    r"|live|low|m3u8|main|master|media|medium|m?jpe?g|mkv|mp4|mpeg|mpg|multicast|nph|nvr|onvif|output|php"
    r"|picture|play|playlist|png|preview|profile|proxy|ptz|realmonitor|rtsps?|sd|sdp|shot|smp|snap|snapshot"
    r"|srtp|still|stream|streaming|sub|tcp|tmpfs|track|tracks|true|false|udp|unicast|video|webcam|zms?"
    r"){1,2}\d{0,3}|[a-z]?\d{0,2}|\d{1,4}p?|\d{2,4}x\d{2,4}",
    re.IGNORECASE | re.ASCII,
)
_WORD_BOUNDARY = re.compile(r"[-_. @]|(?<=[a-z0-9])(?=[A-Z][a-z]{2})")
_KEY_IN_GROUPS = re.compile(r"\d{3}[-_. ]\d{3,}(?![\dxp])|(?:[^-_. ]*[-_. ]){6}")  # of numbers or words
_BEFORE_SECRET = re.compile(
    r"secret|token|pass(word)?|pwd|(api)?key|auth|pin|code|admin|root|user(name)?|login|share|access|invite"
    r"|signature|session",
    re.IGNORECASE,
)
_LONG_KEY = 12  # characters

_SAFE_PARAMETER = re.compile(
    r"action|audio|bitrate|cam(era)?|ch(n|annel)?(id|no)?|cmd|(audio|video)?codec|compression|format|fps|framerate"
    r"|h(eight)?|w(idth)?|inst|line|mode|monitor|profile|proto|quality|rate|res(olution)?|rotation|scale|size"
    r"|src|stream(id|profile|type)?|(sub)?type|transportmode|unicast|video",
    re.IGNORECASE,
)
# Some cameras take parameters in the path, as in /user=admin_password=1234_channel=1.
_PATH = re.compile(r"(?:/[^/?;#&=]*(?=[/?;#]|\Z))*")
_PARAMETER = re.compile(r"(.)(.*?)(?=[&;#]|_(?:channel|stream)=|\Z)", re.DOTALL)
_PARAMETER_NAME = re.compile(r"[A-Za-z][a-zA-Z_-]{0,23}(?==[^=])")


def is_device(source: str) -> bool:
    """Whether it names a video device. The name decides, since a camera may be unplugged at the start."""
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
    """True of admin:password@door/1, but not of the files 12:30@2x.png and C:/photos/me@home/1.jpg."""
    if not _NO_SCHEME.match(source) or _DRIVE_OR_TIME.match(source) or os.path.isdir(os.path.dirname(source)):
        return False
    end = source.rpartition("@")[2]
    is_file_name = has_image_ending(end) or has_video_ending(end) or _DOCUMENT_ENDING.search(end)
    return "/" in end or not is_file_name


def given_name(source: str) -> str | None:
    """The name that the user put before an address, as in door=rtsp://192.168.1.20/1."""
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
    place = place.removesuffix(path) + _safe_path(path.rstrip("\"'"))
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
    """Whether a store's address holds a password. A standard parser misses one that has a slash in it."""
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
        raise ZslError("no such file. An address of this kind is read only on a Ray cluster")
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


def _safe_path(path_and_query: str) -> str:
    """A secret may have any name and stand anywhere, so only makers' words and short numbers are shown."""
    parameters = _PATH.sub("", path_and_query, count=1)
    path = path_and_query.removesuffix(parameters)
    shown = ""
    for previous, segment in pairwise(path.split("/")):
        if _BEFORE_SECRET.fullmatch(previous) and len(segment) < _LONG_KEY:
            shown += f"/{HIDDEN}"
        else:
            shown += f"/{segment if _is_plain(segment) else _hashed(segment)}"
    for separator, parameter in _PARAMETER.findall(parameters):
        name, _, value = parameter.partition("=")
        if _SAFE_PARAMETER.fullmatch(name) and value:
            shown += f"{separator}{name}={value if _is_plain(value.rstrip('?')) else _hashed(value)}"
        elif _PARAMETER_NAME.match(parameter):
            shown += f"{separator}{name}={HIDDEN}"
        elif not shown.endswith(f"={HIDDEN}"):  # else it is the rest of a password that holds the separator
            shown += separator + (parameter if separator != "#" and _is_plain(parameter) else HIDDEN)
    return shown


def _is_plain(text: str) -> bool:
    if has_image_ending(text) or has_video_ending(text):
        text = text.rpartition(".")[0]
    return not _KEY_IN_GROUPS.search(text) and all(map(_MAKERS_WORDS.fullmatch, _WORD_BOUNDARY.split(text)))


def _hashed(text: str) -> str:
    """Names a camera alike in every run. A short key gets so few digits that many words share them."""
    return HIDDEN + hashlib.sha256(os.fsencode(text)).hexdigest()[: 4 if len(text) >= _LONG_KEY else 2]
