"""`export --portable`, on the small bundles that earlier releases stored, which have every kind of head."""

import json
import re
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import ExifTags, Image
from safetensors.numpy import load_file, save_file
from skimage import data
from typer.testing import CliRunner

from clusters import decided
from helpers import WITHOUT_TORCH, run
from stored.write_archives import KINDS, NOTHING
from zsl_edge import Classifier, ZslError
from zsl_edge.cli.app import app
from zsl_export.portable.graph import graph_from_vectors, own_decider, whole_graph
from zsl_runtime.backends.nvidia.engine_builder import build_engine
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, parse_labels
from zsl_runtime.media.banners import without_banners
from zsl_runtime.media.decode import decode
from zsl_runtime.pipeline.decide import Decider, Policy
from zsl_runtime.pipeline.known_pictures import KnownPictures

ROOT = Path(__file__).parents[3]
(PROGRAM,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/portable.md").read_text(), re.DOTALL)
RUNS = [
    (release, name, options)
    for release, kinds in KINDS.items()
    for name, (trained, _, runs) in kinds.items()
    for options in runs
    if trained or options == NOTHING
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in ROOT.glob("tests/stored/format-*/*"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.parent.name, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def portable(stored):
    """From names, examples and (none) examples, with no PyTorch. Its bundle lies beside it."""
    folder = stored / "format-3"
    examples = shutil.copytree(folder / "examples", folder / "with-none")
    (examples / "(none)").mkdir()
    shutil.copy(min((folder / "pictures").rglob("*.png")), examples / "(none)")
    options = {
        "encoder": "encoders/siglip",
        "classes": "described.txt",
        "examples": "with-none",
        "portable": "portable",
        "output": "beside",
    }
    result = run(
        "export", *(f"--{key}={folder / name}" for key, name in options.items()), program=WITHOUT_TORCH
    )
    assert result.returncode == 0, result.stderr
    assert "Not in the graph: " in result.stdout + result.stderr
    return folder / "portable"


def export(*arguments, refusal=None):
    result = CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == bool(refusal), result.output
    assert re.search(refusal or "Wrote", " ".join(result.output.split()))


def outputs(model, *inputs):
    session = onnxruntime.InferenceSession(model if isinstance(model, Path) else model.SerializeToString())
    names = [one.name for one in session.get_inputs()]
    return session.run(["scores", "fits", "label"], dict(zip(names, inputs, strict=True)))


def from_vectors(model, decider, vectors):
    """The graph's outputs and the runtime's rows, where every seventh picture is blank."""
    blank = np.arange(len(vectors)) % 7 == 6
    parts = [Part(Origin(None), vector, is_blank=flag) for vector, flag in zip(vectors, blank, strict=True)]
    return outputs(model, vectors, blank), list(decider.rows(parts))


def assert_gives(found, rows, labels, tolerance=1e-3):
    for scores, fits, label, row in zip(*found, rows, strict=True):
        assert (labels[label] if label >= 0 else None) == row.label
        columns = [labels.index(candidate.label) for candidate in row.top]
        assert scores[columns] == pytest.approx([candidate.score for candidate in row.top], abs=tolerance)
        assert (fits[label] if label >= 0 else fits.max()) >= row.fit - tolerance
        assert row.fit in [pytest.approx(fit, abs=tolerance) for fit in (fits[columns[0]], fits.max())]


def assert_is_classify(folder, bundle, pictures, tolerance=1e-3):
    frame = np.zeros((64, 64, 3), np.uint8)
    Image.fromarray(~frame).save("blank.png")
    frame[1:5, ::2] = frame[24:40, 24:40] = 255
    assert without_banners(frame) is not frame
    Image.fromarray(frame).save("banner.png")
    rows = list(Classifier(bundle=bundle).classify([*pictures, "banner.png", "blank.png"]))
    pixels = np.stack([decode(row.source, Bundle.open(bundle).manifest.image) for row in rows])
    labels = (folder / "labels.txt").read_text("utf-8").splitlines()
    assert_gives(outputs(folder / "model.onnx", pixels), rows, labels, tolerance)
    return rows


@pytest.mark.parametrize(("release", "name", "options"), RUNS)
def test_every_kind_of_head_decides_as_in_the_runtime(release, name, options, stored, monkeypatch):
    monkeypatch.chdir(stored / release)
    classifier, vectors = Classifier(bundle=f"bundles/{name}", preload=False, **options), []
    list(classifier.classify("pictures", on_vector=lambda _, vector: vectors.append(vector)))
    shares = np.random.default_rng(0).dirichlet([0.1] * len(vectors), 30).astype(np.float32)
    vectors, decider = unit_length(np.vstack([vectors, shares @ vectors])), classifier._deciders.uncropped
    model = graph_from_vectors(bundle := Bundle.open(Path("bundles", name)), decider)
    assert_gives(*from_vectors(model, decider, vectors), classifier.labels)
    if name == "relation-loop":  # it has the most operators of its own
        onnx.save(whole_graph(bundle, decider, bundle.folder / "image.onnx"), "whole.onnx")
        assert build_engine(pytest.importorskip("tensorrt_rtx"), Path("whole.onnx"), 4, b"")[0]


@pytest.mark.parametrize("with_examples", [False, True])
def test_negations_wordings_and_known_pictures_decide_as_in_the_runtime(with_examples, pretrained):
    lines = ["cat", "no cat", "animal", "man with a hat", "man without a hat", "day", "night", "boat"]
    labels, random = parse_labels([*lines, "boat\ta ship"]), np.random.default_rng(0)
    names = name_vectors(pretrained, parse_labels([*lines, "a ship", "man", "hat", "dog"]))
    noise = unit_length(random.standard_normal((200, 768), np.float32))
    vectors = unit_length(0.2 * random.dirichlet([0.1] * len(names), 200).astype(np.float32) @ names + noise)
    classes = [labels[0], labels[-1], Label("(none)")]
    examples = Features(classes, vectors[:9], np.arange(9) // 3, [""] * 9) if with_examples else None
    head = load_head(pretrained, LabelRequest(labels, examples=examples))
    decider = Decider(head, Policy(threshold=0.7), known=KnownPictures(pretrained, examples, head))
    found, rows = from_vectors(graph_from_vectors(pretrained, decider), decider, vectors)
    assert len({row.label for row in rows} - {None}) > 3 and "unknown" in {row.status for row in rows}
    assert_gives(found, rows, [label.name for label in labels])
    assert not with_examples or found[2][:9].tolist() == [0] * 3 + [len(labels) - 1] * 3 + [-1] * 3


def test_the_whole_graph_is_standard_and_gives_the_rows_of_classify(portable):
    model = onnx.load(portable / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}
    pictures = [portable.with_name(name) for name in ("pictures", "with-none")]
    rows = assert_is_classify(portable, portable.with_name("beside"), pictures)
    assert {row.status for row in rows} == {"ok", "unknown"}


def test_the_guides_program_prints_the_label(portable, capsys, monkeypatch):
    monkeypatch.chdir(portable.parent)
    for picture in (min(Path("examples").glob("*/*")), *Path("with-none/(none)").iterdir()):
        exec(PROGRAM.replace("demo/images/chelsea.jpg", picture.as_posix()), {})
        assert capsys.readouterr().out.strip() == picture.parent.name.replace("(none)", "unknown")


def test_the_guides_program_turns_and_crops_as_classify_does(stored):
    bundle = stored / "format-2/bundles/ldf-zoom"
    assert Bundle.open(bundle).manifest.image.shortest_edge
    export("--bundle", bundle, "--portable", "portable")
    (turned := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(data.coffee()).save("wide.png", exif=turned)
    exec(PROGRAM.replace("demo/images/chelsea.jpg", "wide.png"), found := {})
    expected = decode("wide.png", Bundle.open(bundle).manifest.image)
    assert np.abs(np.asarray(found["photo"], int) - expected).mean() < 20  # half a pixel off; squashed, 40


def test_a_name_with_a_line_break_takes_one_line(stored):
    first, second, *_ = sorted(stored.glob("format-3/pictures/*"))
    Path("examples.csv").write_text(f'path,label\n{first},"big\nbox"\n{second},cup\n')
    export("--bundle", stored / "format-3/bundles/gpu", "--examples", "examples.csv", "--portable", "p")
    assert Path("p/labels.txt").read_text().splitlines()[-2:] == ["big box", "cup"]


def test_in_fp16_only_the_encoder_is_halved_and_tensorrt_builds_it(stored):
    bundle = stored / "format-3/bundles/baked-thresholds"
    export("--bundle", bundle, "--precision", "fp16", "--portable", "half")
    assert [path.name for path in Path().iterdir()] == ["half"]
    model = onnx.load("half/model.onnx")
    halved = [one.name for one in model.graph.initializer if one.data_type == onnx.TensorProto.FLOAT16]
    assert halved and all(name.startswith("inlined_") for name in halved)
    assert_is_classify(Path("half"), bundle, [stored / "format-3/pictures"], 0.02)
    assert build_engine(pytest.importorskip("tensorrt_rtx"), Path("half/model.onnx"), 4, b"")[0]


@pytest.mark.parametrize("name", ["baked-labels", "ldf-zoom", "episodic-siamese"])
def test_a_bundle_goes_in_whole(name, stored):
    bundle = stored / "format-2/bundles" / name
    export("--bundle", bundle, "--portable", "portable")
    rows = assert_is_classify(Path("portable"), bundle, [stored / "format-2/pictures"])
    assert name != "episodic-siamese" or rows[-1].reason == "blank"  # random names fit even a blank picture


def test_an_int8_bundle_gets_the_exact_weights_of_its_own_encoder(stored):
    folder = stored / "format-3"
    given = ["--bundle", folder / "bundles/int8", "--label", "red rows", "--label", "cat", "--portable", "p"]
    other = shutil.copytree(folder / "encoders/siglip", Path("other"))
    weights = load_file(other / "model.safetensors")
    save_file({name: -values for name, values in weights.items()}, other / "model.safetensors")
    export(*given, "--encoder", other, refusal="is not the encoder")
    export(*given, "--encoder", folder / "encoders/siglip", "--output", "beside")
    probes, bundle = np.load(folder / "bundles/int8/probes.npz"), Bundle.open(folder / "bundles/int8")
    decider = Decider(load_head(bundle, LabelRequest(parse_labels(["red rows", "cat"]))), Policy())
    found = outputs(Path("p/model.onnx"), probes["pixels"])
    assert_gives(found, decided(decider, probes["vectors"]), ["red rows", "cat"])


def test_tritons_configuration_fits_its_schema_and_the_graph(portable):
    from google.protobuf import text_format

    schema = pytest.importorskip("tritonclient.grpc").model_config_pb2
    (folder,) = (portable / "triton").iterdir()
    config = text_format.Parse((folder / "config.pbtxt").read_text(), schema.ModelConfig())
    session = onnxruntime.InferenceSession(folder / "1/model.onnx")
    types = {schema.TYPE_UINT8: "uint8", schema.TYPE_FP32: "float", schema.TYPE_INT64: "int64"}
    for entry, tensor in zip(
        [*config.input, *config.output], [*session.get_inputs(), *session.get_outputs()], strict=True
    ):
        shape = entry.reshape.shape if entry.HasField("reshape") else entry.dims
        assert (entry.name, f"tensor({types[entry.data_type]})") == (tensor.name, tensor.type)
        assert ["batch", *shape] == tensor.shape
    assert (folder / config.output[0].label_filename).read_bytes() == (portable / "labels.txt").read_bytes()
    assert json.loads((portable / "preprocessing.json").read_text())["width"] == config.input[0].dims[1]


def test_only_its_own_files_are_replaced(stored):
    again = ["--bundle", stored / "format-3/bundles/baked-negation", "--portable", "p"]
    export(*again)
    export(*again)
    (own := Path("p/triton/classifier/2")).mkdir()
    export(*again, refusal="holds triton/classifier/2, .* another folder")
    assert own.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bundle pretrained", "holds its labels"),
        ("--bundle bundles/untrained", "holds its labels"),
        ("--bundle pretrained --label cat --precision int8", "fp32 or fp16"),
        ("--label cat --output p/bundle", "must lie apart"),
        ("--bundle bundles/xlsa", "ready-made features"),
    ],
)
def test_what_cannot_be_portable_is_refused(options, message, stored, monkeypatch):
    monkeypatch.chdir(stored / "format-2")
    export(*options.split(), "--portable", "p", refusal=message)
    assert not Path("p").exists()


def test_a_head_whose_graph_would_differ_is_refused(stored):
    bundle = Bundle.open(stored / "format-3/bundles/baked-thresholds")
    head = own_decider(bundle).head

    def by_batch(pictures):  # a trace sees a batch of one
        scores = head.scorer(pictures)
        return scores._replace(logits=scores.logits * 10 ** len(pictures.vectors))

    with pytest.raises(ZslError, match="would give other scores"):
        whole_graph(bundle, Decider(replace(head, scorer=by_batch), Policy()), bundle.folder / "image.onnx")
