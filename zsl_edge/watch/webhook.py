"""Posts each row as JSON. The address is a secret, so it goes through no proxy and into no message."""

import http.client
import time
from base64 import b64encode
from contextlib import closing, suppress
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import quote, unquote_to_bytes, urlsplit, urlunsplit

from zsl_edge.watch.row_file import encoded
from zsl_edge.watch.sender import BusyError, Sender, note
from zsl_runtime.core.errors import ZslError
from zsl_runtime.pipeline.rows import Row

TIMEOUT_SECONDS = 10.0
_PASSING = (408, 425, 429)  # of the statuses below 500
_LONGEST_PAUSE_SECONDS = 3600
_TRIES_IN_TURN = 3  # before a later row may go first
_MOST_OVERTAKEN = 5  # fewer would give up good rows where a server fails at random


class _ServerError(ZslError):
    """A 5xx, which may be about the server or about one row."""


class Webhook(Sender[Row]):
    def __init__(self, address: str) -> None:
        super().__init__("the webhook")
        self._url = url = urlsplit(address)
        target = urlunsplit(("", "", url.path or "/", url.query, ""))
        self._target = quote(target, "%/?=&:@!$'()*+,;[]", errors="surrogateescape")
        self._headers = {"Content-Type": "application/json", "User-Agent": "zsl-edge"}
        if url.username is not None:
            login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login).decode()}"
        self._refusal: int | None = None
        self._failures = self._overtaken = 0  # of the row whose turn it is
        self._trial = 0  # the place in the queue of the next row to try out of turn

    def _send(self, item: Row | None) -> None:
        """A row that keeps failing is given up only once the server has taken several others in between."""
        if item is None:
            return
        try:
            self._post(item)
        except _ServerError as error:
            self._failures += 1
            if self._overtaken < _MOST_OVERTAKEN:
                self._overtaken += self._failures >= _TRIES_IN_TURN and self._sends_a_later_row()
                raise
            self._refused += 1
            note(f"The webhook takes other rows, but for one of {item.source} {error}. That is given up.")
        self._failures = self._overtaken = self._trial = 0

    def _sends_a_later_row(self) -> bool:
        with self._lock:
            if not self._waiting:
                return False
            self._trial = self._trial if self._trial < len(self._waiting) else 0
            later = self._waiting[self._trial]
        try:
            is_taken = self._post(later)
        except _ServerError:
            self._trial += 1
            return False
        with self._lock, suppress(ValueError):  # a full queue may have dropped it meanwhile
            self._waiting.remove(later)
        self._sent += 1
        return is_taken

    def _post(self, row: Row) -> bool:
        """False if it is refused for good."""
        status, retry_after = self._request(encoded(row).rstrip())
        if status >= 500 or status in _PASSING:
            if (seconds := _seconds_of(retry_after)) is not None:
                raise BusyError(f"it answers {status}", min(seconds, _LONGEST_PAUSE_SECONDS))
            raise (_ServerError if status >= 500 else ZslError)(f"it answers {status}")
        refusal = status if status >= 300 else None
        if refusal and refusal != self._refusal:
            hint = " Give the address that it redirects to." if refusal < 400 else ""
            note(f"The webhook answers {refusal}. Rows that it refuses are not sent again.{hint}")
        self._refusal = refusal
        self._refused += bool(refusal)
        return not refusal

    def _request(self, body: bytes) -> tuple[int, str]:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        host, port = str(self._url.hostname), self._url.port or kind.default_port
        try:
            with closing(kind(host, port, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request("POST", self._target, body, self._headers)
                with connection.getresponse() as response:
                    return response.status, response.getheader("Retry-After", "").strip()
        except (http.client.HTTPException, UnicodeError):  # their messages quote the address or the reply
            raise ZslError("it gives no HTTP reply") from None


def _seconds_of(retry_after: str) -> float | None:
    """The header holds a number of seconds, or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return mktime_tz(date) - time.time()
    return None
