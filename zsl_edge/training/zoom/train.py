"""Trains the zoom net on pixels: first to point at the most activated square, then by LDF's two losses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zsl_edge.data.features import embed_photos, photos_of, pixels_or_error
from zsl_edge.data.photos import LabelledPhoto
from zsl_edge.training.core.descent import adamw, descend, take_step
from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import module_weights, unit
from zsl_edge.training.data import TrainingData
from zsl_edge.training.methods import ldf
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.zoom.network import ZoomedEncoder, ZoomNet, enlarge, most_activated, on_grid
from zsl_export.backbone import Backbone
from zsl_export.model_files import ModelFiles
from zsl_export.trained import module_as_encoder
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.image import image_recipe

_MOST_IMAGES = 600  # their pixels and maps stay in memory
_BATCH_SIZE = 12
_POINTING_ROUNDS, _POINTING_RATE = 100, 5e-3
_PASSES, _LEARNING_RATE, _INTEREST_RATE = 2, 1e-3, 3e-2


def with_zoom(
    task: Task, data: TrainingData, options: TrainOptions
) -> tuple[Task, Features | None, dict[str, Floats]]:
    """The task and `data.none` at both scales, from the graph that will serve them, and the net's weights."""
    plain, photos = data.encoder, photos_of(data.images)
    assert plain and options.encoder
    backbone = Backbone(ModelFiles(options.encoder, plain.manifest.encoder.revision))
    zoom = _train(backbone, image_recipe(plain), photos, task)
    with module_as_encoder(ZoomedEncoder(backbone, zoom), plain.manifest) as bundle:
        embedder = Embedder(bundle, options.device)
        features = _stacked(photos, embedder.embed_all([photo.picture() for photo in photos]))
        none = data.none and embed_photos(embedder.for_run(), photos_of(data.none))
    return replace(task, features=features.to(task.features), scales=2), none, module_weights(zoom)


def _train(backbone: Backbone, recipe: ImageRecipe, photos: Sequence[LabelledPhoto], task: Task) -> ZoomNet:
    """`task` has the plain backbone's features of the images in `photos`."""
    torch.manual_seed(task.seed)
    device, chosen = task.features.device, _sample(task.targets)
    sample = task.subset(chosen)
    photos = list(compress(photos, chosen.tolist()))
    pixels = _stacked(photos, [pixels_or_error(photo, recipe) for photo in photos]).to(device)
    backbone.to(device).requires_grad_(False)
    batches = torch.split(torch.arange(len(pixels)), _BATCH_SIZE)
    with stage("Training the zoom net", (2 + _PASSES) * len(batches)) as advance:
        grids = []
        for batch in batches:
            grids.append(on_grid(backbone.pooled_and_maps(pixels[batch])[1]))
            advance()
        grid = torch.cat(grids)
        zoom = _pointing(grid, sample)

        def second_scale(batch: Tensor) -> Tensor:
            advance()
            return unit(backbone(enlarge(pixels[batch].float(), zoom(grid[batch]))))

        sample = replace(sample, features=torch.cat(list(map(second_scale, batches))))
        head = ldf.Method.fit(sample, ldf.Method.defaults(sample.shape))
        assert isinstance(head, ldf.Method)
        scale, classes = head.scales[0], head.defined(sample.descriptions)
        optimiser = torch.optim.Adam(zoom.layers.parameters(), _LEARNING_RATE)
        optimiser.add_param_group({"params": [zoom.interest], "lr": _INTEREST_RATE})

        def loss(batch: Tensor) -> Tensor:
            return scale.loss(scale.compress(second_scale(batch)), sample.targets[batch], classes)

        for _ in range(_PASSES * len(batches)):
            anchors = torch.randint(len(pixels), (_BATCH_SIZE // 2,), device=device)
            take_step(optimiser, loss, ldf.with_classmates(anchors, sample))
    backbone.cpu()
    return zoom.cpu()


def _pointing(grid: Tensor, task: Task) -> ZoomNet:
    zoom, wanted = ZoomNet(grid.shape[1]).to(grid.device), most_activated(grid)

    def loss(batch: Tensor) -> Tensor:
        return torch.nn.functional.mse_loss(zoom(grid[batch]), wanted[batch])

    descend(adamw(zoom.layers, _POINTING_RATE), loss, task, 32, _POINTING_ROUNDS)
    return zoom


def _sample(targets: Tensor) -> Tensor:
    """A mask of the same number of images from each class, and at least two."""
    chosen, classes = torch.zeros_like(targets, dtype=torch.bool), int(targets.max()) + 1
    for index in range(classes):
        rows = torch.nonzero(targets == index).ravel()
        chosen[rows[torch.randperm(len(rows))[: max(2, _MOST_IMAGES // classes)]]] = True
    return chosen


def _stacked(photos: Sequence[LabelledPhoto], results: Sequence[NDArray[Any] | ImageError]) -> Tensor:
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, ImageError):
            raise DataError(f"{photo.place} changed during training: {result}.")
    return torch.from_numpy(np.array(results))
