"""Sizes on disk, as people write them."""

import re

from zsl_runtime.core.errors import ZslError

_PREFIXES = "kmgt"
_SIZE = re.compile(
    r"(?:(?P<grouped>[1-9]\d{0,2}(?:,\d{3}){1,4})|(?P<number>\d{1,15}|\d{0,15}[.,]\d+))\s*"
    r"(?P<unit>[kmgt](?:i?b?)|b|(?:(?:kilo|mega|giga|tera|kibi|mebi|gibi|tebi)\s?)?bytes?)"
)


def parse_size(text: str, setting: str) -> int:
    """In bytes. A bare number is refused, since it may as well mean megabytes, files or days."""
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise ZslError(f"{setting} takes a size with its unit, such as 500MB or 20GB, not {text}.")
    number = match["grouped"].replace(",", "") if match["grouped"] else match["number"].replace(",", ".")
    base: int = 1024 if re.match(r".i(b?$)|..bi", match["unit"]) else 1000
    return round(float(number) * int(base ** (_PREFIXES.find(match["unit"][0]) + 1)))
