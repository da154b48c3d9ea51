import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from helpers import LABELS
from servers import MULTIPART, multipart, png_that_claims, serving, status_on, wait_until
from zsl_edge.serve import limits, service
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.encoders.text import TextEncoder

JUNK = ("junk", b"x")


@contextmanager
def holding(owner, name, when=lambda *_: True):
    """Calls of that method wait until the end. Gives the list of those that have begun."""
    method, calls, go_on = getattr(owner, name), [], threading.Event()

    def held(*arguments):
        if when(*arguments):
            calls.append(arguments)
            go_on.wait(120)
        return method(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, held)
        try:
            yield calls
        finally:
            go_on.set()


def names(count):
    return [f"thing {number}" for number in range(count)]


@pytest.mark.parametrize(
    ("images", "fields", "status", "cause"),
    [
        ([JUNK] * 257, {}, 422, "256 images"),
        ([JUNK] * 129, {"region": ["a=0,0,1,1", "b=0,0,1,1"]}, 422, "258 images times regions"),
        ([JUNK], {"label": names(2001)}, 422, "2,001 labels are over the limit of 2,000"),
        ([JUNK], {"label": names(3000)}, 422, "2,000 labels"),
        ([JUNK], {"prompt": [f"{name} {{}}" for name in names(501)]}, 422, "2,004 labels times prompts"),
        ([JUNK], {"label": ["cat", "a" * 501]}, 422, "`label` 2: String should have at most 500"),
        ([JUNK], {"label": "a" * 100_000}, 422, "500 characters"),
        ([png_that_claims(16_000, 16_000)], {}, 413, "large.png: 16000 x 16000 pixels is over the limit"),
        ([png_that_claims(15_000, 15_000)] * 3, {}, 413, "500 megapixels"),
    ],
)
def test_a_request_past_a_limit_is_refused(small, images, fields, status, cause):
    reply = small.send_form(*images, **fields)
    assert reply.status_code == status and cause in reply.json()["detail"]


def test_a_crowd_of_requests_has_only_a_few_pictures_open(small_encoder, monkeypatch):
    monkeypatch.setattr("zsl_edge.serve.queue.allowed_cores", lambda: 1)
    with serving(small_encoder, labels=LABELS) as client, ThreadPoolExecutor(10) as others:
        with holding(service, "info_of") as calls:
            sent = [others.submit(client.rows, JUNK) for _ in range(10)]
            wait_until(lambda: len(calls) >= 3 and client.service.queue.held["requests"] == 10)
            client.get("/health")
            assert len(calls) == 3
        assert all(rows.result() for rows in sent)


def test_too_many_bytes_are_refused_before_they_are_sent(small):
    with small.begin(limits.REQUEST_BYTES + 1, "Expect: 100-continue") as connection:
        assert status_on(connection) == 413


