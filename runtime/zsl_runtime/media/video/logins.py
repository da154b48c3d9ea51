"""Answers a web server's request for a login."""

import base64
import hashlib
import re
import secrets
from urllib.request import parse_http_list, parse_keqv_list

_DIGEST = re.compile(r"\bDigest\s+(.*?)(?=,\s*(?:Digest|Basic)\s|\Z)", re.IGNORECASE)
_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


def authorization(challenges: str, login: str, target: str) -> str | None:
    """The header for a GET of `target`, or None if no challenge is known. `login` is user:password.

    As in headers, each character stands for one byte.
    """
    for challenge in _DIGEST.findall(challenges):
        fields = [field for field in parse_http_list(challenge) if field.partition("=")[2]]
        if answer := _digest(
            {name.lower(): value for name, value in parse_keqv_list(fields).items()}, login, target
        ):
            return answer
    is_basic = re.search(r"(?:\A|,)\s*Basic\b", challenges, re.IGNORECASE)
    return f"Basic {base64.b64encode(login.encode('latin-1')).decode()}" if is_basic else None


def _digest(challenge: dict[str, str], login: str, target: str) -> str | None:
    """RFC 7616."""
    algorithm = challenge.get("algorithm", "MD5").upper()
    if not (hash_name := _HASHES.get(algorithm.removesuffix("-SESS"))):
        return None

    def digest(*parts: str) -> str:
        return hashlib.new(hash_name, ":".join(parts).encode("latin-1")).hexdigest()

    user, _, password = login.partition(":")
    realm, nonce, own_nonce = challenge.get("realm", ""), challenge.get("nonce", ""), secrets.token_hex(8)
    secret = digest(user, realm, password)
    if algorithm.endswith("-SESS"):
        secret = digest(secret, nonce, own_nonce)
    counted = ("00000001", own_nonce, "auth") if "qop" in challenge else ()
    response = digest(secret, nonce, *counted, digest("GET", target))
    answer = (
        f'Digest username="{user}", realm="{realm}", nonce="{nonce}", uri="{target}", response="{response}"'
    )
    if "algorithm" in challenge:
        answer += f", algorithm={challenge['algorithm']}"
    if "opaque" in challenge:
        answer += f', opaque="{challenge["opaque"]}"'
    return answer + (', nc={}, cnonce="{}", qop={}'.format(*counted) if counted else "")
