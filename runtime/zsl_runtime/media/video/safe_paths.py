"""The path and query of a camera's address, with only what is known to be safe left in.

A secret may have any name and stand anywhere, and may be a word. So only the words that
cameras' makers use are shown, and short numbers.
"""

import hashlib
import os
import re
from itertools import pairwise

from zsl_runtime.media.formats import has_image_ending, has_video_ending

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


def safe_path(path_and_query: str) -> str:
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
