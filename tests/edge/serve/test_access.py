import pytest

from helpers import LABELS
from servers import serving
from zsl_edge import ZslError
from zsl_edge.serve.listening import listen


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LocalHost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        (
            {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
            403,
        ),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "[::1"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ],
)
def test_without_a_token_only_this_machine_is_answered(small, headers, status):
    assert small.send_form(("photo", b"x"), headers=headers).status_code == status
    assert {small.get(path, headers=headers).status_code for path in ("/", "/metrics")} == {status}


def test_a_link_on_another_site_opens_the_page_but_its_form_is_refused(small):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert "frame-ancestors 'none'" in small.get("/", headers=headers).raise_for_status().headers.get(
        "Content-Security-Policy"
    )
    assert small.send_form(("photo", b"x"), headers=headers).status_code == 403


def test_a_token_guards_all_but_the_pages(small_encoder, cat):
    with serving(small_encoder, "s3cret", labels=LABELS) as client:
        for wrong in (b"", b"Bearer", b"Bearer s3cre", b"Bearer s3cret2", b"Basic s3cret", b"Bearer \xe9"):
            client.headers = {"Authorization": wrong}
            replies = (
                client.send_form(cat),
                client.send_form(cat, path="/embed"),
                *map(client.get, ("/metrics", "/health")),
            )
            assert {(reply.status_code, reply.headers["WWW-Authenticate"]) for reply in replies} == {
                (401, "Bearer")
            }
        for path in ("/", "/docs", "/openapi.json"):
            assert "s3cret" not in client.get(path).raise_for_status().text
        assert client.get("/healthz").raise_for_status().content == b""
        client.headers = {"Authorization": "bearer s3cret", "Host": "proxy.example", "X-Real-IP": "192.0.2.1"}
        assert client.rows(cat) and client.get("/health").json()["labels"] == len(LABELS)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "0"])
def test_no_other_address_is_bound_without_a_token(host):
    with pytest.raises(ZslError, match="Set ZSL_EDGE_TOKEN"):
        listen(host, 0, None)


def test_a_port_in_use_is_named():
    with listen("localhost", 0, None) as first, pytest.raises(ZslError, match="already in use"):
        listen("localhost", first.getsockname()[1], None)
