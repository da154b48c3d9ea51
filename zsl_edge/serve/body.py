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

HOW_TO_UPLOAD = "Upload an image as a file with a name, as in: curl -F image=@photo.jpg"


class Upload(io.BytesIO):
    """An open file, as `Classifier` takes one. Its name becomes the row's `source`, and is never opened."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__(content)
        self.name = name


Fields = list[tuple[str, str | Upload]]


async def read_fields(request: Request, ticket: Ticket) -> Fields:
    """Those of the query, then the form's.

    While it uploads, a request holds only the bytes that have come, so slow clients cannot fill the queue.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_multipart = media_type == "multipart/form-data"
    most_bytes = limits.REQUEST_BYTES if is_multipart else _LONGEST_URLENCODED_BYTES
    _check_size(announced := int(request.headers.get("content-length", 0)), limits.REQUEST_BYTES)
    if not is_multipart and media_type != "application/x-www-form-urlencoded" and (media_type or announced):
        raise HTTPException(415, f"Send multipart/form-data. {HOW_TO_UPLOAD}")
    ticket.queue.check_room("requests", 1)
    ticket.queue.check_room("bytes", announced)
    async with aclosing(_chunks(request, ticket, most_bytes)) as chunks:
        fields = await (_multipart(request, chunks) if is_multipart else _urlencoded(chunks))
    fields = [*request.query_params.multi_items(), *fields]
    # Forms send the boxes that were left empty. An empty text must keep its place among the results.
    return [(name, value) for name, value in fields if value != "" or name == "text"]


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise HTTPException(413, f"The request is over the limit of {most_bytes / 1e6:g} MB.")


async def _chunks(request: Request, ticket: Ticket, most_bytes: int) -> AsyncGenerator[bytes, None]:
    deadline, stream = time.monotonic() + limits.UPLOAD_SECONDS, request.stream()
    while True:
        with anyio.move_on_after(min(limits.PAUSE_SECONDS, deadline - time.monotonic())) as wait:
            chunk = await anext(stream, None)
        if wait.cancelled_caught:
            raise HTTPException(
                408,
                f"An upload may take {limits.UPLOAD_SECONDS} seconds, and pause for {limits.PAUSE_SECONDS}.",
            )
        if chunk is None:
            return
        _check_size(ticket.taken["bytes"] + len(chunk), most_bytes)
        ticket.take("bytes", len(chunk))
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


async def _urlencoded(chunks: AsyncGenerator[bytes, None]) -> Fields:
    """Starlette's parser would read what `curl -d text=café` sends as Latin-1."""
    content = b"".join([chunk async for chunk in chunks])
    try:
        return [*parse_qsl(content.decode(), True, errors="strict", max_num_fields=_MOST_FIELDS)]
    except ValueError as error:
        raise _unreadable("It is not UTF-8." if isinstance(error, UnicodeError) else f"{error}.") from None


def _unreadable(cause: str) -> HTTPException:
    return HTTPException(
        422,
        f"The form cannot be read. {cause} It may have {limits.IMAGES} images, and {limits.TEXTS:,} labels "
        f"or texts of {limits.TEXT_CHARACTERS} characters. {HOW_TO_UPLOAD}",
    )
