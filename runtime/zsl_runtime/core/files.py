"""Reads users' text files, which are UTF-8 with or without a BOM, and writes to unbuffered files."""

import re
from pathlib import Path
from typing import IO

from zsl_runtime.core.errors import ZslError, cause_of

NOT_UTF8 = "this is not UTF-8 text. Save it as UTF-8."

# What `read_text` makes of undecodable bytes, and the zeros of UTF-16.
undecodable = re.compile("[\0\ud800-\udfff]").search


def read_text(path: Path, limit_bytes: int, error_type: type[ZslError]) -> str:
    """Bad bytes are kept, for `undecodable` to find, so that the caller can name their line."""
    try:
        with path.open("rb") as file:
            content = file.read(limit_bytes + 1)
    except OSError as error:
        raise error_type(f"Cannot read {path}: {cause_of(error)}.") from None
    if len(content) > limit_bytes:
        raise error_type(f"{path} is over the limit of {limit_bytes // 10**6} MB for such a file.")
    return content.decode("utf-8-sig", "surrogateescape")


def write_all(file: IO[bytes], content: bytes) -> None:
    while content:  # a full disk first takes a part, and only then refuses
        content = content[file.write(content) :]
