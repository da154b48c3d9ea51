"""A trained head: its image graph, a scorer for each kind of label, their fit, and its gate."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle import manifest as layout
from zsl_runtime.bundle.manifest import GAUSSIAN, MATCH, NAMES, PAIR, HeadRecipe
from zsl_runtime.core.arrays import Floats, Reals, unit_length
from zsl_runtime.core.errors import LabelError
from zsl_runtime.core.parallel import map_rows
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.heads.background import LearntPresence
from zsl_runtime.heads.blank import content_by_likeness
from zsl_runtime.heads.gate import Gate
from zsl_runtime.heads.head import Head, Margin, Margins, Pictures, Scores, joined_margins
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.names import NameScorer
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.heads.routing import Routing, route
from zsl_runtime.labels.descriptions import bundle_tables, describe
from zsl_runtime.labels.label import Label, name_key, refuse_same_class

Scorer = Callable[[Floats], Reals]  # (images, dimensions) to (images, classes)

# A tenth of the radius inside or outside moves the fit from 0.5 to 0.73 or 0.27.
_LOGITS_A_RADIUS = 10


def check_trained_prompts(folder: Path, recipe: HeadRecipe, trained: list[str], asked: Sequence[str]) -> None:
    if NAMES in recipe.inputs and asked and list(asked) != trained:
        raise LabelError(f"{folder} was trained with another prompt. Give the new one to `zsl-edge train`.")


def trained_head(
    bundle: Bundle, recipe: HeadRecipe, labels: Sequence[Label], request: LabelRequest, gpu: Gpu | None
) -> Head:
    check_trained_prompts(bundle.folder, recipe, bundle.manifest.prompts, request.prompts)
    refuse_same_class(labels)
    stored = bundle.arrays(layout.SEEN_CLASSES)
    row_of = {name_key(label.name): row for row, label in enumerate(recipe.seen)}
    is_seen = np.array([label.key in row_of for label in labels])
    rows = np.array([row_of[label.key] for label in labels if label.key in row_of], np.intp)
    unseen = [label for label in labels if label.key not in row_of]
    classes, unseen_margins = _unseen_classes(bundle, recipe, stored, unseen, request, gpu)
    prototypes = stored["prototypes"][rows]
    seen_fit, presence = (
        _prototype_fit(prototypes, stored["radii"][rows]),
        LearntPresence(bundle, stored["prototypes"], prototypes),
    )
    scorer = TrainedScorer(bundle, recipe, stored["vectors"], rows, classes, gpu)
    is_gated = stored["sizes"][rows] >= layout.FEWEST_IMAGES_FOR_A_GATE if recipe.gate else False

    def score(pictures: Pictures) -> Scores:
        features = pictures.vectors
        logits = np.zeros((len(features), len(labels)), like=features)
        logits[:, is_seen], logits[:, ~is_seen], novelty = scorer.score(features, request.favour_unseen)
        # Lying near any seen class shows that an image is of one. The head knows better of which.
        match, own = seen_fit(features), logits[:, is_seen]
        nearest, best = (part.max(axis=1, keepdims=True, initial=-np.inf) for part in (match, own))
        match = np.where(own == best, nearest, match)
        if novelty is not None and not unseen:
            match = np.where(is_gated, np.minimum(match, -novelty[:, None]), match)
        of_seen = {
            Margin.CONTENT: content_by_likeness(pictures, prototypes, np.arange(len(rows))),
            **presence.margins(features),
            Margin.MATCH: match,
        }
        sides = (is_seen, of_seen), (~is_seen, unseen_margins(pictures))
        return Scores(logits, joined_margins(logits, sides), novelty)

    return Head(labels, is_seen, score)


def _unseen_classes(
    bundle: Bundle,
    recipe: HeadRecipe,
    stored: Mapping[str, Floats],
    labels: Sequence[Label],
    request: LabelRequest,
    gpu: Gpu | None,
) -> tuple[Floats, Callable[[Pictures], Margins]]:
    """Their class vectors, and what gives their margins."""
    tables = bundle_tables(bundle, recipe, request.tables, labels)
    if not labels:
        return stored["vectors"][:0], lambda _: {}
    parts = {kind: describe(labels, found) for kind, found in tables.items()}
    # A name tells fit far better than a predicted prototype, so that is only for labels without one.
    codes = np.array([bool(tables) and label.is_code for label in labels])
    nameless, by_name = codes | (bool(tables) and not recipe.names_tell), None
    by_prototype: Scorer = _no_classes
    if bundle.manifest.names:
        names = name_vectors(bundle, labels, request.prompts)
        by_name = NameScorer(bundle, labels, names, gpu)
        parts[NAMES] = names * ~codes[:, None]  # zeros tell the head that there is no name
    if nameless.any():
        table_rows = np.hstack([parts[kind][nameless] for kind in tables])
        expected = unit_length(table_rows @ stored["prototype_weight"] + stored["prototype_bias"])
        by_prototype = _prototype_fit(expected, np.repeat(stored["unseen_radius"], len(expected)))

    def margins(pictures: Pictures) -> Margins:
        nothing = np.full((len(pictures.vectors), len(labels)), -np.inf, like=pictures.vectors)
        content = np.where(pictures.is_blank[:, None], nothing, np.inf)
        found = (
            by_name.score(pictures).margins if by_name else {Margin.CONTENT: content, Margin.MATCH: nothing}
        )
        match = found[Margin.MATCH]
        match[:, nameless] = np.maximum(match[:, nameless], by_prototype(pictures.vectors))
        if by_name:  # these may be scenes, for all that their names say
            found[Margin.PRESENCE][:, nameless] = np.inf
        return found

    descriptions = np.hstack([parts[kind] for kind in recipe.inputs])
    return bundle.load(layout.CLASS_HEAD_GRAPH, OnnxRuntimeCpu).run(descriptions), margins


def _prototype_fit(prototypes: Floats, radii: Floats) -> Scorer:
    """From each class's typical image vector: even odds where the cosine distance to it equals its radius."""
    if not len(prototypes):
        return _no_classes
    depths = MatchScorer(prototypes / radii[:, None], 1 - 1 / radii.astype(np.float64))
    return lambda features: _LOGITS_A_RADIUS * depths.scores(features)


