"""`zsl-edge train`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from zsl_edge.cli.options import EPISODES, EncoderPrecision, reworded, taking
from zsl_edge.cli.parsing import expand_wildcards
from zsl_edge.cli.terminal import say
from zsl_edge.training.options import (
    CONV4,
    DEFAULT_METHOD,
    EPISODIC_METHODS,
    GATES,
    MODELS,
    MOST_SHOTS,
    MOST_WAYS,
    NO_GATE,
    RELATION,
    SIAMESE,
    EpisodeOptions,
    ImageKind,
    TrainOptions,
    check_choice,
)
from zsl_runtime.backends.devices import Device
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.bundle.manifest import NAMES
from zsl_runtime.core.declarations import Limits, Option
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.parallel import allowed_cores
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.wording import DEFAULT_PROMPTS
from zsl_runtime.pipeline.options import MODEL, Options

if TYPE_CHECKING:
    from zsl_edge.training.checkpoint import Checkpoint
    from zsl_edge.training.train import Trained

EXAMPLES = """Examples:

zsl-edge train --data ./seen

zsl-edge train --model devise --data ./seen --attributes attributes.csv

zsl-edge train --model cmt --data ./seen --word-vectors glove.txt --gate loop

zsl-edge train --model sae --data photos.csv --encoder facebook/dinov2-small --word-vectors glove.txt

zsl-edge train --model relation --data ./seen --ways 5 --shots 5 --encoder conv4
"""
_TRAINING, _GATE = "Training", "Telling new classes from seen ones"
_FEW_CLASSES_ADVICE = f"So few classes teach little about unseen labels. {DEFAULT_METHOD} copes best."


def train(
    *,
    data: Annotated[
        list[Path],
        Option(_TRAINING, "PATH"),
        "A folder with a folder of photos for each class, a CSV of path and label, or an xlsa17 folder.",
    ],
    model: Annotated[
        str | None,
        Option(_TRAINING, "METHOD"),
        f"One of {', '.join(MODELS)}. By default {DEFAULT_METHOD}, or {RELATION} on episodes.",
    ] = None,
    output: Annotated[
        Path | None,
        Option(_TRAINING, "FOLDER"),
        "Where the checkpoint goes. By default ./checkpoints/METHOD.",
    ] = None,
    zoom: Annotated[
        bool, Option(_TRAINING), "For ldf: learn where to zoom in. Needs a ResNet or DINOv2 --encoder."
    ] = False,
    seed: Annotated[int, Option(_TRAINING, "N", Limits(0, 2**32)), "Fixes every random choice."] = 0,
    options: Annotated[
        Options, taking("classes", "labels", "prompts", "attributes", "word_vectors", "device")
    ],
    gate: Annotated[
        str | None,
        Option(_GATE, "NAME"),
        f"The novelty detector: {', '.join(GATES)} or {NO_GATE}. By default gaussian for cmt, else none.",
    ] = None,
    routing: Annotated[
        Routing | None,
        Option(_GATE, "|".join(routing.value for routing in Routing)),
        "The gate decides with the method (joint, the default), or alone.",
    ] = None,
    ways: Annotated[
        int | None, Option(EPISODES, "N", Limits(2, MOST_WAYS)), "Train on random tasks of N classes."
    ] = None,
    shots: Annotated[
        int | None, Option(EPISODES, "K", Limits(1, MOST_SHOTS)), "Most examples of each class in a task."
    ] = None,
    episodes: Annotated[
        int | None, Option(EPISODES, "N", Limits(1)), "How many tasks. By default, it grows with the data."
    ] = None,
    images: Annotated[
        ImageKind | None,
        Option(EPISODES, "|".join(kind.value for kind in ImageKind)),
        "For conv4: 28 pixels in grey, or 84 in colour. By default chosen from the data.",
    ] = None,
    encoder: Annotated[
        str | None,
        reworded("encoder", MODEL),
        "A SigLIP, SigLIP 2 (the default), ResNet or DINOv2 model, or conv4 to train one on episodes.",
    ] = None,
    precision: EncoderPrecision = None,
) -> None:
    """Learn from labelled photos, to classify their classes and new ones better.

    Writes a checkpoint, which export turns into a bundle for classify.

    Classes are described by their names, or by --attributes or --word-vectors.

    On episodes, it learns instead to classify any class from a few --examples.
    """
    wanted = EpisodeOptions(ways, shots, episodes, images)
    on_episodes = wanted != EpisodeOptions() or encoder == CONV4 or model == SIAMESE
    model = model or (RELATION if on_episodes else DEFAULT_METHOD)
    check_choice("method", model, MODELS)
    if on_episodes:
        zero_shot_options = {
            "gate": gate not in (None, NO_GATE),
            "routing": routing,
            "zoom": zoom,
            **{
                name: getattr(options, name)
                for name in ("attributes", "word_vectors", "classes", "labels", "prompts")
            },
        }
        _check_episodic(model, zero_shot_options)
    if images and encoder != CONV4:
        raise ZslError(f"--images goes with --encoder {CONV4}. Other encoders have a fixed size.")
    check_choice("gate", gate or NO_GATE, [*GATES, NO_GATE])
    require_extra("train", "torch", "onnxscript", purpose="Training")
    _load_torch()
    from zsl_edge.training.checkpoint import check_same_kind, default_checkpoint
    from zsl_edge.training.episodic.train import train_on_episodes
    from zsl_edge.training.train import train as run_training

    request = options.request()
    training = TrainOptions(
        data=[Path(path) for path in expand_wildcards(map(str, data))],
        tables=request.tables,
        labels=request.labels,
        prompts=request.prompts or DEFAULT_PROMPTS,
        encoder=encoder,
        precision=precision,
        seed=seed,
        gate=gate,
        routing=routing,
        zoom=zoom,
        device=Device.parse(options.device),
    )
    target = output or default_checkpoint(model)
    if not output:
        check_same_kind(target, on_episodes)
    if on_episodes:
        say(*_episodic_account(train_on_episodes(model, training, wanted, target)))
    else:
        say(*_account(run_training(model, training, target)))
    say(
        f"Wrote {target}. Next: zsl-edge export "
        + (f"--checkpoint {target}" if output else f"--model {model}")
    )


def _load_torch() -> None:
    """Its threads would spin while they wait for each other, which on a busy CPU holds the awaited one up."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # OpenMP reads it when it is loaded
    import torch

    torch.set_num_threads(min(torch.get_num_threads(), allowed_cores()))  # it knows no container's quota


