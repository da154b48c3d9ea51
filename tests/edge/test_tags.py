"""`multi_label`, with the real model, on photos that are pasted together."""

import csv
import json
import os
import shutil
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from skimage import data

import shapes
from clips import write_clip
from helpers import in_format_2, label_options, rows_of, run
from zsl_edge import Classifier, Encoder, ZslError
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE, NONE_EXAMPLES
from zsl_runtime.heads.examples.baked import write_examples

LABELS = ["cat", "cup", "person", "zebra", "pizza"]


def pasted(*parts):
    """On a wall. Each part is a photo and its corner, and takes a third of each side."""
    picture = Image.fromarray(data.brick()).convert("RGB").resize((600, 600))
    for photo, corner in parts:
        picture.paste(Image.fromarray(photo()).resize((200, 200)), corner)
    return picture


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    cat, cup, person = (data.chelsea, (400, 0)), (data.coffee, (0, 400)), (data.astronaut, (400, 400))
    for name, parts in {"all": [cat, cup, person], "cat": [cat], "cup": [cup], "wall": []}.items():
        pasted(*parts).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder("pretrained", windows=True)


@pytest.fixture
def tag(encoder, scenes):
    def row_of(name, labels=LABELS, region=None, **options):
        classifier = Classifier(labels, encoder=encoder, multi_label=True, **options)
        (row,) = classifier.classify(scenes / f"{name}.png" if isinstance(name, str) else name, region=region)
        return row

    return row_of


def names(row):
    return {tag.label for tag in row.tags}


def centre(row, label):
    x, y, width, height = next(tag.box for tag in row.tags if tag.label == label)
    assert 0 <= x < x + width <= 1.0001 and 0 <= y < y + height <= 1.0001
    return x + width / 2, y + height / 2


def test_each_thing_gets_a_tag_where_it_is(tag):
    row = tag("all")
    assert names(row) == {"cat", "cup", "person"}
    assert (row.status, row.label, row.fit) == ("ok", row.tags[0].label, row.tags[0].fit)
    assert [tag.fit for tag in row.tags] == sorted((tag.fit for tag in row.tags), reverse=True)
    assert [found.label for found in row.top[:3]] == [tag.label for tag in row.tags]
    for label, place in {"cat": (5 / 6, 1 / 6), "cup": (1 / 6, 5 / 6), "person": (5 / 6, 5 / 6)}.items():
        assert centre(row, label) == pytest.approx(place, abs=0.25)


def test_a_box_is_in_the_whole_picture_and_not_in_the_region(tag):
    assert centre(tag("all", region=(300, 0, 300, 300)), "cat") == pytest.approx((5 / 6, 1 / 6), abs=1 / 6)


def test_a_tag_does_not_depend_on_the_other_labels_or_on_the_cache(tag, scenes):
    among = tag("all", [*LABELS, "kitten", "no cat"], threshold=0).tags
    assert len(among) == len(LABELS) + 2
    for alone in (tag("all", ["cat"]), tag(Image.open(scenes / "all.png"), ["cat"])):
        assert alone.tags[0] in among


@pytest.mark.parametrize("shade", [None, 0, 255])
def test_an_empty_or_blank_picture_has_no_tag(shade, tag):
    row = tag("wall" if shade is None else Image.new("L", (64, 64), shade), [*LABELS, "animal"])
    assert (row.status, row.label, row.tags) == ("unknown", None, ())
    assert row.fit == row.top[0].score < 0.5


def test_a_label_that_fits_without_tags_is_a_tag(encoder, photos):
    labels = ["cat", "spaceflight", "brickwork"]
    plain, tagged = (
        Classifier(labels, encoder=encoder, multi_label=tags).classify(photos) for tags in (0, 1)
    )
    for one, several in zip(plain, tagged, strict=True):
        assert one.tags is None and one.label in {None, *names(several)}


