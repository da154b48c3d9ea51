import re
import string
import textwrap
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from web_cameras import write_certificate
from zsl_edge import ZslError
from zsl_edge.watch.config import read_site
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.addresses import location
from zsl_runtime.pipeline.options import Options

DOOR = "cameras:\n  door:\n    source: rtsp://admin:s3cret@door.invalid/1\n    labels: [cat]\n"
DOUBLING = "x-0: &a0 {}\n" + "".join(f"x-{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40))


def site_of(text, name="cameras.yaml"):
    Path(name).write_text(textwrap.dedent(text), "utf-8")
    return read_site(Path(name))


def labels_of(view):
    return [label.removesuffix("\t") for label in view.options.labels]


def test_paths_start_at_the_file_and_a_region_inherits(tmp_path, monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "007")
    Path("site/few/open").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save("site/few/open/1.png")
    Path("site/birds.txt").write_text("robin\nwren")
    site = site_of(
        """
        output: events.jsonl
        mqtt: {host: 127.0.0.1, password: ${MQTT_PASSWORD}}
        x-quick: &quick {fps: 4, threshold: 0.7}
        cameras:
          007:
            <<: *quick
            source: http://camera.invalid/snapshot.jpg
            threshold: ${UNSET_THRESHOLD:-0.6}
            labels: [no, on, 007, 1.10, null, "$${x}"]
            regions:
              door: {box: [0.5, 0, 0.5, 1], examples: few, fps: 0.5}
              no: {box: "10, 20, 30, 40", labels: birds.txt, multi_label: yes}
              yes: {box: [0, 0, 1, 1], labels: {1: a parcel, 2: a van, off: }}
        """,
        "site/cameras.yaml",
    )
    door, birds, described = site.views
    assert (site.output, site.broker.password) == (tmp_path / "site/events.jsonl", "007")
    assert [view.name for view in site.views] == ["007/door", "007/no", "007/yes"]
    assert labels_of(door) == ["no", "on", "007", "1.10", "null", "${x}"]
    assert (door.options.fps, door.options.examples) == (0.5, tmp_path / "site/few")
    assert birds.options == Options(
        fps=4, threshold=0.6, multi_label=True, classes=tmp_path / "site/birds.txt"
    )
    assert birds.region == Region(10, 20, 30, 40, "no")
    assert labels_of(described) == ["1\ta parcel", "2\ta van", "off"]


def test_a_cameras_certificate_is_checked_unless_it_says_otherwise(tmp_path):
    lines = ["", "    verify: no", "    verify: camera.pem"]
    certificate = write_certificate(tmp_path)
    assert [site_of(DOOR + line).cameras[0].feed.verify for line in lines] == [True, False, certificate]
    for name, fault in {"cameras.yaml": "holds no certificate", "flase": "No such file"}.items():
        with pytest.raises(ZslError, match=f"line 5, cameras.door.verify: .*{fault}"):
            site_of(f"{DOOR}    verify: {name}")


@given(st.text(string.printable.strip() + " é", min_size=1))
def test_any_password_in_a_variable_arrives_as_it_is(password):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORD", password)
        site = site_of(
            "webhook: http://me:${WORD}@hub.invalid/hook\n"
            + DOOR.replace("s3cret@door.invalid/1", "${WORD}@door.invalid/1?pwd=${WORD}&channel=1")
        )
    camera, hook = urlsplit(location(site.cameras[0].feed.address)), urlsplit(site.webhook)
    assert (camera.hostname, hook.hostname) == ("door.invalid", "hub.invalid")
    assert unquote(camera.password) == unquote(hook.password) == password
    assert parse_qs(camera.query) == {"pwd": [password], "channel": ["1"]}


def test_a_whole_address_may_be_a_variable(monkeypatch):
    monkeypatch.setenv("ADDRESS", address := "rtsp://admin:p%40ss@door.invalid/cam?channel=1")
    assert site_of(re.sub("rtsp.*", "${ADDRESS}", DOOR)).cameras[0].feed.address == address


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("    treshold: 1", "5, cameras.door.treshold: there is no such setting. Did you mean threshold?"),
        ("    labels: [dog]", "5, cameras.door.labels: this is already on line 4."),
        ("    fps: 0,5", "5, cameras.door.fps: this takes a number from 0 to 1000. Write decimals"),
        ("    fps: ${SECRET}", "5, cameras.door.fps: this takes a number"),
        ("    fps: [1]", "5, cameras.door.fps: this takes one value"),
        ("    threshold: 60", "5, cameras.door.threshold: this takes a number from 0 to 1."),
        ("    multi_label: maybe", "5, cameras.door.multi_label: this takes true or false."),
        ("    prompts: a photo", "5, cameras.door.prompts: The prompt"),
        ("    examples: ${SECRET}/few", r"5, cameras.door.examples: \S+/\${SECRET}/few does not exist."),
        ("    classes: cameras.yaml", "5, cameras.door.classes: "),
        ("    regions: {a: {box: [0.5, 0, 1, 1]}}", "5, cameras.door.regions.a.box: the box .* outside"),
        ("    regions: {a: {box: [1, 2]}}", "5, cameras.door.regions.a.box: this takes four numbers"),
        ("    regions: {a: {fps: 1}}", "5, cameras.door.regions.a: `box:` is missing."),
        ("    regions: [a]", "5, cameras.door.regions: give each region"),
        ("  a/b: {}", "5, cameras.a/b: a camera's name is part of its MQTT topics."),
        ("  rtsp://admin:s3cret@yard/1: {}", r"5, cameras.\*\*\*: a camera's name"),
        ("  DOOR: {}", "5, cameras.DOOR: this name differs only in case from the one on line 2."),
        ("  yard: rtsp://admin:s3cret@yard/1", "5, cameras.yard: this takes lines such as `source: "),
        ("  yard: {source: s3cret, labels: [a]}", "5, cameras.yard.source: this takes an address"),
        ("  yard: {source: 'rtps://a:s3cret@yard/1', labels: [a]}", "5, cameras.yard.source: this takes an"),
        ("  yard: {source: /dev/video9}", "5, cameras.yard: this needs `labels:` or `examples:`."),
        ("  yard: {source: /dev/video9, labels: car}", r"5, cameras.yard.labels: .* as \[car, person]"),
        ("  yard: {source: /dev/video9, labels: [a, A]}", "5, cameras.yard.labels: .* look the same"),
        ("mqtt: {host: a, password: ${UNSET}}", "5, mqtt.password: the environment variable UNSET is not"),
        ("mqtt: {host: a, password:s3cret}", r"5, mqtt.\*\*\*: there is no such setting."),
        ("mqtt: {host: a, password: my,s3cret}", r"5, mqtt.\*\*\*: there is no such setting."),
        ("mqtt: localhost", "5, mqtt: this takes lines such as `host: VALUE`"),
        ("webhook:\n  url: http://hub/s3cret", "5, webhook: this takes one value on the same line"),
        ("webhook: ${EMPTY}", "5, webhook: the environment variable EMPTY is empty."),
        ("    prompts: [a {}]", r"5: this is not valid YAML \(expected ',' or ']'\)"),
        ("output: null", "5, output: this takes a path."),
        ("mqtt:\n  host: a\n  password: !s3cret", "7, mqtt.password: a value that starts with ! needs"),
        ("mqtt:\n  host: a\n  password: #s3cret", "7, mqtt.password: this has no value."),
        ("mqtt:\n  host: a\n  password: *s3cret", "7: this is not valid YAML"),
        ("mqtt:\n  host: a\n  password: 's3cret\n\n", "7: this is not valid YAML"),
        ("mqtt:\n\thost: a", "6: YAML is indented with spaces"),
        ("mqtt: {host: 'mqtt://me:s3cret@hub'}", "5, mqtt.host: this takes only a name"),
        ("mqtt: {host: a, port: 99999}", "5, mqtt.port: this takes a whole number from 1 to 65535."),
        ("mqtt: {host: a, ca: cameras.yaml}", "5, mqtt.ca: this is no readable PEM certificate"),
        ("  yard: {source: cameras.yaml, labels: [a]}", "5, cameras.yard.source: "),
        ("    hold: -1", "5, cameras.door.hold: this takes seconds"),
        ("    headers: {Key: s3cret}", "5, cameras.door.headers: these need an http"),
        ("    headers: Bearer s3cret", "5, cameras.door.headers: this takes lines"),
        ("    headers: {Bearer s3cret: a}", "5, cameras.door.headers: a header's name"),
        ('    headers: {Key: "s3cret\\nMore: a"}', "5, cameras.door.headers.Key: a header's value"),
        ("    headers:\n      Bearer s3cret:", "5, cameras.door.headers: a header's name"),
        ("webhook: hub/api/webhook/s3cret", "5, webhook: this takes an address"),
        ("snapshots: {folder: a, keep: 2}", "5, snapshots.keep: this takes a size with its unit"),
        ("mqtt: {host: '127.0\ue0009\ue001.0.1'}", "5, mqtt.host: this takes only a name"),
        ('mqtt: {host: "\\ue0000\\ue001", password: ${SECRET}}', "5, mqtt.host: this takes only a name"),
        ("    <<: &again {<<: *again}", r"5: aliases \(\*name\) repeat more than the limit of 5 MB"),
        pytest.param(DOUBLING + "<<: *a40", r"\d+: aliases \(\*name\) repeat more", id="doubling merges"),
        ("device: gpu9", "5, device: "),
        ("bundle: missing", r"5, bundle: \S+ does not exist."),
    ],
)
def test_a_mistake_has_its_place_and_no_secret(added, message, monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret")
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(ZslError, match=f"^cameras.yaml, line {message}") as raised:
        site_of(DOOR + added)
    assert "s3cret" not in str(raised.value)


def test_a_file_as_it_is_pasted_and_saved():
    (view,) = site_of("\ufeff" + DOOR.replace(" ", "\xa0").replace("\n", "\r\n")).views
    assert (view.name, labels_of(view)) == ("door", ["cat"])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_tabs_that_indent_nothing_are_spaces(end):
    added = "\t\n  \t\n\t# rate\n    fps:\t2\t# a second\n    reuse: no\t\n"
    Path("cameras.yaml").write_bytes((DOOR + added).replace("\n", end).encode())
    (view,) = read_site(Path("cameras.yaml")).views
    assert (view.options.fps, view.options.reuse) == (2, False)


def test_snapshots_are_no_examples_where_they_are_saved():
    Path("saved/cat").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save("saved/cat/1.png")
    with pytest.raises(ZslError, match=r"line 5, cameras\.door\.examples: .* copy them"):
        site_of(DOOR + "    examples: saved\nsnapshots: saved")


def test_all_mistakes_are_reported_at_once():
    with pytest.raises(ZslError) as raised:
        site_of("outptu: a.csv\n" + DOOR.replace("source", "sorce") + "    fps: many")
    assert re.findall(r"line (\d)", str(raised.value)) == ["1", "4", "6"]


@given(st.lists(st.tuples(st.integers(0, len(DOOR)), st.text(" \n:-[]{}&*!|>'\"#,?<~%@\\0", max_size=3))))
def test_any_damage_gives_a_site_or_a_line(edits):
    text = DOOR
    for place, inserted in edits[:3]:
        text = text[:place] + inserted + text[place:]
    try:
        assert site_of(text).views
    except ZslError as error:
        assert str(error).startswith("cameras.yaml, line ")
        assert "s3cret" not in str(error)
