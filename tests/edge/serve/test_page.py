from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from helpers import LABELS
from servers import serving

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def visiting(browser, client, path="/", **device):
    """It fails the test if a script throws, the policy blocks anything, or another host is asked."""
    faults, url = [], str(client.base_url)
    with browser.new_context(**device) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
        page.on("request", lambda request: url in request.url or faults.append(request.url))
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
    with visiting(browser, real, viewport={"width": 320, "height": 640}, is_mobile=True) as page:
        page.set_input_files("#files", ["turned.jpg", photos / "wall.jpg", MARKUP])
        page.get_by_text("Type some labels first.").wait_for()
        page.fill("#labels", f"{MARKUP}\tcat\nrocket")
        page.get_by_role("button", name="Classify").click()
        assert answers(page) == [MARKUP, "unknown", "error"]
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


def test_it_takes_a_token_and_dropped_photos_and_so_do_the_docs(browser, small_encoder, cat):
    with serving(small_encoder, "s3cret", labels=LABELS, closed_set=True) as client:
        with visiting(browser, client) as page:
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

        with visiting(
            browser, client, "/docs", extra_http_headers={"Authorization": "Bearer s3cret"}
        ) as page:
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
