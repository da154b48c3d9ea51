"""Trains a few-shot network on episodes of the seen classes, and writes its checkpoint."""

import math
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from zsl_edge.data import xlsa
from zsl_edge.data.examples import split_off_none
from zsl_edge.data.features import embed_photos, readable
from zsl_edge.data.photos import by_inner_folders, find_labelled_photos
from zsl_edge.evaluation.metrics import Indices
from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    COMPARER_WEIGHTS,
    CONV4_WEIGHTS,
    Checkpoint,
    write_checkpoint,
)
from zsl_edge.training.core.tensors import module_weights, to_array, torch_device
from zsl_edge.training.data import training_embedder, without_copies
from zsl_edge.training.episodic.learner import SCHEDULES, Learner
from zsl_edge.training.episodic.network import EpisodicHead, Whitener
from zsl_edge.training.episodic.pictures import kind_of, read_pixels
from zsl_edge.training.episodic.sampler import Sampler
from zsl_edge.training.episodic.validation import HeldOutEpisodes
from zsl_edge.training.options import (
    CONV4,
    DEFAULT_SHOTS,
    DEFAULT_WAYS,
    EpisodeOptions,
    ImageKind,
    TrainOptions,
)
from zsl_export.options import Precision
from zsl_export.staging import check_replaceable
from zsl_runtime.backends.devices import target_for
from zsl_runtime.backends.wheels import check_wheels
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NONE_EXAMPLES, EpisodicRecipe
from zsl_runtime.core.errors import DataError, ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features

_FEWEST_WAYS = 2
_MOST_NUMBERS_AN_EPISODE = 250_000_000  # in its pairs, of which training keeps a few copies
# A tenth of the classes is held out: at least five if that is no more than a third, and at most a hundred.
_ENOUGH_HELD_OUT, _MOST_HELD_OUT, _MOST_HELD_OUT_A_CLASS = 5, 100, 20


@torch.no_grad()
def train_on_episodes(method: str, options: TrainOptions, wanted: EpisodeOptions, target: Path) -> Checkpoint:
    check_wheels()
    check_replaceable(target, CHECKPOINT)
    images, none, kind, encoder = _read(options, wanted)
    images = without_copies(images)
    inputs = torch.from_numpy(images.vectors)
    sampler, held_out_classes = _split(images, wanted, options.seed)
    held_out = HeldOutEpisodes(inputs, held_out_classes, sampler.shots, options.seed)

    torch.manual_seed(options.seed)
    head = EpisodicHead(method, kind or inputs.shape[1])
    if sampler.ways**2 * (sampler.shots + 1) * head.size > _MOST_NUMBERS_AN_EPISODE:
        raise ZslError("One such episode would take too much memory. Give fewer --ways or --shots.")
    if isinstance(head.prepare, Whitener):
        head.prepare.fit([inputs[rows] for rows in sampler.classes])
    learner = Learner(head, kind, torch_device(options.device))
    steps = math.ceil((wanted.episodes or 0) / sampler.episodes_a_step) or SCHEDULES[kind].steps(sampler)
    best = learner.learn(inputs, sampler, steps, held_out)
    one, many = held_out.calibrate(head, learner.vectors(held_out.inputs))

    arrays = {COMPARER_WEIGHTS: module_weights(head)}
    if kind:
        arrays[CONV4_WEIGHTS] = module_weights(learner.encoder)
    if none:
        arrays[NONE_EXAMPLES] = {"vectors": to_array(learner.vectors(torch.from_numpy(none.vectors)))}
    episodes, pools = steps * sampler.episodes_a_step, head.comparer.pools_examples
    protocol = {"classes": len(held_out_classes), "ways": held_out.ways, "shots": held_out.shots}
    names = tuple(label.name for label in images.classes)
    return write_checkpoint(
        target,
        arrays,
        encoder,
        options,
        method=method,
        settings={"images": kind.value if kind else None, "feature_size": head.size, "episodes": episodes},
        episodic=EpisodicRecipe(len(sampler.classes), sampler.ways, sampler.shots, pools, one, many, names),
        validation=protocol | asdict(best),
    )


def _read(
    options: TrainOptions, wanted: EpisodeOptions
) -> tuple[Features, Features | None, ImageKind | None, Bundle | None]:
    """Of the classes and of none: pixels of a kind, for conv4, or else vectors and their encoder."""
    if folder := xlsa.xlsa_folder(options.data):
        raise DataError(f"{folder} holds ready-made features, and training on episodes takes photos.")
    photos, none = split_off_none(find_labelled_photos(options.data))
    photos = by_inner_folders(photos)
    _check_enough(np.unique([photo.label.key for photo in photos], return_counts=True)[1], wanted)
    if options.encoder != CONV4:
        embedder = training_embedder(options)
        return (
            embed_photos(embedder.for_run(), photos),
            embed_photos(embedder.for_run(), none) if none else None,
            None,
            embedder.bundle,
        )
    if options.precision not in (None, Precision.FP32):
        raise ZslError(f"{CONV4} runs in fp32 only.")
    target_for(options.device)  # a named device that is absent is refused
    kind = wanted.images or kind_of(photos)
    if not wanted.images:
        log.info(f"These images look like {kind.value}. If they are not, say so with --images.")
    images = readable(photos, read_pixels(photos, kind))
    return images, readable(none, read_pixels(none, kind)) if none else None, kind, None


def _check_enough(sizes: Indices, wanted: EpisodeOptions) -> None:
    usable, needed = int((sizes > 1).sum()), max(2 * _FEWEST_WAYS, wanted.ways or 0)
    if usable < needed:
        raise DataError(
            f"These episodes need {needed:,} classes of two or more different images, "
            f"and the data has {usable:,}."
        )
    if wanted.shots and sizes.max() <= wanted.shots:
        raise DataError(
            f"--shots {wanted.shots} needs {wanted.shots + 1} different images of a class, one of them to "
            f"be the query. The largest class has {sizes.max()}."
        )


def _split(data: Features, wanted: EpisodeOptions, seed: int) -> tuple[Sampler, list[Indices]]:
    """What draws the training episodes, and the rows of each held-out class."""
    sizes, random = np.bincount(data.targets), np.random.default_rng(seed)
    _check_enough(sizes, wanted)
    if (sizes < 2).any():
        example = data.classes[sizes.argmin()].name
        log.warning(f'Left out classes of one image: {(sizes < 2).sum():,}, such as "{example}".')
    classes = [
        np.flatnonzero(data.targets == index) for index in random.permutation(np.flatnonzero(sizes > 1))
    ]
    count = len(classes)
    held = min(max(count // 10, _ENOUGH_HELD_OUT), count // 3, _MOST_HELD_OUT, count - (wanted.ways or 0))
    held = max(held, _FEWEST_WAYS)
    ways = min(wanted.ways or DEFAULT_WAYS, count - held)
    if ways < (wanted.ways or 0):
        log.info(f"Episodes have {ways} ways, since {held} of the {count} classes are held out.")
    shots = wanted.shots or min(DEFAULT_SHOTS, max(map(len, classes[held:])) - 1)
    held_out = [random.permutation(rows)[: max(_MOST_HELD_OUT_A_CLASS, shots + 1)] for rows in classes[:held]]
    return Sampler(classes[held:], ways, shots), held_out
