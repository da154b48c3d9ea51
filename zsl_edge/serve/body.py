"""A request's body to its fields, within the limits on size and time."""

import io
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import parse_qsl

import anyio
from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser

from zsl_edge.serve import limits
from zsl_edge.serve.queue import Ticket

_MOST_FIELDS = limits.TEXTS + limits.IMAGES + 100  # labels, regions and the other options
_LONGEST_FIELD_BYTES = 64 * 1024
_LONGEST_URLENCODED_BYTES = 4_000_000  # it is parsed in one go, while all other requests wait
_URLENCODED = "application/x-www-form-urlencoded"
_GRACE_SECONDS = 1  # by which an upload may fall behind its pace

HOW_TO_UPLOAD = "Upload an image as a file with a name, as in: curl -F image=@photo.jpg"


class Upload(io.BytesIO):
    """An open file, as `Classifier` takes one. Its name becomes the row's `source`, and is never opened."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self.name = name


Fields = list[tuple[str, str | Upload]]


async def read_fields(request: Request, ticket: Ticket) -> Fields:
    """Reads the fields of the query, and then those of the body, which is a form or one image.

    While it uploads, a request holds only the bytes that have come, so slow clients cannot fill the queue.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    _check_size(announced := int(request.headers.get("content-length", 0)), limits.REQUEST_BYTES)
    if media_type == "application/json" or media_type.startswith("text/"):
        raise HTTPException(415, f"Send multipart/form-data, or an image as the whole body. {HOW_TO_UPLOAD}")
    ticket.queue.make_room("requests", 1)
    ticket.queue.make_room("bytes", announced)
    async with aclosing(_chunks(request, ticket)) as chunks:
        if media_type == "multipart/form-data":
            fields = await _multipart(request, chunks)
        else:
            fields = _plain(b"".join([chunk async for chunk in chunks]), media_type)
    fields = [*request.query_params.multi_items(), *fields]
    # Forms send the boxes that were left empty. An empty text must keep its place among the results.
    return [(name, value) for name, value in fields if value != "" or name == "text"]


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise HTTPException(413, f"The request is over the limit of {most_bytes / 1e6:g} MB.")


async def _chunks(request: Request, ticket: Ticket) -> AsyncGenerator[bytes, None]:
    """An upload keeps its pace if, at that rate, all that it has sent would have come within the time limit.

    So a steady one always does, and one that sends much and then trickles is soon behind.
    """
    stream, started = request.stream(), time.monotonic()
    deadline, due = started + limits.UPLOAD_SECONDS, started + _GRACE_SECONDS
    while True:
        seconds = min(limits.PAUSE_SECONDS, deadline - time.monotonic())
        with anyio.move_on_after(seconds) as wait, ticket.awaiting_bytes(due, wait.cancel):
            chunk = await anext(stream, None)
        if wait.cancel_called:
            raise HTTPException(
                408,
                f"An upload may take {limits.UPLOAD_SECONDS} seconds, and pause for {limits.PAUSE_SECONDS}. "
                "It may not stall while others need its place in the queue.",
            )
        if not chunk:
            return
        _check_size(size := ticket.taken["bytes"] + len(chunk), limits.REQUEST_BYTES)
        ticket.take("bytes", len(chunk))
        due = min(due + limits.UPLOAD_SECONDS * len(chunk) / size, time.monotonic() + _GRACE_SECONDS)
        yield chunk


class _Parser(MultiPartParser):
    spool_max_size = limits.REQUEST_BYTES  # so that no photo is written to disk
    has_ended = False

    def on_end(self) -> None:
        self.has_ended = True


async def _multipart(request: Request, chunks: AsyncGenerator[bytes, None]) -> Fields:
    parser = _Parser(
        request.headers,
        chunks,
        max_files=limits.IMAGES,
        max_fields=_MOST_FIELDS,
        max_part_size=_LONGEST_FIELD_BYTES,
    )
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise _unreadable(error.message) from None
    fields: Fields = [
        (name, value if isinstance(value, str) else Upload(value.filename or "", value.file.read()))
        for name, value in form.multi_items()
    ]
    await form.close()
    if not parser.has_ended:
        raise _unreadable("It is cut off before its last boundary.")
    return fields


def _plain(content: bytes, media_type: str) -> Fields:
    """curl and urllib call any body URL-encoded. But such a form has no zero byte, and images have."""
    if content and (media_type != _URLENCODED or b"\0" in content):
        return [("image", Upload("image", content))]
    _check_size(len(content), _LONGEST_URLENCODED_BYTES)
    try:  # Starlette's parser would read what `curl -d text=café` sends as Latin-1
        return [*parse_qsl(content.decode(), True, errors="strict", max_num_fields=_MOST_FIELDS)]
    except ValueError as error:
        raise _unreadable("It is not UTF-8." if isinstance(error, UnicodeError) else f"{error}.") from None


def _unreadable(cause: str) -> HTTPException:
    return HTTPException(
        422,
        f"The form cannot be read. {cause} It may have {limits.IMAGES} images, and {limits.TEXTS:,} labels "
        f"or texts of {limits.TEXT_CHARACTERS} characters. {HOW_TO_UPLOAD}",
    )
