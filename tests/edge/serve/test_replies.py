import io
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from helpers import LABELS, write_noise
from servers import MULTIPART, multipart, serving
from zsl_edge import Classifier, DeviceError, Encoder
from zsl_edge.serve.forms import ClassifyForm
from zsl_edge.serve.server import Server
from zsl_runtime.cache.database import count_entries
from zsl_runtime.cache.vectors import IMAGES, store_path
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.pipeline.writers import jsonl_writer


def as_written(rows):
    write = jsonl_writer(lines := io.StringIO())
    for row in rows:
        write(row)
    written = map(json.loads, lines.getvalue().splitlines())
    return [row | {"source": Path(row["source"]).name} for row in written]


def test_concurrent_clients_get_the_rows_of_classify_and_leave_no_image_in_the_cache(
    real, classifier, photos
):
    Path("empty.jpg").touch()
    Path("cut.jpg").write_bytes((photos / "cat.jpg").read_bytes()[:3000])
    paths = [Path("cut.jpg"), *sorted(photos.iterdir()), Path("empty.jpg")]
    expected = as_written(classifier.classify(paths))
    assert [row["status"] for row in expected] == ["error", "ok", "ok", "ok", "unknown", "error"]
    cached = count_entries(store_path(IMAGES))
    with ThreadPoolExecutor(8) as clients:
        together = clients.submit(real.rows, *paths, label=LABELS)
        assert [row for (row,) in clients.map(lambda path: real.rows(path, label=LABELS), paths)] == expected
    assert together.result() == expected
    real.rows(*write_noise("new", 1, seed=18).iterdir(), label=LABELS)
    assert count_entries(store_path(IMAGES)) == cached


@pytest.mark.parametrize(
    ("fields", "options", "run_options"),
    [
        ({"top-k": 2, "threshold": 1, "closed_set": ""}, {"top_k": 2, "threshold": 1}, {}),
        ({"--min-confidence": 1, "closed-set": "on"}, {"min_confidence": 1, "closed_set": True}, {}),
        ({"multi_label": "true", "threshold": 0}, {"multi_label": True, "threshold": 0}, {}),
        (
            {"label": ["007", "é\ta dog"], "prompt": "{}"},
            {"labels": ["007", "é\ta dog"], "prompts": "{}"},
            {},
        ),
        ({"region": ["a=0,0,.5,1", "b=0,0,999,9"]}, {}, {"region": ["a=0,0,.5,1", "b=0,0,999,9"]}),
        ({"adapt": 1}, {}, {"adapt": True}),
    ],
)
def test_options_are_those_of_classify(small, small_encoder, photos, fields, options, run_options):
    paths = sorted(photos.iterdir())
    classifier = Classifier(encoder=small_encoder, **{"labels": LABELS} | options)
    assert small.rows(*paths, **fields) == as_written(classifier.classify(paths, **run_options))


def test_a_request_overrides_the_servers_options_and_keeps_its_examples(small_encoder, photos, cat):
    for name in ("cat", "rocket"):
        Path("few", name).mkdir(parents=True)
        shutil.copy(photos / f"{name}.jpg", Path("few", name))
    with serving(small_encoder, examples="few", top_k=1, closed_set=True) as client:
        assert [len(client.rows(cat, **fields)[0]["top"]) for fields in ({}, {"top_k": 5})] == [1, 2]
        classifier = Classifier(["dog"], encoder=small_encoder, examples="few", top_k=1)
        expected = as_written(classifier.classify(cat, region="0,0,.5,1"))
        assert client.rows(cat, label="dog", closed_set=False, region="0,0,.5,1") == expected
        assert client.post("/classify?top_k=2", files={"image": cat.read_bytes()}).json()[0]["top"][1]


def test_a_baked_bundle_serves_its_labels_and_explains_the_rest(baked, cat):
    with serving(Encoder(baked.folder)) as client:
        assert client.rows(cat)[0]["label"] == "cat"
        refusal = client.send_form(cat, label="owl").json()["detail"]
        assert "not among the labels baked" in refusal and refusal.endswith("can change that.")
        for text in (refusal, client.send_form(cat, prompt="{}").text, client.get("/openapi.json").text):
            assert "--" not in text and "zsl-edge export" not in text
        assert "no text encoder" in client.post("/embed", data={"text": "owl"}).json()["detail"]


