import os
import shutil
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import pillow_heif
import pytest
from PIL import ExifTags, Image

from helpers import LABELS
from servers import serving
from zsl_edge.serve import limits
from zsl_runtime.core.display import REASON_SENTENCES

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def under_a_sub_path(client, uploads_may_go=None):
    """The address of a reverse proxy that gives the server only what is under /tools/zsl/."""

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith("/tools/zsl/"):
                self.send_error(404)
                return
            if uploads_may_go and self.command == "POST":
                uploads_may_go.wait(120)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix("/tools/zsl")
            reply = client.request(self.command, path, content=body, headers=self.headers.items())
            self.send_response_only(reply.status_code)
            for header in reply.headers.items():
                self.send_header(*header)
            with suppress(ConnectionError):  # the page has withdrawn its request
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
        for width in (1280, 390) if path == "/" else ():
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not faults


def answers(page):
    page.locator(".answer").first.wait_for()
    page.locator(".waiting").last.wait_for(state="detached")
    return page.locator(".answer").all_inner_texts()


def classify(page):
    page.get_by_role("button", name="Classify").click()


def use_token(page, token):
    page.fill("#token", token)
    page.press("#token", "Enter")


def test_on_a_phone_it_shows_labels_and_then_boxes_on_a_turned_photo(browser, real, photos):
    scene = Image.open(photos / "wall.jpg").convert("RGB").resize((900, 600))
    scene.paste(Image.open(photos / "cat.jpg").resize((400, 280)), (480, 20))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    scene.transpose(Image.Transpose.ROTATE_90).save("turned.webp", exif=exif, quality=95)
    Path(MARKUP).write_text("no photo")
    with visiting(
        browser, str(real.base_url), viewport={"width": 320, "height": 640}, is_mobile=True
    ) as page:
        page.set_input_files("#files", ["turned.webp", photos / "wall.jpg", MARKUP])
        page.get_by_text("Type some labels first.").wait_for()
        page.fill("#labels", f"{MARKUP}\tcat\nrocket")
        classify(page)
        assert answers(page) == [MARKUP, "unknown", "error"]
        (wall,) = real.rows(photos / "wall.jpg", label=[f"{MARKUP}\tcat", "rocket"])
        reason = page.locator(".reason").inner_text()
        assert reason.startswith(REASON_SENTENCES[wall["reason"]])
        assert reason.endswith(f"The best fit is {wall['fit']:.2f}, and 0.50 is needed.")
        assert [text[:3] for text in page.locator(".unknown .caption").all_inner_texts()] == ["Fit", "Sco"]
        schema = real.get("/openapi.json").json()["components"]["schemas"]["Row"]
        assert schema["properties"]["reason"]["anyOf"][0]["enum"] == list(REASON_SENTENCES)
        assert page.locator(".name").last.inner_text() == MARKUP
        page.check("#multi_label")
        assert answers(page)[0] == page.locator(".box").inner_text() == MARKUP
        picture, box = (page.locator(part).first.bounding_box() for part in (".picture img", ".box"))
        assert picture["width"] / picture["height"] == pytest.approx(1.5, abs=0.02)
        shown = [
            (box[start] - picture[start]) / picture[size] for start, size in (("x", "width"), ("y", "height"))
        ]
        shown += [box[size] / picture[size] for size in ("width", "height")]
        (row,) = real.rows(Path("turned.webp"), label=[f"{MARKUP}\tcat", "rocket"], multi_label=True)
        assert shown == pytest.approx(row["tags"][0]["box"], abs=0.01)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_it_follows_a_server_that_stops_and_comes_back_otherwise(browser, small_encoder, cat):
    with ExitStack() as server:
        url = server.enter_context(serving(small_encoder, labels=["owl"], threshold=0)).base_url
        with visiting(browser, str(url)) as page:
            page.set_input_files("#files", cat)
            assert answers(page) == ["owl"] and page.is_hidden("#token")
            assert page.get_attribute("#labels", "placeholder").endswith("own 1 label")
            server.close()
            classify(page)
            page.get_by_text("The server cannot be reached.").wait_for()
            assert page.inner_text(".answer") != "owl"
            server.enter_context(
                serving(small_encoder, "sécret à", port=url.port, labels=["wren"], threshold=1)
            )
            page.get_by_text("Enter the server's token.").wait_for()
            use_token(page, "“sécret à”")
            page.get_by_text("That token is wrong. Try it without the quotation marks.").wait_for()
            use_token(page, "sécret à")
            assert answers(page) == ["unknown"]
            assert (page.inner_text("#notice"), page.input_value("#threshold")) == ("", "1")
            for slider in ("#threshold", "#min_confidence"):
                page.press(slider, "Home")
            assert answers(page) == ["wren"]
            page.get_by_text("Reset").click()
            assert answers(page) == ["unknown"]


