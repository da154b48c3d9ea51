"""Scores labels by their names alone. docs/design/unknown.md has the method and figures."""

import re
from collections.abc import Sequence

import numpy as np

from zsl_runtime.backends.nvidia.gpus import Gpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.heads.background import WRITING, Background
from zsl_runtime.heads.blank import ContentByName
from zsl_runtime.heads.head import SHARPNESS, Head, Margin, Pictures, Scores
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.nouns import everyday_nouns, nearest_rows
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.opposites import find_opposites
from zsl_runtime.labels.wording import without_article

# "The words DEER TRAIL" is nearest to "deer", so only its wording shows that it is about text.
_ABOUT_TEXT = re.compile(
    r"\b(text|word|say|saying|reads|written|writing|caption|subtitle|banner|timestamp|watermark|overlay|sign)s?\b"
    '|["\u201c\u00ab]',
    re.IGNORECASE,
)
_LABEL_BONUS = 2.5  # a listed thing is likelier to be there than any one of hundreds of nouns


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
    return Head(labels, np.zeros(len(labels), bool), scorer.score, not reads_text)


class NameScorer:
    """A softmax cannot say "none of these", and a fixed floor on the logit suits either clear photos or vague
    ones. So each image sets its own bar, from how it matches some hundreds of everyday nouns: the more those
    stand out, the more a true label is expected to.
    """

    def __init__(
        self, bundle: Bundle, labels: Sequence[Label], vectors: Floats, gpu: Gpu | None = None
    ) -> None:
        self._background = background = Background(bundle)
        recipe = bundle.manifest.names
        assert recipe
        self._recipe = recipe.fit
        self._labels = MatchScorer(vectors * np.float32(recipe.logit_scale), recipe.logit_bias, gpu)
        nearest = nearest_rows(vectors, background.nouns, background.scenes)
        self._content, self._opposites = ContentByName(labels, nearest), find_opposites(labels)
        is_scene = (background.is_scenery[nearest] & vectors.any(axis=1)) | self._content.is_called_blank
        is_scene[list(self._opposites)] = True
        self._unless_scene = np.where(is_scene, 0, -np.inf).astype(np.float32)
        self.names_writing = bool(np.isin(nearest, everyday_nouns().rows(WRITING)).any())
        # The encoder gives a dog a low logit for "animal", so the nouns of a kind count for its name too.
        kinds = recipe.fit.kinds
        self._kinds = {
            column: rows
            for column, kind in enumerate(without_article(label.words) for label in labels)
            if (rows := kinds.get(kind) or kinds.get(kind.removesuffix("s")))
        }

    def score(self, pictures: Pictures) -> Scores:
        logits, (nouns, things, bar) = (
            self._labels.scores(pictures.vectors),
            self._background.of(pictures.vectors),
        )
        raised = self._with_kinds(logits, nouns)
        match = raised - self._bar(nouns)
        for column, others in self._opposites.items():  # one of them is true of any picture
            match[:, column] = logits[:, column] - logits[:, others].max(axis=1)
        presence = logits + (_LABEL_BONUS - bar)
        np.maximum(presence, things - bar, out=presence)  # in place, since there may be very many labels
        presence *= SHARPNESS
        np.maximum(presence, match + self._unless_scene, out=presence)  # a scene needs nothing to be in it
        content = self._content.margins(raised, nouns, pictures.is_blank)
        return Scores(logits, {Margin.CONTENT: content, Margin.PRESENCE: presence, Margin.MATCH: match})

    def match(self, vectors: Floats) -> Reals:
        """How far each name's own logit is above the nouns' bar."""
        return self._labels.scores(vectors) - self._bar(self._background.of(vectors).nouns)

    def _with_kinds(self, logits: Reals, nouns: Reals) -> Reals:
        raised = logits.copy() if self._kinds else logits
        for column, rows in self._kinds.items():
            raised[:, column] = np.maximum(logits[:, column], nouns[:, rows].max(axis=1))
        return raised

    def _bar(self, nouns: Reals) -> Reals:
        recipe, leaders = self._recipe, np.sort(nouns)[:, -self._recipe.leaders :]
        weighted = recipe.best_weight * leaders[:, -1] + recipe.leaders_weight * leaders.mean(axis=1)
        bar: Reals = weighted + recipe.mean_weight * nouns.mean(axis=1) + recipe.offset
        return bar[:, None]
