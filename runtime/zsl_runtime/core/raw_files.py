"""Writing to files that have no buffer."""

from typing import IO


def write_all(file: IO[bytes], content: bytes) -> None:
    while content:  # a full disk first takes a part, and only then refuses
        content = content[file.write(content) :]