def test_a_photo_that_cannot_be_sent_is_named_and_holds_up_no_other(browser, small_encoder, cat):
    for name in ("a.tiff", "gone.jpg", "removed.jpg", "slow.jpg"):
        (small := Image.open(cat).resize((96, 64))).save(name)
    pillow_heif.from_pillow(small).save("b.heic")
    os.truncate("slow.jpg", 20_000_000)  # more than the sockets' buffers hold
    Path("huge.jpg").touch()
    os.truncate("huge.jpg", limits.REQUEST_BYTES + 1)
    with (
        serving(small_encoder, closed_set=True) as client,
        under_a_sub_path(client, uploads_may_go := Event()) as url,
        visiting(browser, url) as page,
    ):
        page.fill("#labels", 'cat, dog, zebra,\nbicycle; "Bear, black"\nowl\ta bird, at night')
        names = ["cat", "dog", "zebra", "bicycle", "Bear, black", "owl"]
        assert page.locator("#read span").all_inner_texts() == names
        page.set_input_files(
            "#files", ["slow.jpg", "a.tiff", "removed.jpg", "gone.jpg", "huge.jpg", "b.heic"]
        )
        page.locator("figure", has_text="slow.jpg").locator("progress").wait_for()
        os.rename("gone.jpg", "renamed.jpg")
        page.locator("figure", has_text="removed.jpg").get_by_label("Remove").click()
        uploads_may_go.set()
        assert [answer in names for answer in answers(page)] == [True, True, False, False, True]
        gone, huge = page.locator(".error .details").all_inner_texts()
        assert "renamed" in gone and "64 MB" in huge
        assert page.inner_text("#notice") + page.inner_text("#message") == ""
        for picture in page.locator(".ok img").all():
            picture.scroll_into_view_if_needed()
            assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == small.width


def test_a_dropped_folder_gives_its_photos(browser, small, cat):
    if browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be made to drop a real folder")
    for name in ("card/10.jpg", "card/9.jpg", "card/more/a.JPG", "card/._9.jpg", "card/a.txt", "notes/a.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(cat, name)
    with visiting(browser, str(small.base_url)) as page:
        mouse = page.context.new_cdp_session(page)

        def drop(folder):
            data = {"items": [], "files": [os.path.abspath(folder)], "dragOperationsMask": 1}
            for kind in ("dragEnter", "dragOver", "drop"):
                mouse.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})

        drop("notes")
        page.get_by_text("holds no photo").wait_for()
        drop("card")
        assert "error" not in answers(page)
        assert page.locator(".name").all_inner_texts() == ["9.jpg", "10.jpg", "a.JPG"]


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
            use_token(page, "s3cret")
            assert answers(page) == ["error"]
            page.fill("#labels", "owl, wren,")
            page.set_input_files("#files", cat)
            assert answers(page)[0] in ("owl", "wren")

        with visiting(browser, url, "/docs", extra_http_headers={"Authorization": "Bearer s3cret"}) as page:
            page.get_by_text("Authorize").wait_for()
            for button in (".opblock-summary-control", ".try-out__btn", ".json-schema-form-item-add"):
                page.locator(button).first.click()
            page.set_input_files("input[type=file]", cat)
            for place, label in enumerate(("owl", "wren")):
                field = page.locator("[data-property-name=label]")
                field.locator(".json-schema-form-item-add").click()
                (typed := field.locator("input[type=text]").nth(place)).select_text()
                typed.press_sequentially(label)
                typed.press("Enter")  # or Swagger UI takes it only after a pause
            with page.expect_response("**/classify") as sent:
                page.click(".execute")
            assert {best["label"] for best in sent.value.json()[0]["top"]} == {"owl", "wren"}
