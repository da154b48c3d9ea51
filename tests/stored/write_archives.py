"""Writes small bundles and checkpoints of each kind, and the rows that they give, into a folder of archives.

format-2/ came from the first release, c7fb459, and format-3/ from 0.2.0, 853a2d0. Neither may be
written again. For a later format, list what it adds in `KINDS`, and run this on the release that writes it:

    PYTHONPATH=scripts python tests/stored/write_archives.py tests/stored/format-4
"""

import io
import json
import os
import shlex
import shutil
import sys
import tarfile
import tempfile
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import safetensors.numpy
from PIL import Image

COLOURS = {"red": (200, 50, 40), "green": (50, 170, 60), "blue": (40, 70, 200)}
PATTERNS = {"rows": (0, 1), "columns": (1, 0), "slopes": (1, 1)}
CLASSES = [f"{colour} {pattern}" for colour, pattern in product(COLOURS, PATTERNS)]
UNSEEN = ["green slopes", "blue rows"]
SEEN = [name for name in CLASSES if name not in UNSEEN]
WORDS = [*COLOURS, *PATTERNS]

SIGLIP, SENTENCEPIECE, RESNET = (
    f"--encoder example/{name}" for name in ("siglip", "sentencepiece", "resnet")
)
FP32 = f"{SIGLIP} --precision fp32"
ATTRIBUTES, WORD_VECTORS = "--attributes attributes.csv", "--word-vectors words.txt"
EPISODES = "--data seen --ways 3 --shots 2 --episodes 100"

# What `Classifier` is given.
NEW_LABELS, NOTHING, EXAMPLES = {"labels": CLASSES}, {}, {"examples": "examples"}
TAGS = {"multi_label": True}
WITH_ATTRIBUTES = NEW_LABELS | {"attributes": "attributes.csv"}
WITH_WORDS = NEW_LABELS | {"word_vectors": "words.txt"}

# For each name: the options of `train`, those of `export`, and the runs to record.
FORMAT_2 = {
    "untrained": (None, f"{FP32} --prompt 'a drawing of {{}}'", [NEW_LABELS, NEW_LABELS | EXAMPLES]),
    "int8": (None, SENTENCEPIECE, [NEW_LABELS]),
    "gpu": (None, f"{SENTENCEPIECE} --target tensorrt", [NEW_LABELS]),
    "fast": (None, f"{FP32} --fast", [NEW_LABELS]),
    "baked-labels": (None, f"{FP32} --classes described.txt", [NOTHING, {"labels": SEEN[:3]}]),
    "baked-examples": (None, f"{FP32} --classes described.txt --examples examples", [NOTHING]),
    "fused": (
        f"{FP32} --data seen {ATTRIBUTES} {WORD_VECTORS}",
        "",
        [NOTHING, WITH_ATTRIBUTES | WITH_WORDS],
    ),
    "devise-ae1": (f"{FP32} --data seen --model devise --gate ae1", "", [NOTHING, NEW_LABELS]),
    "sae-ae2-hard": (
        f"{FP32} --data seen --model sae {WORD_VECTORS} --gate ae2 --routing hard",
        "",
        [NOTHING, WITH_WORDS],
    ),
    "cmt-gaussian-weighted": (  # with this many images, the gate reads the head's vector
        f"{FP32} --data many --model cmt {WORD_VECTORS} --routing weighted",
        "",
        [NOTHING, WITH_WORDS],
    ),
    "tcn-gaussian": (
        f"{FP32} --data seen --model tcn {ATTRIBUTES} --classes described.txt --gate gaussian",
        "--classes described.txt",
        [NOTHING],
    ),
    "relation-loop": (f"{FP32} --data seen --model relation {ATTRIBUTES} --gate loop", "", [WITH_ATTRIBUTES]),
    "ldf-zoom": (f"{RESNET} --data seen --model ldf {ATTRIBUTES} --zoom", "", [WITH_ATTRIBUTES]),
    "xlsa": ("--data xlsa --model devise", "", []),
    "episodic-relation": (f"{FP32} {EPISODES}", "", [EXAMPLES]),
    "episodic-siamese": (f"{FP32} {EPISODES} --model siamese", "--examples examples", [NOTHING]),
    "episodic-conv4": (f"--encoder conv4 --images drawings {EPISODES}", "", [EXAMPLES]),
}
FORMAT_3 = {
    "int8": (None, f"{SIGLIP} --fast", [NEW_LABELS, NEW_LABELS | TAGS]),
    "gpu": (None, f"{SIGLIP} --target tensorrt --fast", [NEW_LABELS, NEW_LABELS | TAGS]),
    "baked-thresholds": (
        None,
        f"{FP32} --classes described.txt --threshold 0.84 --min-confidence 0.176",
        [NOTHING, TAGS],
    ),
    "baked-negation": (None, f"{FP32} --label 'green rows' --label 'no blue slopes'", [NOTHING]),
    "baked-none": (None, f"{FP32} --classes described.txt --examples examples-and-none", [NOTHING]),
    "devise-none": (f"{FP32} --data seen-and-none --model devise", "--classes described.txt", [NOTHING]),
}
KINDS = {"format-2": FORMAT_2, "format-3": FORMAT_3}
NETWORKS = ["cmt", "ldf", "relation", "sae", "tcn"]  # the largest, by their method or their gate
SHARED = ["encoders", "pictures", "examples", "xlsa", "attributes.csv", "words.txt", "described.txt"]