def test_too_many_bytes_are_refused_in_chunks_and_to_a_client_that_reads_last(small, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_BYTES", 1_000_000)
    body = multipart(bytes(20_000_000))
    reply = small.post("/classify", content=iter([body]), headers={"Content-Type": MULTIPART})
    assert (reply.status_code, reply.json()) == (413, {"detail": "The request is over the limit of 1 MB."})
    with small.begin(len(body), "Connection: close") as connection:
        connection.sendall(body)
        assert status_on(connection) == 413


def test_a_reply_has_a_limit_too(small, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 1000)
    assert [small.send_form(*[JUNK] * count).status_code for count in (1, 20)] == [200, 413]


def test_a_full_queue_refuses_without_reading_and_recovers(small_encoder, cat):
    with serving(small_encoder, queue=2, labels=LABELS) as client, ThreadPoolExecutor() as others:
        with holding(ImageEncoder, "encode_all"):
            accepted = [others.submit(client.rows, cat) for _ in range(2)]
            wait_until(lambda: client.service.queue.held["requests"] == 2)
            with client.begin(1000) as connection:
                assert status_on(connection) == 503
            assert client.send_form(cat).headers["Retry-After"] == "1"
            assert client.get("/health").status_code == 200
        assert accepted[0].result() == accepted[1].result() == client.rows(cat)


def test_trickling_uploads_give_way_when_their_room_is_needed(small_encoder, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_BYTES", 400_000)
    monkeypatch.setattr(limits, "PAUSE_SECONDS", 60)
    body = multipart(bytes(200_000))
    with serving(small_encoder, queue=1, labels=LABELS) as client, ExitStack() as stack:
        slow = [stack.enter_context(client.begin(len(body))) for _ in range(4)]
        wait_until(lambda: len(client.service.queue.uploads) == 4)
        for connection in slow:
            connection.sendall(body[:90_000])
        wait_until(lambda: client.service.queue.held["bytes"] == 360_000)
        assert client.rows(JUNK)

        def is_let_in():
            for connection in slow:
                connection.sendall(b"\0")
            return client.send_form(("large", bytes(60_000))).status_code == 200

        wait_until(is_let_in)
        assert len(client.service.queue.uploads) == 3
        monkeypatch.setattr(limits, "PAUSE_SECONDS", 0.01)
        for connection in slow:
            connection.sendall(b"\0")
        assert list(map(status_on, slow)) == [408] * 4


def test_an_upload_that_keeps_its_pace_keeps_its_room(small_encoder, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_BYTES", 150_000)
    monkeypatch.setattr("zsl_edge.serve.body._GRACE_SECONDS", 60)
    body = multipart(bytes(100_000))
    with serving(small_encoder, labels=LABELS) as client, client.begin(len(body)) as first:
        first.sendall(body[:-10])
        wait_until(lambda: client.service.queue.held["bytes"] == len(body) - 10)
        assert client.send_form(("large", bytes(60_000))).status_code == 503
        first.sendall(body[-10:])
        assert status_on(first) == 200


def test_a_connection_too_many_closes_the_idlest_and_none_that_awaits_a_reply(
    small_encoder, cat, monkeypatch
):
    monkeypatch.setattr(limits, "CONNECTIONS", 8)
    body = multipart(cat.read_bytes())
    with serving(small_encoder, labels=LABELS) as client, ExitStack() as stack:
        with holding(ImageEncoder, "encode_all") as calls:
            (waiting := stack.enter_context(client.begin(len(body)))).sendall(body)
            wait_until(lambda: calls)
            stalled = stack.enter_context(client.begin(len(body), "Expect: 100-continue"))
            assert status_on(stalled) == 100
            idle = [stack.enter_context(client.connect()) for _ in range(8)]
            assert stalled.recv(1) == idle[0].recv(1) == b""
        assert status_on(waiting) == 200


def test_the_images_of_a_client_that_left_are_dropped(small, cat):
    one = multipart(cat.read_bytes()).removesuffix(b"--edge--\r\n")
    body = one * 100 + b"--edge--\r\n"
    with holding(ImageEncoder, "encode_all") as calls:
        with small.begin(len(body)) as connection:
            connection.sendall(body)
            wait_until(lambda: calls)
        small.get("/health")
    wait_until(lambda: not small.service.queue.held["requests"])
    assert 'zsl_edge_requests_total{path="/classify",status="499"} 1' in small.get("/metrics").text


def test_long_lists_of_labels_are_encoded_once_and_hold_up_nobody(small_encoder, cat, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_TEXTS", 101)
    with serving(small_encoder, labels=LABELS) as client, ThreadPoolExecutor(8) as others:
        with holding(TextEncoder, "encode", lambda _, labels, *rest: len(labels) > 100) as calls:
            long = [others.submit(client.rows, cat, label=names(101)) for _ in range(8)]
            wait_until(lambda: calls and client.service.queue.held["requests"] == 8)
            assert client.rows(cat) and client.rows(cat, label=["owl", "wren"])
            assert client.send_form(cat, label=names(102)).status_code == 503
        assert all(rows.result() for rows in long) and len(calls) == 1


def test_the_reference_states_every_limit():
    page = (Path(__file__).parents[3] / "docs/reference/http.md").read_text("utf-8")
    stated = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\d", page)}
    values = {value for value in vars(limits).values() if isinstance(value, int)}
    assert {value // 10**6 or value for value in values} <= stated