class TrainedScorer:
    def __init__(
        self,
        bundle: Bundle,
        recipe: HeadRecipe,
        seen: Floats,
        listed: NDArray[np.intp],
        unseen: Floats,
        gpu: Gpu | None = None,
    ) -> None:
        """`seen` and `unseen` are class vectors. The run's seen labels are the `listed` rows of the first."""
        self._recipe, self._listed = recipe, listed
        self._image_head = bundle.load(layout.IMAGE_HEAD_GRAPH, OnnxRuntimeCpu)
        has_pairs = PAIR in (recipe.seen_scorer, recipe.unseen_scorer)
        pair = bundle.load(layout.PAIR_GRAPH, OnnxRuntimeCpu) if has_pairs else None
        # On the CPU, which leaves out no tail: the listed classes might all be in it.
        self._seen = _scorer(pair, recipe.seen_scorer, seen if len(listed) else seen[:0], None)
        self._unseen = _scorer(pair, recipe.unseen_scorer, unseen, gpu)
        self._gate = Gate(bundle, recipe.gate, not len(unseen), gpu) if recipe.gate else None

    def score(self, features: Floats, favour_unseen: float) -> tuple[Reals, Reals, Reals | None]:
        """The logits of the seen and of the unseen labels, and the gate's log-odds of novelty."""
        recipe, vectors = self._recipe, self._image_head.run(features)
        seen, unseen = (recipe.scale * scores(vectors) for scores in (self._seen, self._unseen))
        routing, shift, novelty = Routing.JOINT, np.array([recipe.seen_penalty + favour_unseen]), None
        if self._gate and recipe.gate:
            odds = self._gate.log_odds(features, vectors)
            routing, novelty = Routing(recipe.gate.routing), odds + favour_unseen
            shift = shift + recipe.gate.weight * odds
        if not (seen.size and unseen.size):
            return seen[:, self._listed], unseen, novelty
        return *route(routing, seen, unseen, shift[:, None], self._listed), novelty


def _no_classes(vectors: Floats) -> Reals:
    return np.zeros((len(vectors), 0))


def _scorer(pair: OnnxRuntimeCpu | None, kind: str, classes: Floats, gpu: Gpu | None) -> Scorer:
    """A class vector ends in its bias for `match`, and in its variance for `gaussian`."""
    if not len(classes):
        return _no_classes
    if kind == MATCH:
        return MatchScorer(classes[:, :-1], classes[:, -1], gpu).scores
    if kind == GAUSSIAN:
        from zsl_runtime.heads.gaussian import GaussianScorer

        gaussians = GaussianScorer(classes[:, :-1], classes[:, -1], gpu)
        return lambda vectors: map_rows(gaussians.scores, vectors)
    assert pair

    def compare(vector: Floats) -> Reals:
        images = np.broadcast_to(vector, (len(classes), len(vector)))
        return pair.run(np.concatenate([images, classes], axis=1)).astype(np.float64)

    return lambda vectors: map_rows(compare, vectors)
