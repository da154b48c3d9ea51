"""Posts each row as JSON. The address is a secret, so it goes through no proxy and into no message."""

import http.client
from base64 import b64encode
from contextlib import closing
from urllib.parse import quote, unquote_to_bytes, urlsplit, urlunsplit

from zsl_edge.watch.row_file import encoded
from zsl_edge.watch.sender import Sender, note
from zsl_runtime.core.errors import ZslError
from zsl_runtime.pipeline.rows import Row

TIMEOUT_SECONDS = 10.0
_PASSING = (408, 425, 429)  # of the statuses below 500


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

    def _send(self, item: Row | None) -> None:
        if item is None:
            return
        status = self._post(encoded(item).rstrip())
        if status >= 500 or status in _PASSING:
            raise ZslError(f"it answers {status}")
        refusal = status if status >= 300 else None
        if refusal and refusal != self._refusal:
            hint = " Give the address that it redirects to." if refusal < 400 else ""
            note(f"The webhook answers {refusal}. Rows that it refuses are not sent again.{hint}")
        self._refusal = refusal

    def _post(self, body: bytes) -> int:
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        host, port = str(self._url.hostname), self._url.port or kind.default_port
        try:
            with closing(kind(host, port, timeout=TIMEOUT_SECONDS)) as connection:
                connection.request("POST", self._target, body, self._headers)
                with connection.getresponse() as response:
                    return response.status
        except (http.client.HTTPException, UnicodeError):  # their messages quote the address or the reply
            raise ZslError("it gives no HTTP reply") from None
