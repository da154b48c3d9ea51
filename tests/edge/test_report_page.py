"""The report of `classify`, as it is used in a browser."""

import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import run, write_noise
from reports import ok, tagged, unknown, write_clip, write_report
from zsl_edge import Classifier
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.review import gallery

MARKUP = '</script><b>"x"'
WIDTHS = [1280, 390]
on_a_phone = pytest.mark.parametrize("width", WIDTHS[1:])


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context(offline=True) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture
def width():
    return WIDTHS[0]


@pytest.fixture
def page(tab, width):
    """The test fails if a script throws, the policy blocks, the network is asked, or the page is too wide."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda note: "Content Security" in note.text and faults.append(note.text),
        "request": lambda request: request.url.startswith("http") and faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": width, "height": 800})
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    for each in WIDTHS:
        tab.set_viewport_size({"width": each, "height": 800})
        assert tab.evaluate("localStorage.clear(), document.documentElement.scrollWidth") <= each
    assert not faults


@pytest.fixture
def saved(page, downloads):
    """Presses a button, and gives the file that arrives. Playwright hears of no such download in Firefox."""

    def save(button="#save", name="corrections.csv"):
        page.click(button)
        for _ in range(6000):
            files = list(downloads.iterdir())
            if (
                len(files) == 1
                and files[0].suffix not in (".part", ".crdownload")
                and files[0].stat().st_size
            ):
                Path("elsewhere").mkdir(exist_ok=True)
                return Path(shutil.move(files[0], Path("elsewhere", name)))
            page.wait_for_timeout(20)
        pytest.fail("nothing was downloaded")

    return save


def visit(page, path="report.html"):
    page.goto(Path(path).absolute().as_uri())
    page.select_option("#order", "run")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def double_click(target):
    if target.page.context.browser.browser_type.name == "chromium":
        target.dblclick()
    else:  # Playwright's two clicks reach Firefox as single ones
        target.click()
        target.dispatch_event("click", {"detail": 2})


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def shown_labels(page):
    return texts(page, "#cards .label")


def state(page):
    return [text for text in texts(page, "#state > *") if text]


def counts(page):
    return dict(zip(texts(page, "#counts span"), texts(page, "#counts b"), strict=True))


def choice(page, label):
    return page.locator(f'#choices [value="{label}"]')


def load(page, path):
    page.evaluate("document.getElementById('notice').replaceChildren()")
    page.set_input_files("#file", path)
    return page.locator("#notice:not(:empty)").inner_text()


def read_back(table):
    return {
        (os.path.relpath(path), label.name, time) for path, label, time, *_ in find_labelled_photos([table])
    }


def noise(count):
    return list(map(str, sorted(write_noise("in", count).iterdir())))


def test_a_run_gives_a_page_and_folders_that_both_serve_as_examples(photos, pretrained, page, saved):
    shutil.copytree(photos, "in")
    Path(os.fsdecode(b"in/<i>\xff.jpg")).write_text("no image")
    write_clip("in/clip.mp4", [Image.open(photos / f"{name}.jpg") for name in ("cat", "rocket")])
    labels = [f"--label={MARKUP}\tcat", "--label=rocket", "--label=../up\tastronaut"]
    result = run("classify", "in", *labels, "--report", "report.html", "--sort-into", "sorted")
    assert result.returncode == 1 and "Sorted 4 photos and 2 frames" in result.stderr

    visit(page)
    assert shown_labels(page) == ["../up", MARKUP, MARKUP, "rocket", "rocket", "(unknown)"]
    assert page.locator("#cards img[src^='data:image/jpeg']").count() == 6
    text = page.text_content("body")
    assert "<i>\\udcff.jpg" in text and f"{MARKUP}: 0:00.00 to 0:01.00" in text
    press(page, "a", "Enter")
    table = saved()
    assert {("in/clip.mp4", "rocket", 1), ("in/wall.jpg", "(none)", None)} < read_back(table)

    assert Path("sorted/(empty)/wall.jpg").read_bytes() == Path("in/wall.jpg").read_bytes()
    assert Path("sorted/rocket/clip.mp4-00001.000s.jpg").exists() and not Path("up").exists()
    for examples in ("sorted", table):
        again = Classifier({MARKUP: "cat", "rocket": "", "../up": "astronaut"}, examples=examples)
        assert again.seen[:3] == (MARKUP, "rocket", "../up")


def test_regions_are_drawn_dated_and_saved_with_their_boxes(page, saved, monkeypatch):
    monkeypatch.setattr(gallery, "_chosen", lambda rows, order: set())
    Image.fromarray(np.uint8([[0] * 50 + [255] * 50] * 50)).save("a.png")
    left, right = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1)
    write_report(
        [
            ok("a.png", "cat", region="=left", box=left, taken="2024-05-06T07:08:09"),
            ok("a.png", "dog", region="right", box=right, taken="2024-05-06T07:08:01"),
        ],
        ["cat", "dog"],
    )
    visit(page)
    page.select_option("#order", "taken")
    page.locator("#cards canvas").nth(1).wait_for()
    assert texts(page, ".name, .taken")[:2] == ["[right] a.png", "2024-05-06 07:08:01"]
    shot = Image.open(io.BytesIO(page.locator("#cards canvas").first.screenshot())).convert("L")
    assert shot.getpixel((shot.width // 4, shot.height // 2)) == 255
    press(page, "Enter", "Enter")
    found = {(photo.label.name, photo.region, photo.box) for photo in find_labelled_photos([saved()])}
    assert found == {("cat", "=left", left), ("dog", "right", right)}
    press(page, "a", "Delete")
    assert load(page, "elsewhere/corrections.csv") == "Loaded 2 rows from corrections.csv."


@on_a_phone
def test_the_counts_come_first_and_follow_the_corrections(page):
    paths = noise(5)
    rows = [ok(paths[0], "cat", 0.2), ok(paths[1], "cat", 1), ok(paths[2], "dog", 1)]
    write_report([*rows, unknown(paths[3], "empty"), unknown(paths[4], "empty")], ["cat", "dog", "fox"])
    visit(page)
    assert page.locator("#counts").bounding_box()["y"] < 400
    assert counts(page) == {"cat": "2", "dog": "1", "(unknown)": "2"}
    assert texts(page, ".tiles b") == ["3", "2", "1", "0", "0"]
    assert texts(page, "#cards .doubtful .figures") == ["confidence 0.18"]
    assert texts(page, "#choices button")[0] == "cat key 1"

    press(page, "3", "ArrowRight", "ArrowRight", "3", "0")
    assert counts(page) == {"fox": "2", "cat": "1", "dog": "1", "(none)": "1"}
    assert texts(page, "#filter [value^=label]") == ["(none) (1)", "cat (1)", "dog (1)", "fox (2)"]
    assert texts(page, ".tiles b") == ["4", "0", "0", "3", "0"] and texts(page, "#empty-count") == ["0"]
    page.locator("#counts button").first.click()
    assert shown_labels(page) == ["fox", "fox"]


def test_one_of_a_thing_has_no_plural(page):
    first, other = noise(2)
    Path("few.csv").write_text(f"source,label\n{other},cat")
    write_report([ok(first, "cat")], ["cat"], Path("few.csv"))
    visit(page)
    press(page, "Enter")
    assert "1 row, and 1 label to" in page.inner_text("body") and "with 1 label" in texts(
        page, ".tiles small"
    )
    assert state(page) == ["1 checked, 1 other example", "1 unsaved change"]


def test_corrections_outlast_reruns_with_other_labels_and_with_copied_tables(page, saved, monkeypatch):
    monkeypatch.setattr(gallery, "_chosen", lambda rows, order: {0})
    paths = noise(7)
    os.rename(paths[1], odd := os.fsdecode(b'in/#1 100%, "\xc3\xa9\xff".png'))
    paths[1] = odd
    rows = [ok(path, "cat") for path in paths]

    def rerun(labels, table=None, rows=rows):
        write_report(rows, labels, table)
        visit(page)
        return state(page)

    rerun(["cat", "dog"])
    page.locator("#cards canvas").nth(5).wait_for()  # read from their files
    press(page, "Enter", "2", "0", "1", "z", "l", *"=Fox", "Enter", "Shift+ArrowRight", "l", *"DO", "Enter")
    corrected = ["cat", "dog", "(none)", "=Fox", "dog", "dog"]
    assert shown_labels(page) == [*corrected, "cat"] and state(page) == ["6 checked", "6 unsaved changes"]
    table = saved()
    assert read_back(table) == set(zip(paths, corrected, 6 * [None], strict=False))
    assert "'=Fox" in [line["label"] for line in csv.DictReader(table.read_text("utf-8-sig").splitlines())]
    assert state(page) == ["6 checked"]

    page.locator("#cards figure").first.click()
    press(page, "2", "Delete")
    changed = ["dog", "cat", *corrected[2:], "cat"]
    labels = ["cat", "dog", "bird"]
    assert rerun(labels, Path(shutil.copy(table, "older.csv"))) == ["5 checked", "2 unsaved changes"]
    assert shown_labels(page) == changed
    table = saved()
    assert rerun(labels, Path("older.csv")) == ["5 checked"] and shown_labels(page) == changed

    table.write_text(table.read_text("utf-8").replace("(none)", "Bird"), "utf-8")  # by hand
    assert rerun(labels, table, rows[2:]) == ["4 checked, 1 other example"]
    assert shown_labels(page)[0] == "bird" and (paths[0], "dog", None) in read_back(saved())

    os.utime(paths[0], (0, 0))  # another photo under that name
    assert rerun(["day", "night", "cat"]) == ["0 checked"]
    page.click("#take-up")
    assert state(page)[0] == "4 checked"


def test_what_version_0_2_stored_and_saved_opens(page):
    paths = [f"/zsl-edge/gone/{name}.jpg" for name in "abc"]
    write_report([ok(path, "cat") for path in paths], ["cat", "dog", "bird"])
    visit(page)
    stored = {
        "added": ["fox"],
        "edits": [["fox", 1700000000000, ["lIz1fkDN"]], ["(none)", 1700000000001, ["Rwhjr/p2"]]],
    }
    key = 'zsl-edge corrections 2 ["cat","dog"]'
    page.evaluate("([key, job]) => localStorage.setItem(key, job)", [key, json.dumps(stored)])
    visit(page)
    assert shown_labels(page) == ["fox", "(none)", "cat"] and choice(page, "fox").count() == 1
    Path("old.csv").write_text(f"source,label,time\r\n{paths[2]},dog,\r\n", newline="")
    load(page, "old.csv")
    assert shown_labels(page) == ["fox", "(none)", "dog"]


def test_a_colleague_gets_the_corrections_from_a_copy_or_a_table(page, saved):
    paths, labels = noise(3), ["cat", MARKUP]
    write_report([ok(path, "cat") for path in paths], labels)
    visit(page)
    press(page, "2", "0")
    table, copy = saved(), saved("#save-page", "copy.html")
    page.evaluate("localStorage.clear()")
    shutil.rmtree("in")
    visit(page, copy)
    assert shown_labels(page) == [MARKUP, "(none)", "cat"] and state(page) == ["2 checked"]
    press(page, "v")
    assert "not on this computer" in page.inner_text("#view .note")
    assert page.locator("#view img").bounding_box()["width"] <= 256

    visit(page)
    assert load(page, table) == "Loaded 2 rows from corrections.csv." and state(page) == ["2 checked"]
    first, _, last = map(os.path.abspath, paths)
    edited = f'Checked in May\n\nLabel;Source\nCAT;"{first}"\n;\n"a;b";{last}\ncat;/other/{paths[1]}\n;x'
    Path("edited.csv").write_text(edited, "utf-8-sig")
    said = load(page, "edited.csv")
    assert "changed 1 checked row," in said and "Left out 1 line for pictures" in said
    assert "Left out 1 line with no label" in said and "1 new label, such as a;b" in said
    assert shown_labels(page) == ["cat", "(none)", "a;b"]
    for content, cause in [
        (f"source,label\n{first},bär".encode("cp1252"), "not UTF-8"),
        (b"cat\ndog", "needs the columns"),
        (f"source,label\n{first},fox\n{first},owl".encode(), "two labels"),
    ]:
        Path("bad.csv").write_bytes(content)
        assert cause in load(page, "bad.csv")
    page.click("#undo")
    assert shown_labels(page) == [MARKUP, "(none)", "cat"]


def test_a_copy_that_comes_back_has_the_latest_of_both_peoples_corrections(page, saved):
    write_report([ok(path, "cat") for path in noise(2)], ["cat", "dog", "fox"])
    visit(page)
    press(page, "2")
    sent, mine = saved("#save-page", "sent.html"), page.evaluate("({ ...localStorage })")
    page.evaluate("localStorage.clear()")
    visit(page, sent)
    press(page, "3", "3")
    saved()
    returned = saved("#save-page", "returned.html")

    page.evaluate("mine => void Object.assign(localStorage, mine)", mine)
    visit(page)
    saved()  # later than the colleague's work, but no new correction
    visit(page, returned)
    assert shown_labels(page) == ["fox", "fox"]
    press(page, "Enter")
    visit(page)
    assert shown_labels(page) == ["fox", "fox"]


@pytest.mark.parametrize("width", WIDTHS)
def test_a_label_goes_to_the_picture_that_was_meant(page):
    write_report([ok(path, "cat") for path in noise(6)], ["cat", "hot dog", "fox"])
    visit(page)
    cards = page.locator("#cards figure")
    cards.nth(0).click(position={"x": 36, "y": 36})  # beside the tick box
    cards.nth(1).click()
    double_click(cards.nth(2))
    assert page.inner_text("#position") == "3 of 6"
    double_click(choice(page, "fox"))
    assert shown_labels(page) == ["cat", "cat", "fox", "cat", "cat", "cat"]
    page.click("#forward")
    press(page, "l", *"dog", "Shift+Enter")
    page.click("#back")
    assert texts(page, "#caption .label") == ["dog"] and texts(page, "#choices [aria-pressed=true]") == [
        "dog key 4"
    ]
    page.click("#close")
    assert state(page)[-1] == "Labels go to the 2 ticked"
    choice(page, "hot dog").click()
    assert shown_labels(page) == ["hot dog", "hot dog", "fox", "cat", "dog", "cat"]

    cards.nth(2).click()
    for _ in range(3):  # the key is held
        page.keyboard.down("0")
    page.keyboard.up("0")
    assert shown_labels(page).count("(none)") == 1


def test_ticks_on_another_page_are_named(page):
    write_report(
        [ok(f"gone/{number}.jpg", "cat" if number < 60 else "dog") for number in range(62)], ["cat", "dog"]
    )
    visit(page)
    press(page, " ", "PageDown", " ")
    assert shown_labels(page) == ["dog", "dog"] and state(page)[-1] == "2 ticked, 1 on other pages"


@on_a_phone
def test_tags_are_shown_counted_corrected_and_saved_one_by_one(page, saved):
    paths, labels = noise(3), ["cat", "dog", MARKUP, *(f"thing {number}" for number in range(77))]
    rows = [tagged(paths[0], "dog", "cat"), tagged(paths[1], "dog"), tagged(paths[2])]
    write_report(rows, labels)
    visit(page)
    assert shown_labels(page) == ["cat, dog", "dog", "(unknown)"]
    assert counts(page) == {"dog": "2", "cat": "1", "(unknown)": "1"}
    page.locator(".magnify").first.click()
    page.locator("#view canvas").wait_for()
    assert texts(page, "#view .box") == ["cat", "dog"]
    assert texts(page, "#choices [aria-pressed=true]") == ["cat key 1", "dog key 2"]
    page.locator("#own-tags [value=dog]").click()
    choice(page, "thing 76").click()
    assert texts(page, "#view .box") == ["cat"]
    press(page, "Escape", "Enter", "2", "ArrowRight", "1", "3")
    corrected = ["cat, thing 76", "(none)", f"{MARKUP}, cat"]
    assert shown_labels(page) == corrected

    table = saved()
    page.evaluate("localStorage.clear()")
    write_report(rows, labels, table, tags=labels)
    visit(page)
    page.select_option("#filter", "label cat")
    assert shown_labels(page) == corrected[::2] and state(page) == ["3 checked"]


@on_a_phone
def test_a_sequence_is_one_card_and_its_empty_frames_teach_nothing(page, saved):
    paths, moved = noise(6), (0.5, 0.25, 0.25, 0.5)
    animal, wind = {"sequence": paths[0]}, {"sequence": paths[4]}
    rows = [unknown(paths[0], "empty", **animal), ok(paths[1], "cat", 0.5, **animal)]
    rows += [ok(paths[2], "cat", box=moved, **animal), ok(paths[3], "dog", 1, **animal)]
    write_report([*rows, *(unknown(path, "empty", **wind) for path in paths[4:])], ["cat", "dog", "fox"])
    visit(page)
    assert shown_labels(page) == ["cat", "(unknown)"]
    assert texts(page, ".sequence") == ["4 pictures: 1 (empty), 1 dog", "2 pictures"]
    assert texts(page, "#filter [value='label cat']") == ["cat (1 sequence)"]
    picture, box = (page.locator(part).first.bounding_box() for part in ("#cards img", "#cards .box"))
    sides = box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"]
    assert np.divide(sides, picture["width"]) == pytest.approx(moved, abs=0.01)

    press(page, "Enter", "Enter")
    assert [label for _, label, _ in sorted(read_back(saved()))] == ["cat", "cat", "dog", "(none)", "(none)"]
    page.locator(".magnify").first.click()
    page.locator("#frames button").first.click()
    assert os.path.basename(paths[0]) in page.inner_text("#caption")
    assert state(page)[-1] == "Labels go to the sequence"
    press(page, "3", "Escape")
    lines = list(csv.reader(saved().read_text().splitlines()))[1:]
    written = ["(empty)", "fox", "fox", "fox", "(none)", "(none)"]
    assert lines == [[os.path.abspath(path), label, ""] for path, label in zip(paths, written, strict=True)]
    page.uncheck("#grouped")
    assert shown_labels(page) == ["(unknown)", *written[1:]]

    press(page, "2", "0", "ArrowRight", "ArrowRight", "ArrowRight", "2")  # where the model saw wrongly
    page.check("#grouped")
    press(page, "1", "Enter")
    page.uncheck("#grouped")
    assert shown_labels(page) == ["cat", "(none)", "cat", "cat", "(none)", "dog"]
