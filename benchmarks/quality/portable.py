"""How often the portable graph gives the status and label of `classify`, with every kind of head.

The 500 photos are ten each of 15 trained and 10 other listed birds, and the rest from ImageNet. For names
and examples the whole graph runs on plain ONNX Runtime, from the pixels that the Guide's program makes. The
encoder is the same for every head, so the other heads' graphs start from the vectors of those runs.
"""

import os
import shlex
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image, ImageOps
from typer.testing import CliRunner

from benchmarks import common
from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_export.portable.graph import graph_from_vectors, own_decider
from zsl_runtime.bundle import Bundle
from zsl_runtime.media.blank import is_blank

TABLE = "--attributes attributes.csv --classes birds.txt"
EPISODES = "--ways 5 --shots 4 --episodes 200"
TRAINED = {
    "fused": f"--model fused {TABLE}",
    "devise-ae1": "--model devise --gate ae1 --classes birds.txt",
    "sae-ae2-hard": f"--model sae {TABLE} --gate ae2 --routing hard",
    "cmt-gaussian-weighted": f"--model cmt {TABLE} --routing weighted",
    "relation-loop": f"--model relation {TABLE} --gate loop",
    "tcn-gaussian": f"--model tcn {TABLE} --gate gaussian",
    "ldf": f"--model ldf {TABLE}",
    "episodic-relation": EPISODES,
    "episodic-siamese": f"--model siamese {EPISODES}",
}
EXPORTS = {
    "names": "--classes names.txt",
    "negation": "--label 'bird on a branch' --label 'bird in flight' --label 'no bird' --threshold 0.7",
    "examples": "--classes birds.txt --examples few",
    **{
        name: f"--checkpoint c/{name} " + ("--examples few" if "episodic" in name else "--classes birds.txt")
        for name in TRAINED
    },
}


def command(line: str) -> None:
    """In this process, which then loads PyTorch once."""
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def lay_out(data: Path) -> list[Path]:
    """Writes what is trained on and exported, and returns the photos to label."""
    cub, things = data / "cub", common.imagenet(data)
    seen, unseen = sorted((cub / "train").iterdir())[::10], sorted((cub / "test_unseen").iterdir())[::5]
    sizes = {"seen": 12, "few": 4}
    parts = {f"{part}/{one.name}": sorted(one.iterdir())[: sizes[part]] for one in seen for part in sizes}
    for folder, paths in (parts | {"few/(none)": things.paths[1::20]}).items():
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.copyfile(path, Path(folder, os.path.basename(path)))
    shutil.copyfile(cub / "attributes.csv", "attributes.csv")
    birds = [folder.name for folder in (*seen, *unseen)]
    Path("birds.txt").write_text("\n".join(birds))
    Path("names.txt").write_text("\n".join([*birds, *things.truth[100::4]]), "utf-8")
    folders = [*(cub / "test_seen" / folder.name for folder in seen), *unseen]
    photos = [path for folder in folders for path in sorted(folder.iterdir())[:10]]
    return [*photos, *map(Path, [*things.paths[::2], *things.paths[3::20]])][:500]  # some birds have fewer


@cache
def pixels_of(path: Path) -> np.ndarray:
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    return np.asarray(photo.resize((224, 224), Image.Resampling.BILINEAR))


def whole_run(name: str, precision: str, photos: list[Path]) -> dict[str, np.ndarray]:
    """The graph's labels, and the vectors that its encoder gave."""
    folder = Path(f"{name}-{precision}")
    if not (kept := folder.with_suffix(".npz")).exists():
        command(f"export {EXPORTS[name]} --precision fp32 --output fp32")  # in fp16, names are read in int8
        command(f"export --bundle fp32 --precision {precision} --portable {folder}")
        model = onnx.load(folder / "model.onnx")
        vectors = next(node.output[0] for node in model.graph.node if node.output[0].endswith("/vectors"))
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(vectors))
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        outputs = [session.run(["label", vectors], {"pixels": pixels_of(path)[None]}) for path in photos]
        labels, found = map(np.concatenate, zip(*outputs, strict=True))
        np.savez(kept, labels=labels, vectors=found)
    return dict(np.load(kept))


def classified(bundle: str, photos: list[Path]) -> np.ndarray:
    classifier = Classifier(bundle=bundle, preload=False)
    rows = classifier.classify(photos)
    return np.array([classifier.labels.index(row.label) if row.label else -1 for row in rows])


def answers(name: str, photos: list[Path]) -> np.ndarray:
    """Of `classify`, with the head's bundle in fp32 and in int8. The head's graph is written too."""
    if not (kept := Path(f"{name}.npy")).exists():
        if name in TRAINED and not Path("c", name).exists():
            command(f"train --data seen {TRAINED[name]} --output c/{name}")
        for precision in ("fp32", "int8"):
            command(f"export {EXPORTS[name]} --precision {precision} --output {precision}")
        bundle = Bundle.open(Path("fp32"))
        onnx.save(graph_from_vectors(bundle, own_decider(bundle)), f"{name}.onnx")
        np.save(kept, [classified(precision, photos) for precision in ("fp32", "int8")])
    return np.load(kept)


def row(name: str, photos: list[Path], precision: str) -> list[str]:
    whole = "names" if name in ("names", "negation") else "examples"  # only the first hides banners
    (exact, quick), run = answers(name, photos), whole_run(whole, precision, photos)
    inputs = {"vectors": run["vectors"], "is_blank": np.array([is_blank(pixels_of(path)) for path in photos])}
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    found = run["labels"] if name == whole else session.run(["label"], inputs)[0]
    return [name, *(f"{100 * shares.mean():.1f}" for shares in (exact < 0, found == exact, found == quick))]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("work", type=Path, help="a folder for what is made, which a second run uses again")
    given = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    data = given.data.resolve()
    given.work.mkdir(exist_ok=True)
    os.chdir(given.work)
    photos = lay_out(data)
    for precision in ("fp32", "fp16"):
        header = [f"Head, in {precision}", "Unknown", "As classify in fp32", "As classify in int8"]
        common.print_table(header, (row(name, photos, precision) for name in EXPORTS))


if __name__ == "__main__":
    main()
