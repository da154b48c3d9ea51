"""Finds labels that describe the whole picture in opposite ways, such as `day` and `night`."""

import re
from collections.abc import Sequence

from zsl_runtime.labels.label import Label

# Model-written. Each line is a property that every picture has, and bars separate its values. The first
# is the usual one. Brightness, colour and sharpness are left out, since the encoder calls many an ordinary
# photo dark, black and white, or blurry.
_PROPERTIES = """\
indoors, indoor, inside, interior | outdoors, outdoor, outside, exterior
day, daytime, daylight | night, nighttime | dawn, sunrise, morning | dusk, sunset, evening, twilight
sunny, sunshine, clear | cloudy, overcast | rainy, rain, raining | snowy, snowing | foggy, misty
summer | spring | autumn, fall | winter
close up, closeup | wide, wide angle, distant
urban | rural, countryside
tidy, neat | messy, cluttered, untidy
crowded, busy | deserted, quiet, empty
photo, photograph | drawing, illustration, cartoon | painting"""
_MEANINGS = {
    word: (line, value)
    for line, values in enumerate(_PROPERTIES.splitlines())
    for value, words in enumerate(values.split(" | "))
    for word in words.split(", ")
}
_FILLER = re.compile(
    r"\b(an?|the|at|by|in|of|during|taken|time|weather|photo|picture|image|scene|shot|view)\b"
)


def find_opposites(labels: Sequence[Label]) -> dict[int, list[int]]:
    """For the place of each such label in the list, the places of its opposites."""
    meanings = {
        place: meaning
        for place, label in enumerate(labels)
        if (
            meaning := _MEANINGS.get(
                " ".join(_FILLER.sub("", label.words).split()) or label.words.split(" ")[-1]
            )
        )
    }
    opposites = {
        place: [other for other, its in meanings.items() if its[0] == own[0] and its != own]
        for place, own in meanings.items()
    }
    # Without the usual value, as in `sunrise` and `sunset`, most pictures are none of those listed.
    covered = {line for line, value in meanings.values() if value == 0}
    return {place: others for place, others in opposites.items() if others and meanings[place][0] in covered}
