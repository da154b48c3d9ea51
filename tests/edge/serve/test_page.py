from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from PIL import ExifTags, Image

from helpers import LABELS
from servers import serving
from zsl_runtime.core.display import REASON_SENTENCES

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def under_a_sub_path(client):
    """The address of a reverse proxy that gives the server only what is under /tools/zsl/."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith("/tools/zsl/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/tools/zsl")
            reply = client.request(self.command, path, content=body, headers=self.headers.items())
            self.send_response_only(reply.status_code)
            for header in reply.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}/tools/zsl"
        finally:
            proxy.shutdown()


@contextmanager
def visiting(browser, url, path="/", **device):
    """It fails the test if a script throws, the policy blocks anything, or a request leaves `url`."""
    faults = []
    with browser.new_context(**device) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:")) or faults.append(request.url)
        )
        page.goto(url + path)
        yield page
    assert not faults


def answers(page):
    page.locator(".answer").first.wait_for()
    page.locator(".waiting").last.wait_for(state="detached")
    return page.locator(".answer").all_inner_texts()


def test_on_a_phone_it_shows_labels_and_then_boxes_on_a_turned_photo(browser, real, photos):
    scene = Image.open(photos / "wall.jpg").convert("RGB").resize((900, 600))
    scene.paste(Image.open(photos / "cat.jpg").resize((400, 280)), (480, 20))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    scene.transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=95)
    Path(MARKUP).write_text("no photo")
    with visiting(
        browser, str(real.base_url), viewport={"width": 320, "height": 640}, is_mobile=True
    ) as page:
        page.set_input_files("#files", ["turned.jpg", photos / "wall.jpg", MARKUP])
        page.get_by_text("Type some labels first.").wait_for()
        page.fill("#labels", f"{MARKUP}\tcat\nrocket")
        page.get_by_role("button", name="Classify").click()
        assert answers(page) == [MARKUP, "unknown", "error"]
        (wall,) = real.rows(photos / "wall.jpg", label=[f"{MARKUP}\tcat", "rocket"])
        assert page.locator(".reason").inner_text() == REASON_SENTENCES[wall["reason"]]
        schema = real.get("/openapi.json").json()["components"]["schemas"]["Row"]
        assert schema["properties"]["reason"]["anyOf"][0]["enum"] == list(REASON_SENTENCES)
        assert page.locator(".name").last.inner_text() == MARKUP
        page.check("#tags")
        assert answers(page)[0] == page.locator(".box").inner_text() == MARKUP
        picture, box = (page.locator(part).first.bounding_box() for part in (".picture img", ".box"))
        assert picture["width"] / picture["height"] == pytest.approx(1.5, abs=0.02)
        shown = [
            (box[start] - picture[start]) / picture[size] for start, size in (("x", "width"), ("y", "height"))
        ]
        shown += [box[size] / picture[size] for size in ("width", "height")]
        (row,) = real.rows(Path("turned.jpg"), label=[f"{MARKUP}\tcat", "rocket"], multi_label=True)
        assert shown == pytest.approx(row["tags"][0]["box"], abs=0.01)
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_behind_a_proxy_it_takes_a_token_and_dropped_photos_and_so_do_the_docs(browser, small_encoder, cat):
    with (
        serving(small_encoder, "s3cret", labels=LABELS, closed_set=True) as client,
        under_a_sub_path(client) as url,
    ):
        with visiting(browser, url) as page:
            dropped = page.evaluate_handle(
                """bytes => {
                    const data = new DataTransfer();
                    data.items.add(new File([new Uint8Array(bytes)], "cat.jpg"));
                    return data;
                }""",
                list(cat.read_bytes()[:10]),
            )
            page.dispatch_event("body", "drop", {"dataTransfer": dropped})
            page.get_by_text("Enter the server's token.").wait_for()
            page.fill("#token", "s3cret")
            page.press("#token", "Enter")
            assert answers(page) == ["error"]
            page.fill("#labels", "owl, wren,")
            page.set_input_files("#files", cat)
            assert answers(page)[0] in ("owl", "wren")

        with visiting(browser, url, "/docs", extra_http_headers={"Authorization": "Bearer s3cret"}) as page:
            page.get_by_text("Authorize").wait_for()
            for button in (".opblock-summary-control", ".try-out__btn", ".json-schema-form-item-add"):
                page.locator(button).first.click()
            page.set_input_files("input[type=file]", cat)
            for label in ("owl", "wren"):
                field = page.locator("[data-property-name=label]")
                field.locator(".json-schema-form-item-add").click()
                field.locator("input[type=text]").last.fill(label)
            with page.expect_response("**/classify") as sent:
                page.click(".execute")
            assert {best["label"] for best in sent.value.json()[0]["top"]} == {"owl", "wren"}