def test_embeddings_come_in_order_with_errors_in_their_places(small, small_encoder, cat):
    parts = [("text", (None, "café")), ("image", cat.read_bytes()), ("text", (None, "")), ("image", b"x")]
    text, image, no_text, no_image = small.post("/embed", files=parts).json()
    assert text == {"vector": small_encoder.embed_texts("café")[0].tolist(), "error": None}
    assert np.array_equal(image["vector"], next(small_encoder.embed_images(cat)).vector)
    assert no_text == {"vector": None, "error": '"" has no words.'}
    assert no_image["vector"] is None and "not an image" in no_image["error"]
    as_curl_does = {"Content-Type": "application/x-www-form-urlencoded"}
    assert small.post("/embed", content="text=café", headers=as_curl_does).json() == [text]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"labels": "cat"}, "Did you mean `label`?"),
        ({"classes": "labels.txt"}, "opens nothing that a client names"),
        ({"sort-into": "folder"}, "opens nothing that a client names"),
        ({"fast": "true"}, "when the server starts"),
        ({"events": "true"}, "is for videos"),
        ({"top_k": "many"}, "`top_k`: Input should be a valid integer"),
        ({"top_k": [1, 2]}, "takes one value"),
        ({"threshold": "nan"}, "from 0 to 1"),
        ({"label": ["cat", "Cat."]}, "look the same"),
        ({"prompt": "a photo"}, "needs {}"),
        ({"region": "1,2,3"}, "four numbers"),
        ({"adapt": 1, "multi_label": 1}, "cannot go with"),
        ({"adapt": 1, "preview": 1}, "cannot go with"),
    ],
)
def test_a_mistake_is_named(small, cat, fields, cause):
    reply = small.send_form(cat, **fields)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_a_request_of_the_wrong_shape_is_told_the_right_one(small, real, cat):
    cut_off = multipart(cat.read_bytes())[:-100]
    replies = {
        "no `image`": small.post("/classify"),
        "no `image` or `text`": small.post("/embed"),
        "Send multipart/form-data": small.post("/classify", json={"image": "cat.jpg"}),
        "cut off": small.post("/classify", content=cut_off, headers={"Content-Type": MULTIPART}),
        "takes text, not a file": small.post("/classify", files={"label": b"cat"}),
        "no labels of its own": real.send_form(cat),
    }
    for cause, reply in replies.items():
        assert reply.status_code in (415, 422) and cause in reply.json()["detail"]


@given(
    st.dictionaries(st.sampled_from([*ClassifyForm.model_fields, "", "é"]), st.text(max_size=8), max_size=2)
)
def test_no_fields_break_the_server(small, fields):
    assert small.send_form(("photo", b"x"), **fields).status_code in (200, 422)


@given(st.integers(0, 110), st.integers(0, 20), st.binary(max_size=4))
def test_no_damage_to_a_form_breaks_the_server(small, start, length, inserted):
    body = multipart(b"x" * 20)
    damaged = body[:start] + inserted + body[start + length :]
    assert small.post("/classify", content=damaged, headers={"Content-Type": MULTIPART}).status_code in (
        200,
        422,
    )


def test_nothing_that_a_client_names_is_opened(small, cat):
    with socket.create_server(("127.0.0.1", 0)) as camera:
        url = f"http://127.0.0.1:{camera.getsockname()[1]}/cat.jpg"
        for name in (str(cat), url):
            for path in ("/classify", "/embed"):
                assert "opens no path or URL" in small.send_form(path=path, image=name).json()["detail"]
            lists = [name, f"#EXTM3U\n#EXTINF:1,\n{name}\n", f"ffconcat version 1.0\nfile '{name}'\n", ""]
            rows = small.rows(*((name, content.encode()) for content in lists))
            assert [(row["source"], row["status"]) for row in rows] == [(name, "error")] * 4
        camera.setblocking(False)
        with pytest.raises(BlockingIOError):
            camera.accept()


def test_metrics_count_without_a_series_for_each_path_or_label(small_encoder, cat):
    with serving(small_encoder, closed_set=True) as client:
        client.rows(cat, ("bad", b"x"), label="secret")
        assert [client.get(path).status_code for path in ("/secret", "/secrets")] == [404, 404]
        text = client.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {
        (sample.name.removeprefix("zsl_edge_"), *sample.labels.values()): sample.value for sample in samples
    }
    assert values["requests_total", "/classify", "200"] == values["request_seconds_count", "/classify"] == 1
    assert values["rows_total", "ok"] == values["rows_total", "error"] == 1
    assert values["requests_total", "other", "404"] == 2 and values["queue_size", "requests"] == 0
    assert "secret" not in text


@pytest.mark.parametrize("media_type", ["image/jpeg", "application/x-www-form-urlencoded", None])
def test_an_image_may_be_the_whole_body(small, cat, media_type):
    raw = {"content": cat.read_bytes(), "headers": {"Content-Type": media_type} if media_type else {}}
    upload = "image", cat.read_bytes()
    assert small.post("/classify?label=owl&label=é", **raw).json() == small.rows(upload, label=["owl", "é"])
    assert small.post("/embed", **raw).json() == small.send_form(upload, path="/embed").json()


def test_no_success_makes_a_failed_device_healthy(small_encoder, cat, monkeypatch):
    def fail(*_):
        raise DeviceError("cuda:0 stopped working.")

    monkeypatch.setattr(Server, "on_tick", uvicorn.Server.on_tick)  # so that it stays to be asked
    with serving(small_encoder, labels=LABELS) as client:
        assert client.get("/health").json()["status"] == "ok"
        with monkeypatch.context() as patch:
            patch.setattr(ImageEncoder, "encode_all", fail)
            reply = client.send_form(cat)
        assert (reply.status_code, reply.json()) == (500, {"detail": "cuda:0 stopped working."})
        assert client.post("/embed", data={"text": "owl"}).status_code == 200 and client.rows(cat)
        assert [client.get(path).status_code for path in ("/health", "/healthz")] == [503, 503]