def test_broad_and_negated_labels(tag):
    labels = ["animal", "vehicle", "no cat", "no zebra", "person without a cat", "cup without a cat"]
    assert names(tag("cat", labels)) == {"animal", "no zebra"}
    row = tag("cup", labels)
    assert names(row) == {"no cat", "no zebra", "cup without a cat"}
    assert {tag.label for tag in row.tags if tag.box} == {"cup without a cat"}


def test_the_thresholds_choose_among_the_same_tags(tag):
    every = tag("all", threshold=0).tags
    assert tag("all", threshold=every[1].fit).tags == every[:2]
    assert tag("all", min_confidence=every[1].fit).tags == every[:2]
    assert tag("all", threshold=1, closed_set=True, top_k=1).tags == every[:1]
    assert tag("all", top_k=1).tags == every[:3]


def examples(**folders):
    for name, pictures in folders.items():
        (folder := Path("examples", name.replace("none", "(none)"))).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            picture.save(folder / f"{number}.png")
    return "examples"


def views(photo):
    return [Image.fromarray(view) for view in (photo(), photo()[:, ::-1], photo()[30:-30, 30:-30])]


def test_none_examples_take_away_a_tag_for_what_is_always_there(tag):
    poster = examples(none=[pasted((data.chelsea, (400, down))) for down in (4, 8)])
    assert names(tag("cat", examples=poster)) == set()
    assert "cup" in names(tag("all", examples=poster))


def test_baked_none_examples_have_no_windows_and_still_take_the_tag_away(baked, scenes):
    poster = examples(none=[pasted((data.chelsea, (400, down))) for down in (4, 8)])
    shutil.copytree(baked.folder, "bundle", copy_function=os.link)
    none = np.stack([item.vector for item in Encoder("bundle").embed_images(poster)])
    write_examples(Path("bundle"), None, none)
    Path("bundle/manifest.json").unlink()
    files = baked.manifest.files | {NONE_EXAMPLES: record_of(Path("bundle", NONE_EXAMPLES))}
    BUNDLE.write(Path("bundle"), replace(baked.manifest, files=files))
    assert (
        next(Classifier(["cat"], bundle="bundle", multi_label=True).classify(scenes / "cat.png")).tags == ()
    )


def test_a_label_with_examples_is_found_small_only_if_its_name_tells(tag):
    folder = examples(cat=views(data.chelsea), zebra=views(data.coffee))
    assert "cat" in names(tag("all", examples=folder))
    (misnamed,) = tag(Image.fromarray(data.coffee()[5:]), ["cat", "zebra"], examples=folder).tags
    assert (misnamed.label, misnamed.box) == ("zebra", None)


def test_examples_with_several_tags_teach_each(tag):
    things = {"sku_1": data.chelsea, "sku_2": data.coffee, "sku_3": data.rocket}

    def side_by_side(*shown):
        return Image.fromarray(
            np.hstack([Image.fromarray(things[name]()).resize((224, 224)) for name in shown])
        )

    pairs = list(permutations(things, 2))
    folder = examples(**{name: [side_by_side(*pair) for pair in pairs if name in pair] for name in things})
    for pair in combinations(things, 2):
        assert names(tag(ImageOps.mirror(side_by_side(*pair)), None, examples=folder)) == set(pair)
    assert not tag("wall", None, examples=folder).tags


def test_examples_that_share_only_a_background_do_not_tag_it(tag):
    parts = {"cat": data.chelsea, "cup": data.coffee}
    corners = [(0, 0), (200, 200), (400, 200)]
    folder = examples(**{name: [pasted((photo, at)) for at in corners] for name, photo in parts.items()})
    found = [names(tag(scene, None, examples=folder)) for scene in ("all", "cat", "cup", "wall")]
    assert found == [{"cat", "cup"}, {"cat"}, {"cup"}, set()]


def test_a_trained_bundle_tags_seen_and_unseen_labels(fused, task):
    options = {"bundle": fused / "zsl-model", "attributes": task / "attributes.csv", "multi_label": True}
    rows = list(Classifier(shapes.CLASSES, **options).classify(sorted(task.glob("test/*/0.png"))))
    found = [Path(row.source).parent.name.lower().replace("_", " ") in names(row) for row in rows]
    assert np.mean(found) > 0.8


