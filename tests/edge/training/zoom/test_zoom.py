from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

import shapes
from helpers import WITHOUT_TORCH, rows_of, run
from zsl_edge.training.checkpoint import ZOOM_WEIGHTS
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_edge.training.zoom.network import enlarge, load_zoomed, on_grid
from zsl_export.model_files import ModelFiles
from zsl_export.options import ExportChanges
from zsl_runtime.bundle.manifest import NONE_EXAMPLES

SIDE, OBJECT_SIDE = 96, 28


@given(x=st.floats(0.2, 0.8), y=st.floats(0.2, 0.8), side=st.floats(0.1, 1))
def test_enlarging_is_bilinear_sampling(x, y, side):
    pixels = torch.rand(1, 9, 12, 3, generator=torch.Generator().manual_seed(0))
    affine = torch.tensor([[[side, 0, 2 * x - 1], [0, side, 2 * y - 1]]])
    grid = torch.nn.functional.affine_grid(affine, (1, 3, 9, 12), align_corners=False)
    expected = torch.nn.functional.grid_sample(pixels.permute(0, 3, 1, 2), grid, "bilinear", "border", False)
    found = enlarge(pixels, torch.tensor([[x, y, side]]))
    torch.testing.assert_close(found, expected.permute(0, 2, 3, 1), atol=1e-5, rtol=0)


def plant(folder, names, count, random):
    """Small shapes on noise. Returns each one's centre."""
    centres = {}
    for name in names:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            scene = Image.fromarray(random.integers(100, 156, (SIDE, SIDE, 3), np.uint8))
            corner = random.integers(0, SIDE - OBJECT_SIDE, 2)
            scene.paste(shapes.draw(name, random).resize((OBJECT_SIDE, OBJECT_SIDE)), tuple(corner.tolist()))
            scene.save(path := folder / name / f"{number}.png")
            centres[path] = (corner + OBJECT_SIDE / 2) / SIDE
    return centres


@torch.no_grad()
def test_the_zoom_net_finds_a_planted_object_and_is_exported(task):
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[12, 24], depths=[1, 1], layer_type="basic"
    )
    transformers.ResNetModel(config).save_pretrained("small")
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": SIDE}, crop_pct=1).save_pretrained("small")
    random = np.random.default_rng(0)
    plant(Path("seen"), shapes.SEEN[:5], 24, random)
    centres = plant(Path("test"), shapes.CLASSES, 2, random)
    Path("seen/(none)").mkdir()
    (nothing := Image.new("RGB", (SIDE, SIDE), "magenta")).save("seen/(none)/0.png")
    options = TrainOptions(
        [Path("seen")], {"attributes": task / "attributes.csv"}, encoder="small", zoom=True
    )
    trained = train("ldf", options, Path("checkpoint"))

    encoder = load_zoomed(ModelFiles("small"), Path("checkpoint", ZOOM_WEIGHTS))
    pixels = torch.tensor(np.stack([Image.open(path) for path in centres]))
    squares = encoder.zoom(on_grid(encoder.backbone.pooled_and_maps(pixels)[1])).numpy()
    gaps = np.abs(squares[:, :2] - list(centres.values())).max(axis=1)
    assert (gaps < squares[:, 2] / 2).all()
    assert gaps.mean() < 0.12  # the middle of the image is at 0.24
    assert squares[:, 2].mean() < 0.7

    export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())
    rows = rows_of(run("classify", *centres, program=WITHOUT_TORCH))
    carried = load_file(Path("zsl-model", NONE_EXAMPLES))["vectors"]
    torch.testing.assert_close(
        carried, unit(encoder(torch.tensor(np.array(nothing)[None]))), atol=1e-3, rtol=0
    )
    descriptions = trained.task.descriptions
    scores = trained.model.scores(unit(encoder(pixels)).to(descriptions), descriptions, descriptions[:0])
    expected = (trained.head.scale * scores).softmax(dim=1).amax(dim=1)
    assert [row["score"] for row in rows] == pytest.approx(expected.tolist(), abs=2e-3)