def _check_episodic(model: str, zero_shot_options: Mapping[str, object]) -> None:
    if model not in EPISODIC_METHODS:
        raise ZslError(
            f"{model} does not train on episodes. --ways, --shots, --episodes, --images and "
            f"--encoder {CONV4} go with --model {' or '.join(EPISODIC_METHODS)}."
        )
    for name, given in zero_shot_options.items():
        if given:
            raise ZslError(
                f"Training on episodes reads only images and their classes, so `{name}` does not apply."
            )


def _episodic_account(record: "Checkpoint") -> list[str]:
    recipe, best = record.episodic, record.validation
    assert recipe and best
    encoder = record.encoder.encoder if record.encoder else f"{CONV4} for {record.settings['images']}"
    shots = f"up to {recipe.shots} shots" if recipe.pools_examples and recipe.shots > 1 else "1 shot"
    most = f", {best['most_shots']:.1f}% with {best['shots']}" if best["shots"] > 1 else ""
    return [
        f"Trained {record.method} with {encoder} on {counted(record.settings['episodes'], 'episode')} "
        f"of {recipe.classes:,} classes: {recipe.ways} ways, {shots}.",
        f"Validation, {best['ways']}-way on {best['classes']} held-out classes: {best['one_shot']:.1f}% with "
        f"1 example{most}. Kept the best weights, from episode {best['episodes']:,}.",
    ]


def _account(trained: "Trained") -> list[str]:
    from zsl_edge.training.validation.folds import FEWEST_CLASSES, FEWEST_IMAGES

    method, head, task, validation = trained.method, trained.head, trained.task, trained.validation
    settings = ", ".join(f"{key} {value}" for key, value in trained.model.settings.items()).replace("_", " ")
    lines = [
        f"Trained {method} on {len(task.targets):,} images of {len(head.seen):,} classes, "
        f"described by {' and '.join(head.inputs).replace('_', ' ')} "
        f"({head.setting}: {'with' if head.unseen else 'without'} unseen labels known in advance), "
        f"on {task.features.device.type}."
    ]
    if head.gate and trained.calibration.gate:
        area = trained.calibration.gate.auroc
        measured = (
            "two classes leave none to test it on"
            if area is None
            else f"AUROC {area:.2f} on held-out classes"
        )
        lines.append(f"Gate {head.gate.name}, with {head.gate.routing} routing: {measured}.")
    if head.seen_penalty:
        settings += f", seen-class penalty {head.seen_penalty:.2f}"
    if NAMES in head.inputs and not task.informative.all():
        vague = [label.name for label, tells in zip(head.seen, task.informative, strict=True) if not tells]
        lines.append(f'Names that say little about their images: {len(vague):,}, such as "{vague[0]}".')
    if validation is None:
        return [
            *lines,
            f"Too few classes or images to validate: that takes {FEWEST_CLASSES} classes with a description "
            f"and {FEWEST_IMAGES} images or more.",
            f"Using the defaults: {settings}.",
            *([_FEW_CLASSES_ADVICE] if method != DEFAULT_METHOD else []),
        ]
    lines += [
        f"Chosen on held-out seen classes and images ({validation.folds} folds): {settings}.",
        f"{'Validation, %':<24}{'ZSL':>7}{'U':>7}{'S':>7}{'H':>7}",
    ]
    baseline = validation.names_only
    for name, metrics in ((method, validation.trained), ("names only, no training", baseline)):
        if metrics:
            figures = (metrics.zsl, metrics.unseen, metrics.seen, metrics.harmonic)
            lines.append(f"{name:<24}" + "".join(f"{figure:7.1f}" for figure in figures))
    lines.append(
        "ZSL: unseen classes alone. U, S: unseen and seen, among all labels. H: their harmonic mean."
    )
    if baseline is None:
        lines.append("There is no names-only result to compare with, since the names could not be encoded.")
    elif (baseline.harmonic or 0) > (validation.trained.harmonic or 0):
        lines.append("Names alone did better here. Consider --bundle pretrained, or another --model.")
    return lines