def save_coarsely(arrays, large=10_000):
    """Rounds large tensors to a few levels, so that they compress."""

    def coarse(array):
        step = 2.0 ** np.ceil(np.log2(array.std() + 1e-9))
        return (np.rint(array / step) * step + 0).astype(array.dtype)

    return safetensors.numpy.save(
        {name: coarse(array) if array.size > large else array for name, array in arrays.items()}
    )


def picture(name, random):
    colour, pattern = name.split()
    across, down = PATTERNS[pattern]
    y, x = np.mgrid[:24, :32]
    waves = np.sin((across * x + down * y) * np.pi / 3 + random.uniform(0, 1))
    pixels = (np.array(COLOURS[colour]) + random.normal(0, 14, 3)) * (0.8 + 0.25 * waves[..., None])
    grainy = pixels + random.normal(0, 8, (*waves.shape, 1))
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8) // 16 * 16)


def write_data():
    from scipy.io import savemat

    random = np.random.default_rng(0)
    for folder, names, count in (("seen", SEEN, 10), ("many", SEEN, 220), ("examples", CLASSES[3:7], 2)):
        for name, number in product(names, range(count)):
            Path(folder, name).mkdir(parents=True, exist_ok=True)
            picture(name, random).save(f"{folder}/{name}/{number}.png")
    Path("pictures").mkdir()
    for name in CLASSES[2:8]:
        picture(name, random).save(f"pictures/{name}.png")
    Image.blend(picture("red rows", random), picture("green columns", random), 0.4).save("pictures/mixed.png")
    for folder in ("examples", "seen"):
        none = shutil.copytree(folder, Path(f"{folder}-and-none")) / "(none)"
        none.mkdir()
        for number in range(3):
            picture("blue rows", np.random.default_rng(number)).save(none / f"{number}.png")

    table = [[int(word in name.split()) for word in WORDS] for name in CLASSES]
    lines = [["label", *WORDS], *([name, *row] for name, row in zip(CLASSES, table, strict=True))]
    Path("attributes.csv").write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    vectors = (" ".join(map(str, random.standard_normal(8).round(2))) for _ in WORDS)
    Path("words.txt").write_text("".join(map("{} {}\n".format, WORDS, vectors)))
    Path("described.txt").write_text("\n".join(CLASSES).replace("blue rows", "blue rows\tlevel blue stripes"))

    attributes, truth = np.array(table, float).T, np.arange(len(CLASSES)).repeat(12)
    features = random.random((12, len(WORDS))) @ attributes[:, truth] + 0.5 * random.random((12, len(truth)))
    is_seen, rows = np.isin(np.array(CLASSES)[truth], SEEN), np.arange(1, len(truth) + 1)
    splits = {
        "trainval_loc": rows[is_seen & (rows % 3 > 0)],
        "test_seen_loc": rows[is_seen & (rows % 3 == 0)],
        "test_unseen_loc": rows[~is_seen],
    }
    names = np.array(CLASSES, object)[:, None]
    Path("xlsa").mkdir()
    savemat("xlsa/res101.mat", {"features": features.astype(np.float32), "labels": truth + 1})
    savemat("xlsa/att_splits.mat", {"att": attributes, "allclasses_names": names, **splits})