def test_a_baked_bundle_tags_as_the_pretrained_one_and_an_older_one_from_the_whole(baked, tag, scenes, notes):
    options = {"labels": ["cat", "rocket"], "bundle": baked.folder, "threshold": 0}
    (row,) = Classifier(**options, multi_label=True).classify(scenes / "cat.png")
    assert row.tags[0].box == tag("cat").tags[0].box

    shutil.copytree(baked.folder, "older", copy_function=os.link)
    Path("older/manifest.json").unlink()
    in_format_2(Bundle(Path("older"), baked.manifest))
    options["bundle"] = "older"
    plain, tagged = (
        next(Classifier(**options, multi_label=on).classify(scenes / "cat.png")) for on in (0, 1)
    )
    assert (tagged.fit, [tag.box for tag in tagged.tags]) == (plain.fit, [None, None])
    assert "Export it again" in notes.text


def test_a_shared_encoder_gains_windows_and_adapting_is_refused(tiny, photos):
    classifier = Classifier(LABELS, encoder=Encoder(tiny.folder), multi_label=True, threshold=0)
    assert all(tag.box for tag in next(classifier.classify(photos / "cat.jpg")).tags)
    with pytest.raises(ZslError, match="`adapt`"):
        classifier.classify(photos, adapt=True)


def test_each_tag_of_a_video_has_its_own_events_from_the_cache_too(encoder, scenes):
    order = ["wall", "wall", "cat", "cat", "all", "all", "cup", "cup"]
    write_clip("clip.mp4", [np.array(Image.open(scenes / f"{name}.png")) for name in order], rate=1)
    classifier = Classifier(["cat", "cup"], encoder=encoder, multi_label=True)
    events = list(classifier.classify("clip.mp4", events=True))
    assert [(row.label, row.time, row.end) for row in events] == [(None, 0, 2), ("cat", 2, 6), ("cup", 4, 8)]
    assert [len(row.tags) for row in events] == [0, 1, 1]
    cached = classifier.cached
    assert list(classifier.classify("clip.mp4", events=True)) == events
    assert classifier.cached == cached + len(order)


def test_the_command_writes_and_counts_every_tag_and_evaluate_reads_them(scenes):
    options = [*label_options(LABELS), "--multi-label", "--bundle", "pretrained"]
    result = run("classify", scenes, *options, "--output", "rows.csv")
    assert "4 rows: 3 labelled, 1 unknown" in result.stderr
    assert all(
        f"{count}  {label}\n" in result.stderr for label, count in [("cat", 2), ("cup", 2), ("person", 1)]
    )
    with open("rows.csv") as file:
        tags = [json.loads(row["tags"]) for row in csv.DictReader(file)]
    assert list(map(len, tags)) == [3, 1, 1, 0] and list(tags[0][0]) == ["label", "fit", "box"]

    Path("truth.csv").write_text(
        f"path,labels\n{scenes}/all.png,cat;cup;person\n{scenes}/cat.png,cat;zebra\n{scenes}/cup.png,\n"
        f"{scenes}/wall.png,\n{scenes}/gone.png,cat\n"
    )
    result = run("evaluate", "truth.csv", *options, "--json", "--report", "report.html")
    (found,) = rows_of(result)
    assert (result.returncode, found["errors"], found["images"], found["rejected"]) == (1, 1, 4, 50)
    assert [found[name] for name in ("precision", "recall", "f1")] == pytest.approx([0.8] * 3)
    by_label = {row["label"]: (row["images"], row["precision"], row["recall"]) for row in found["classes"]}
    assert [by_label[name] for name in LABELS] == [
        (2, 1, 1),
        (1, 0.5, 1),
        (1, 1, 1),
        (1, None, 0),
        (0, None, None),
    ]
    page = Path("report.html").read_text()
    assert f"{found['map']:.1f}" in page and page.count("<img") == 2
