"""Tells cameras from files, and keeps a camera's credentials out of its name."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from urllib.parse import quote

from zsl_runtime.core.errors import ZslError

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_HOST = r"(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?"
# These two allow for slips, and for a pathlib.Path, which drops a slash.
_SCHEME = re.compile(r"\s*([a-z][a-z0-9+]+(?=:)|rtsps?|https?)(?::/+|//+)", re.IGNORECASE)
_NO_SCHEME = re.compile(r"[\w.%-]+:\S*@[\w-]+[.:/]")
_AFTER_OTHER_TEXT = re.compile(r".*?(?=\b[a-z]+://.*[@=])", re.IGNORECASE | re.DOTALL)  # such as a quote
# People paste passwords with a raw @, / or #, which a standard parser takes for the host and prints.
# So the login runs to the last @, not counting any in the value of a parameter.
_AFTER_SCHEME = re.compile(
    r"(?:(?P<login>[^:/]*(?::.*?)?)@)??"
    rf"(?P<place>{_HOST}(?:[/?][^@]*|(?=[/?])[^@]*(?:[?&][\w-]+|password)=.*)?|\A[\w.-]+/.*)",
    re.DOTALL,
)
# Some cameras take these in the path, as in /user=admin_password=1234_channel=1.
_SECRET_PARAMETER = re.compile(
    r"((?:pass|pwd|pw|psw|secret|token|key|auth|sig|cred|session|jwt|user|usr|login|account)[\w-]{0,20}="
    r"|\b[pu]=).*?(?=[&;][\w-]+=|_(?:channel|stream)=|\Z)",
    re.IGNORECASE | re.DOTALL,
)


def is_device(source: str) -> bool:
    """By name, since a camera may be unplugged at the start."""
    return source.startswith("/dev/") and bool(
        re.match(r"/dev/(video\d+\Z|v4l/.+/.)", os.path.realpath(source))
    )


def is_camera(source: str) -> bool:
    """Also true of a mistyped address, so that its password is not reported as the name of a missing file."""
    if is_device(source):
        return True
    looks_so = any(pattern.match(source) for pattern in (_SCHEME, _NO_SCHEME, _AFTER_OTHER_TEXT))
    return looks_so and not os.path.lexists(source)


def public_name(address: str) -> str:
    """The address without its login, and with *** for the value of any parameter that may be secret."""
    if is_device(address):
        return address
    if other_text := not _SCHEME.match(address) and _AFTER_OTHER_TEXT.match(address):
        address = address[other_text.end() :]
    scheme, login, place = _split(address)
    place = _SECRET_PARAMETER.sub(r"\1***", place)
    if not place or ("@" in place and (login or ":" in place)):  # that @ may be where the password ends
        place = "***"
    return f"{scheme}://{place}" if scheme else place


def public_names(addresses: Iterable[str]) -> dict[str, str]:
    """Each address once, by a name of its own: those that differ only in their secrets are numbered."""
    named: dict[str, str] = {}
    uses: Counter[str] = Counter()
    for address in dict.fromkeys(addresses):
        name = public_name(address)
        uses[name] += 1
        named[name if uses[name] == 1 else f"{name} ({uses[name]})"] = address
    return named


def location(address: str) -> str:
    """What FFmpeg opens, credentials and all. Raises `ZslError` if the address is malformed."""
    if is_device(address):
        return address
    scheme, login, place = _split(address)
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
