"""Values as people read them, in a terminal or on a page."""

import re

# Control codes, the marks that reverse text direction, and the undecodable bytes of file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def clock(seconds: float) -> str:
    """As a player shows it: 1:05.20, or 1:01:05.20."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours_and_minutes = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{hours_and_minutes}:{hundredths / 100:05.2f}"
