"""Makes a run's labels ready to score, with a bundle's trained head or from names, and with any examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import (
    CLASS_HEAD_GRAPH,
    FEWEST_IMAGES_FOR_A_GATE,
    NAMES,
    SEEN_CLASSES,
    HeadRecipe,
)
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import BundleError, LabelError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import choose_labels, default_labels, name_vectors
from zsl_runtime.heads.episodic import episodic_head
from zsl_runtime.heads.examples.baked import gather_examples
from zsl_runtime.heads.examples.head import example_head
from zsl_runtime.heads.fit import Fit, NameFit, PrototypeFit, sigmoid
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.trained import TrainedScorer
from zsl_runtime.labels.descriptions import bundle_tables, describe
from zsl_runtime.labels.label import Label, name_key, refuse_same_class, with_missing
from zsl_runtime.labels.wording import check_prompts


@dataclass(frozen=True)
class LabelRequest:
    """Empty `labels` or `prompts` mean the bundle's own. `tables` maps a kind of table to a user's file."""

    labels: Sequence[Label] = ()
    prompts: Sequence[str] = ()
    tables: Mapping[str, Path] = field(default_factory=dict)
    favour_unseen: float = 0
    examples: Features | None = None

    def __post_init__(self) -> None:
        check_prompts(self.prompts)
        if not abs(self.favour_unseen) <= 1e6:
            raise LabelError(
                f"--favour-unseen takes a modest number, such as 1 or -2, not {self.favour_unseen}."
            )


def load_head(bundle: Bundle, request: LabelRequest, gpu: Gpu | None = None) -> Head:
    """Its graphs are small, and run on the CPU. Only searches among very many labels use the `gpu`."""
    episodic = bundle.manifest.episodic
    if episodic and (request.prompts or request.tables or request.favour_unseen):
        raise LabelError(
            f"{bundle.folder} reads only examples, so prompts, tables and --favour-unseen do not apply."
        )
    if not (request.examples or bundle.manifest.examples or episodic):
        return _plain_head(bundle, request, gpu)
    labels = with_missing(
        request.labels or default_labels(bundle), request.examples.classes if request.examples else []
    )
    refuse_same_class(labels)
    examples = gather_examples(bundle, request.examples, labels)
    if episodic:
        return episodic_head(bundle, episodic, labels, examples)
    if examples is None:
        return _plain_head(bundle, request, gpu)

    def load_plain(some: Sequence[Label]) -> Head:
        return _plain_head(bundle, replace(request, labels=some, favour_unseen=0), gpu)

    return example_head(bundle, labels, examples, load_plain, request.favour_unseen)


def _plain_head(bundle: Bundle, request: LabelRequest, gpu: Gpu | None) -> Head:
    labels = choose_labels(bundle, request.labels)
    if recipe := bundle.manifest.head:
        if request.tables and not request.labels:
            log.info("A table only describes labels. To use its new classes, list them with --classes.")
        return _trained_head(bundle, recipe, labels, request, gpu)
    if request.tables:
        raise LabelError("Attributes and word vectors need a bundle that was trained with them.")
    return name_head(bundle, labels, name_vectors(bundle, labels, request.prompts), gpu)


def name_head(bundle: Bundle, labels: Sequence[Label], vectors: Floats, gpu: Gpu | None = None) -> Head:
    recipe = bundle.manifest.names
    if recipe is None:
        raise BundleError(f"The encoder of {bundle.folder} cannot read names.")
    names = NameFit(bundle, recipe, labels, vectors, gpu)
    return Head(labels, np.zeros(len(labels), bool), lambda vector: Scores(*names.with_logits(vector)))


def check_trained_prompts(folder: Path, recipe: HeadRecipe, own: list[str], asked: Sequence[str]) -> None:
    if NAMES in recipe.inputs and asked and list(asked) != own:
        raise LabelError(f"{folder} was trained with another prompt. Give --prompt to `zsl-edge train`.")


def _trained_head(
    bundle: Bundle,
    recipe: HeadRecipe,
    labels: Sequence[Label],
    request: LabelRequest,
    gpu: Gpu | None,
) -> Head:
    manifest = bundle.manifest
    check_trained_prompts(bundle.folder, recipe, manifest.prompts, request.prompts)
    refuse_same_class(labels)
    stored = bundle.load(SEEN_CLASSES, load_file)
    row_of = {name_key(label.name): row for row, label in enumerate(recipe.seen)}
    is_seen = np.array([label.key in row_of for label in labels])
    rows = np.array([row_of[label.key] for label in labels if label.key in row_of], np.intp)
    unseen = [label for label in labels if label.key not in row_of]
    tables = bundle_tables(bundle, recipe, request.tables, unseen)

    classes = stored["vectors"][:0]
    fits: list[Fit] = [PrototypeFit(stored["prototypes"][rows], stored["radii"][rows])] if len(rows) else []
    if unseen:
        parts = {kind: describe(unseen, own) for kind, own in tables.items()}
        # A name judges fit far better than a predicted prototype, so that is only for labels without one.
        codes = np.array([bool(tables) and label.is_code for label in unseen])
        nameless = codes | (bool(tables) and not recipe.names_tell)
        if manifest.names:
            names = name_vectors(bundle, unseen, request.prompts)
            fits.append(NameFit(bundle, manifest.names, unseen, names, gpu))
            parts[NAMES] = names * ~codes[:, None]  # zeros tell the head that there is no name
        descriptions = np.hstack([parts[kind] for kind in recipe.inputs])
        classes = bundle.load(CLASS_HEAD_GRAPH, OnnxRuntimeCpu).run(descriptions)
        if nameless.any():
            table_rows = np.hstack([parts[kind][nameless] for kind in tables])
            expected = unit_length(table_rows @ stored["prototype_weight"] + stored["prototype_bias"])
            fits.append(PrototypeFit(expected, np.repeat(stored["unseen_radius"], len(expected))))
    scorer = TrainedScorer(bundle, recipe, stored["vectors"], rows, classes, gpu)

    small = rows[stored["sizes"][rows] < FEWEST_IMAGES_FOR_A_GATE] if recipe.gate else rows[:0]
    ungated = [PrototypeFit(stored["prototypes"][small], stored["radii"][small])] if len(small) else []

    def judge(features: Floats) -> Scores:
        logits, fit = np.empty(len(labels)), max(own.of(features) for own in fits)
        logits[is_seen], logits[~is_seen], odds = scorer.score(features, request.favour_unseen)
        if odds is not None and not unseen:
            fit = max([min(fit, 1 - sigmoid(odds)), *(own.of(features) for own in ungated)])
        return Scores(logits, fit, odds)

    return Head(labels, is_seen, judge)
