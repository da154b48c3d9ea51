"""Scores labels by their names alone. docs/design/unknown.md has the method and figures."""

import re
from collections.abc import Sequence

import numpy as np

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.core.errors import BundleError
from zsl_runtime.heads.blank import BlankByName
from zsl_runtime.heads.empty import SCENERY, EmptyScenes
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.nouns import everyday_nouns, nearest_rows
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import without_article

# A label that is nearest to one of these nouns names what a whole picture is, not a thing that may be absent.
_SURFACES = (
    "wood, metal, brick, fabric, carpet, x ray, microscope slide, blank screen, blurry background, pattern"
)
_WRITING = "document, receipt, letter, newspaper, poster, screenshot, logo"
# "The words DEER TRAIL" is nearest to "deer", so only its wording shows that it is about text.
_ABOUT_TEXT = re.compile(
    r"\b(text|word|say|saying|reads|written|writing|caption|subtitle|banner|timestamp|watermark|overlay|sign)s?\b"
    '|["\u201c\u00ab]',
    re.IGNORECASE,
)
_CHANCE_LEAD = 2.5  # of the best of hundreds of nouns over the best of a few labels


def name_head(
    bundle: Bundle,
    labels: Sequence[Label],
    vectors: Floats,
    gpu: Gpu | None = None,
    prompts: Sequence[str] = (),
) -> Head:
    scorer = NameScorer(bundle, labels, vectors, gpu)
    wordings = [*(prompts or bundle.manifest.prompts), *(label.description or label.name for label in labels)]
    reads_text = scorer.names_writing or bool(_ABOUT_TEXT.search("\n".join(wordings).replace("_", " ")))
    return Head(
        labels,
        np.zeros(len(labels), bool),
        lambda given: scorer.score(given.vectors),
        scorer.blank_limits,
        not reads_text,
    )


class NameScorer:
    """A softmax cannot say "none of these", and a fixed floor on the logit suits either clear photos or vague
    ones. So each image sets its own bar, from how it matches some hundreds of everyday nouns: the more those
    stand out, the more a true label is expected to. A label for a thing must also keep up with empty scenes.
    """

    def __init__(
        self, bundle: Bundle, labels: Sequence[Label], vectors: Floats, gpu: Gpu | None = None
    ) -> None:
        if (recipe := bundle.manifest.names) is None:
            raise BundleError(f"The encoder of {bundle.folder} cannot read names.")
        self._recipe, scale = recipe.fit, np.float32(recipe.logit_scale)
        self._labels = MatchScorer(vectors * scale, recipe.logit_bias, gpu)
        nouns, rows_of = bundle.array(NOUN_VECTORS), everyday_nouns().rows
        self._empty, self._noun_count = EmptyScenes(bundle, nouns), len(nouns)
        self._rivals = MatchScorer(np.vstack([nouns, self._empty.vectors]) * scale, recipe.logit_bias)
        nearest = nearest_rows(vectors, nouns, self._empty.vectors)
        self._blank = BlankByName(labels, nearest)
        scenes = rows_of(f"{SCENERY}, {_SURFACES}, {_WRITING}")
        self._thing_nouns = np.delete(np.arange(len(nouns)), scenes)
        self.is_scene = (np.isin(nearest, scenes) | (nearest >= len(nouns))) & vectors.any(axis=1)
        self.is_scene |= self._blank.is_called_blank
        self.names_writing = bool(np.isin(nearest, rows_of(_WRITING)).any())
        # The encoder gives a dog a low logit for "animal", so the nouns of a kind stand in for its name.
        kinds = recipe.fit.kinds
        self._stand_ins = {
            column: rows
            for column, kind in enumerate(without_article(label.words) for label in labels)
            if (rows := kinds.get(kind) or kinds.get(kind.removesuffix("s")))
        }

    def score(self, vectors: Floats) -> Scores:
        logits, nouns, empty_scenes = self._logits(vectors)
        raised = self._with_stand_ins(logits, nouns)
        # The best of many nouns is high by chance even in an empty scene, so here it counts half.
        limits = ((logits + raised) / 2 if self._stand_ins else logits) - self._empty.bar(empty_scenes)
        np.copyto(limits, np.inf, where=self.is_scene)
        scores = Scores(logits, raised - self._bar(nouns)[:, None]).limited(limits)
        self._blank.limit_if_blank(scores, raised, nouns)
        return scores

    def presence(self, vectors: Floats) -> Reals:
        """(images,): the lead over the empty scenes' bar of the best thing, among the labels or the nouns."""
        logits, nouns, empty_scenes = self._logits(vectors)
        best_label = logits.max(axis=1, where=~self.is_scene, initial=-np.inf)
        best = np.maximum(best_label, nouns[:, self._thing_nouns].max(axis=1) - _CHANCE_LEAD)
        leads: Reals = best - self._empty.bar(empty_scenes)[:, 0]
        return leads

    def blank_limits(self, vectors: Floats) -> Reals:
        logits, nouns, _ = self._logits(vectors)
        return self._blank.limits(self._with_stand_ins(logits, nouns), nouns)

    def margins(self, vectors: Floats) -> Reals:
        """How far each label's logit is above the nouns' bar, with no noun standing in."""
        logits, nouns, _ = self._logits(vectors)
        return logits - self._bar(nouns)[:, None]

    def _logits(self, vectors: Floats) -> tuple[Reals, Reals, Reals]:
        """Of the labels, the nouns and the empty scenes."""
        rivals = self._rivals.scores(vectors)
        return self._labels.scores(vectors), rivals[:, : self._noun_count], rivals[:, self._noun_count :]

    def _with_stand_ins(self, logits: Reals, nouns: Reals) -> Reals:
        raised = logits.copy() if self._stand_ins else logits
        for column, rows in self._stand_ins.items():
            raised[:, column] = np.maximum(logits[:, column], nouns[:, rows].max(axis=1))
        return raised

    def _bar(self, nouns: Reals) -> Reals:
        recipe, leaders = self._recipe, np.sort(nouns)[:, -self._recipe.leaders :]
        weighted = recipe.best_weight * leaders[:, -1] + recipe.leaders_weight * leaders.mean(axis=1)
        bar: Reals = weighted + recipe.mean_weight * nouns.mean(axis=1) + recipe.offset
        return bar