def write_encoders():
    """Also as if they had been downloaded, so that checkpoints hold a hub id in place of a local path."""
    import sentencepiece
    import torch
    import transformers

    from random_siglip import write_random_siglip

    siglip = write_random_siglip(Path("encoders/siglip"), width=32, depth=3, side=64)
    weights = safetensors.numpy.load_file(siglip / "model.safetensors")
    weights["logit_scale"][:] = 3.2  # with the bias, such that scores and fits are not all 0 or 1
    weights["logit_bias"][:] = -18
    weights["vision_model.head.mlp.fc2.bias"] *= 50  # as in a real encoder, vectors have much in common
    (siglip / "model.safetensors").write_bytes(save_coarsely(weights, large=1000))

    twin = shutil.copytree(siglip, Path("encoders/sentencepiece"))
    (twin / "tokenizer.json").unlink()
    with (twin / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*CLASSES, "the quick brown fox jumps over a lazy dog"]),
            model_writer=file,
            model_type="char",
            normalization_rule_name="identity",
            pad_id=3,
            eos_piece="<eos>",
            minloglevel=2,
        )

    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[6, 12], depths=[1, 1], layer_type="basic"
    )
    transformers.ResNetModel(config).save_pretrained("encoders/resnet")
    processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}, crop_pct=0.9)
    processor.save_pretrained("encoders/resnet")

    for folder in Path("encoders").iterdir():
        repository, revision = Path(f"huggingface/hub/models--example--{folder.name}"), "0" * 40
        shutil.copytree(folder, repository / "snapshots" / revision)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(revision)


def write_kind(name, training, export, runs):
    from zsl_edge import Classifier
    from zsl_edge.cli.app import app

    def command(line):
        with redirect_stdout(io.StringIO()) as output:
            if app(shlex.split(line), standalone_mode=False):
                sys.exit(2)
        return output.getvalue()

    bundle = f"bundles/{name}"
    if training:
        command(f"train {training} --output checkpoints/{name}")
    command(f"export {export} --output {bundle} " + (f"--checkpoint checkpoints/{name}" if training else ""))
    expected = {"export": shlex.split(export), "runs": []}
    for options in runs:
        classifier = Classifier(bundle=bundle, **options)
        rows = list(map(asdict, classifier.classify("pictures")))
        expected["runs"].append(
            {"options": options, "labels": classifier.labels, "seen": classifier.seen, "rows": rows}
        )
    if not runs:
        expected["evaluation"] = json.loads(command(f"evaluate xlsa --json --bundle {bundle}"))
    return expected


def write_archives(target):
    """Up to three, to keep each file small."""

    def anonymous(entry):
        entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
        return entry

    parts = {"others": ["expected.json", *SHARED]}
    for folder in sorted([*Path("bundles").iterdir(), *Path("checkpoints").iterdir()]):
        kind = folder.name.partition("-")[0]
        part = "episodic" if kind == "episodic" else "networks" if kind in NETWORKS else "others"
        parts.setdefault(part, []).append(folder)
    for part, names in parts.items():
        with tarfile.open(target / f"{part}.tar.xz", "w:xz", preset=9) as archive:
            for name in names:
                archive.add(name, filter=anonymous)


def main():
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(
            XDG_CACHE_HOME=f"{folder}/cache", HF_HOME=f"{folder}/huggingface", HF_HUB_OFFLINE="1"
        )
        write_data()
        write_encoders()
        from zsl_edge.training import checkpoint

        checkpoint.save = save_coarsely
        expected = {name: write_kind(name, *kind) for name, kind in KINDS[target.name].items()}
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        write_archives(target)


if __name__ == "__main__":
    main()
