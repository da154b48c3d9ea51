"""What a picture shows, whatever the labels: how it matches everyday nouns and empty scenes."""

from typing import NamedTuple

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import EMPTY_VECTORS, NOUN_VECTORS
from zsl_runtime.core.arrays import Floats, Reals, soft_maximum, unit_length
from zsl_runtime.core.errors import BundleError
from zsl_runtime.encoders.text import TextEncoder
from zsl_runtime.heads.head import SHARPNESS, Margin, Margins
from zsl_runtime.heads.match import MatchScorer
from zsl_runtime.heads.nouns import everyday_nouns
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

# What fixed cameras look at, model-written.
_PLACES = (
    "room, corridor, office, warehouse, shelf, table, floor, doorway, garage, kitchen, conveyor belt, "
    "living room, bedroom, bathroom, classroom, hall, lobby, shop, restaurant, staircase, factory floor, "
    "basement, meeting room, road, street, parking lot, driveway, garden, yard, porch, dirt road, highway, "
    "pavement, lawn, farmyard, railway platform, swimming pool, courtyard, field, forest, trail, beach, "
    "lake, sky, meadow, clearing, hillside, riverbank, desert, snowy field, screen, background"
)
WRITING = "document, receipt, letter, newspaper, poster, screenshot, logo"
# These nouns name what a whole picture is. All others name things, which may be absent from it.
_SCENERY = (
    "outdoors, indoors, tree, bush, grass, rock, sand, soil, concrete, wood, metal, brick, fabric, carpet, "
    f"x ray, microscope slide, blank screen, blurry background, pattern, {WRITING}"
)
TEMPERATURE = 2.0  # of the soft maximum over many nouns that all suit a picture somewhat
_SLACK = 4.8  # how far the things may be behind the background
_ONE_PLACE = 0.8  # the mean correlation between two pictures' logits for the empty scenes
# The bar of a learnt class is higher, since banners are shown to it and make any frame less empty. But it
# stays below the class's typical picture.
_LEARNT_BAR, _BELOW_TYPICAL = 0.5, 1.0


def empty_scenes() -> list[Label]:
    return [Label(f"an empty {place}", origin="the built-in scenes") for place in _PLACES.split(", ")]


def encode_empty_scenes(bundle: Bundle) -> Floats:
    assert bundle.manifest.text
    return TextEncoder(bundle, bundle.manifest.text).encode(empty_scenes(), DEFAULT_PROMPTS, "empty scenes")


class Seen(NamedTuple):
    """Logits, with a row for each image."""

    nouns: Reals
    things: Reals  # one column: the soft maximum of the nouns for things
    bar: Reals  # one column: what a thing must reach to stand out from the background


class Background:
    def __init__(self, bundle: Bundle) -> None:
        """A bundle of format 2 lacks the empty scenes. If it cannot encode them, its nouns have to do."""
        if (recipe := bundle.manifest.names) is None:
            raise BundleError(f"The encoder of {bundle.folder} cannot read names.")
        self.nouns: Floats = bundle.array(NOUN_VECTORS)
        self.scenes = self.nouns[:0]
        if EMPTY_VECTORS in bundle.manifest.files:
            self.scenes = bundle.array(EMPTY_VECTORS)
        elif bundle.manifest.text:
            self.scenes = encode_empty_scenes(bundle)
        vectors = np.vstack([self.nouns, self.scenes])
        self._scorer = MatchScorer(vectors * np.float32(recipe.logit_scale), recipe.logit_bias)
        self.is_scenery = np.arange(len(vectors)) >= len(self.nouns)
        self.is_scenery[everyday_nouns().rows(_SCENERY)] = True
        self._things, self._scenery = np.flatnonzero(~self.is_scenery), np.flatnonzero(self.is_scenery)

    def of(self, vectors: Floats) -> Seen:
        logits = self._scorer.scores(vectors)
        things, scenery = logits.take(self._things, axis=1), logits.take(self._scenery, axis=1)
        bar = soft_maximum(scenery, TEMPERATURE) - _SLACK
        return Seen(logits[:, : len(self.nouns)], soft_maximum(things), bar)

    def is_one_place(self, images: Floats) -> bool:
        if (count := len(images)) < 2 or not len(self.scenes):
            return False
        places = images @ self.scenes.T
        mean = unit_length(places - places.mean(axis=1, keepdims=True)).mean(axis=0)
        return bool((count * mean @ mean - 1) / (count - 1) >= _ONE_PLACE)


class LearntPresence:
    """The presence margin of classes that were learnt from pictures.

    A camera's empty frames resemble every class that was learnt from it, so something must stand out in them.
    A class that looks empty itself, such as a texture or an open gate, gets a bar that its pictures clear.
    """

    def __init__(self, bundle: Bundle, images: Floats, typical: Floats) -> None:
        """`typical` has a vector for each class. The test is made only if the `images` show one place."""
        self._background = Background(bundle) if bundle.manifest.names and len(typical) else None
        self.is_needed = bool(self._background and self._background.is_one_place(images))
        if self._background:
            _, things, bar = self._background.of(typical)
            self._bars = np.minimum(things - bar - _BELOW_TYPICAL, _LEARNT_BAR).T

    def margins(self, vectors: Floats) -> Margins:
        if not (self._background and self.is_needed):
            return {}
        _, things, bar = self._background.of(vectors)
        return {Margin.PRESENCE: SHARPNESS * (things - bar - self._bars)}
