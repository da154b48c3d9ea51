"""Text, times and sizes as people read and write them."""

import re

from zsl_runtime.core.errors import ZslError

# What each `reason` of an unknown row means.
REASON_SENTENCES = {
    "blank": "The picture shows too little to judge.",
    "empty": "Nothing of interest is there.",
    "other": "The picture shows something else.",
    "unsure": "A label fits, but with too little confidence.",
}

# Control codes, the marks that reverse text direction, and the undecodable bytes of file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PREFIXES = "kmgt"
_SIZE = re.compile(
    r"(?:(?P<grouped>[1-9]\d{0,2}(?:,\d{3}){1,4})|(?P<number>\d{1,15}|\d{0,15}[.,]\d+))\s*"
    r"(?P<unit>[kmgt](?:i?b?)|b|(?:(?:kilo|mega|giga|tera|kibi|mebi|gibi|tebi)\s?)?bytes?)"
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def clock(seconds: float) -> str:
    """As a player shows it: 1:05.20, or 1:01:05.20."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours_and_minutes = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours_and_minutes}:{hundredths / 100:05.2f}"


def parse_size(text: str, setting: str) -> int:
    """Gives the size in bytes. A bare number is refused, since it may as well mean megabytes or days."""
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise ZslError(f"{setting} takes a size with its unit, such as 500MB or 20GB, not {text}.")
    number = match["grouped"].replace(",", "") if match["grouped"] else match["number"].replace(",", ".")
    base: int = 1024 if re.match(r".i(b?$)|..bi", match["unit"]) else 1000
    return round(float(number) * int(base ** (_PREFIXES.find(match["unit"][0]) + 1)))
