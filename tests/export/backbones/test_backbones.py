import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from skimage import data

from helpers import WITHOUT_TORCH, run
from zsl_edge import DataError, ZslError
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportChanges, ExportOptions
from zsl_runtime.encoders.image import ImageEncoder
from zsl_runtime.media.decode import decode

PROCESSORS = {
    "microsoft/resnet-50": "ConvNextImageProcessorPil",
    "facebook/dinov2-small": "BitImageProcessorPil",
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_backbone_trains_and_matches_transformers(name, task):
    for part in ("seen", "test"):  # a few classes, as these encoders are slow
        for folder in sorted((task / "seen").iterdir())[:4]:
            shutil.copytree(task / part / folder.name, Path(part, folder.name))
    with pytest.raises(ZslError, match="must be trained first"):
        export_untrained(Path("zsl-model"), ExportOptions(name))
    with pytest.raises(DataError, match="cannot read names"):
        train("fused", TrainOptions([task / "seen"], encoder=name), Path("checkpoint"))
    train(
        "fused",
        TrainOptions([Path("seen")], {"attributes": task / "attributes.csv"}, encoder=name),
        Path("checkpoint"),
    )
    encoder = ImageEncoder(export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges()))

    photos = [data.chelsea(), data.coffee(), data.astronaut()[:, 100:351]]
    pixels = (
        getattr(transformers, PROCESSORS[name])
        .from_pretrained(name)(photos, return_tensors="pt")
        .pixel_values
    )
    with torch.inference_mode():
        expected = torch.nn.functional.normalize(
            transformers.AutoModel.from_pretrained(name)(pixels).pooler_output.flatten(1)
        )
    found = np.stack([encoder.encode(decode(photo, encoder.recipe)) for photo in photos])
    assert np.sum(found * expected.numpy(), axis=1).min() >= 0.9995

    result = json.loads(run("evaluate", "test", "--json", program=WITHOUT_TORCH).stdout)
    assert result["accuracy"] >= 75
