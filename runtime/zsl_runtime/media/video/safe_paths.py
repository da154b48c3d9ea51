"""The path and query of a camera's address, with only what is known to be safe left in.

A secret may have any name and stand anywhere, so what is shown must read as words and small numbers.
"""

import hashlib
import os
import re
from urllib.parse import unquote

from zsl_runtime.media.formats import has_image_ending, has_video_ending

HIDDEN = "***"

# Abbreviations and compounds that cameras use, and that do not read as one short word.
_CAMERA_TERM = re.compile(
    r"(h26[45]|hevc|m?jpe?g|mp(eg|g)?|m3u|mkv|rtsps?|srtp|https?|hls|flv|sdp|smp|cgi|html?|php|png|[dn]vr"
    r"|ptz|nph|zms|tmpfs|cgiproxy|realmonitor|(main|sub|video|fast)stream"
    r"|cam(era)?|ch(n|annel)?|stream|live|video)\d{0,3}",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?:[a-z]{0,2}|[A-Z]{1,2})\d{0,2}|\d{1,4}p?|\d{2,4}x\d{2,4}")
_WORD = re.compile(r"[A-Z][a-z]{2,9}|[a-z]{3,10}|[A-Z]{3,10}")
# The things that a site numbers. Any other word that ends in digits is how people make passwords.
_NUMBERED_THING = re.compile(
    r"(area|back|barn|bay|clip|dock|door|drive|entrance|feed|floor|frame|front|garage|garden|gate|hall|image"
    r"|input|lane|line|main|media|office|photo|picture|porch|preview|profile|room|sensor|shop|side|site|snap"
    r"|snapshot|source|sub|test|track|unit|view|webcam|workshop|yard|zone)\d{1,2}",
    re.IGNORECASE,
)
_PRONOUNCEABLE = re.compile(
    r"[^aeiouy]{0,3}(?:[aeiouy]{1,3}(?:ght|rk|[^aeiouy])[^aeiouy]{0,2})*[aeiouy]{0,3}"
)
_WORD_BOUNDARY = re.compile(r"[-_. @]|(?<=[a-z0-9])(?=[A-Z][a-z]{2})")
_MOST_WORDS, _MOST_LONG_WORDS = 6, 3  # more would be a passphrase
_SECRET_WORD = re.compile(r"secret|token|pass(?:w|\b)|pwd|\b(?:(?:api)?key|auth|pin|code)\b", re.IGNORECASE)
_LOGIN_WORD = re.compile(r"admin|root|user(name)?|login|share|access|invite|signature|session", re.IGNORECASE)
_KEY_IN_GROUPS = re.compile(r"(?:\w{4}-){3}|(?:\d{3,}[-_.]){2}")
_FEWEST_FOR_FINGERPRINT = 12  # characters. A shorter secret could be found from it by trying them all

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
    shown, follows_keyword = "", False
    for segment in path.split("/")[1:]:
        shown += f"/{segment if _is_plain(segment) and not follows_keyword else _hidden_segment(segment)}"
        follows_keyword = bool(_SECRET_WORD.fullmatch(segment) or _LOGIN_WORD.fullmatch(segment))
    for separator, parameter in _PARAMETER.findall(parameters):
        name, _, value = parameter.partition("=")
        if _SAFE_PARAMETER.fullmatch(name) and _is_plain(value.rstrip("?")):
            shown += separator + parameter
        elif _PARAMETER_NAME.match(parameter):
            shown += f"{separator}{name}={HIDDEN}"
        elif not shown.endswith(f"={HIDDEN}"):  # else it is the rest of a password that holds the separator
            shown += separator + (parameter if separator != "#" and _is_plain(parameter) else HIDDEN)
    return shown


def _is_plain(text: str) -> bool:
    text = unquote(text, errors="surrogateescape")
    if _SECRET_WORD.search(text) or _KEY_IN_GROUPS.search(text):
        return False
    if has_image_ending(text) or has_video_ending(text):
        text = text.rpartition(".")[0]
    words = _WORD_BOUNDARY.split(text)
    long_words = sum(len(word) > 3 and not _CAMERA_TERM.fullmatch(word) for word in words)
    return len(words) <= _MOST_WORDS and long_words <= _MOST_LONG_WORDS and all(map(_is_word, words))


def _is_word(word: str) -> bool:
    if not word.isascii():  # tokens are
        return word.isalpha()
    if _CAMERA_TERM.fullmatch(word) or _NUMBER.fullmatch(word) or _NUMBERED_THING.fullmatch(word):
        return True
    has_vowel = re.search("(?i)[aeiouy]", word)
    return bool(_WORD.fullmatch(word) and has_vowel and _PRONOUNCEABLE.fullmatch(word.lower()))


def _hidden_segment(segment: str) -> str:
    """A recorder's cameras may differ by token alone. A fingerprint names each alike in every run."""
    if len(segment) < _FEWEST_FOR_FINGERPRINT:
        return HIDDEN if segment else ""
    return HIDDEN + hashlib.sha256(os.fsencode(segment)).hexdigest()[:4]
