"""Nothing stands out in an empty scene, so the nouns set a low bar. A thing's name needs other rivals."""

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import EMPTY_VECTORS
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.encoders.text import TextEncoder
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
# The nouns for places and for what they are made of.
SCENERY = "outdoors, indoors, tree, bush, grass, rock, sand, soil, concrete"
_LEADERS = 2  # one phrase alone may suit a place by chance
# How far a label may be behind the leaders. A place's bare noun also matches when something is in it.
_SLACK, _SLACK_OF_NOUNS = 2.0, 3.0


def empty_scenes() -> list[Label]:
    return [Label(f"an empty {place}", origin="the built-in scenes") for place in _PLACES.split(", ")]


def encode_empty_scenes(bundle: Bundle) -> Floats:
    assert bundle.manifest.text
    return TextEncoder(bundle, bundle.manifest.text).encode(empty_scenes(), DEFAULT_PROMPTS, "empty scenes")


class EmptyScenes:
    def __init__(self, bundle: Bundle, nouns: Floats) -> None:
        """A bundle of format 2 lacks the phrases. If it cannot encode them either, its nouns have to do."""
        self._slack = _SLACK
        if EMPTY_VECTORS in bundle.manifest.files:
            self.vectors: Floats = bundle.array(EMPTY_VECTORS)
        elif bundle.manifest.text:
            self.vectors = encode_empty_scenes(bundle)
        else:
            self.vectors, self._slack = nouns[everyday_nouns().rows(SCENERY)], _SLACK_OF_NOUNS

    def bar(self, logits: Reals) -> Reals:
        """(images, 1), from each image's logits for `vectors`."""
        bar: Reals = np.sort(logits)[:, -_LEADERS:].mean(axis=1, keepdims=True) - self._slack
        return bar
