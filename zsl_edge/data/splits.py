"""The names of a data set's splits, as folders or in a table's column."""

import re

from zsl_runtime.labels.label import name_key

_SPLIT = re.compile(
    r"(?:seg |images? )?(?:(?P<training>train(?:ing| ?val)?)|(?P<test>test(?:ing)?|eval(?:uation)?|holdout)"
    r"|(?P<validation>val(?:id(?:ation)?)?|dev))(?: ?(?:set|data|images|split|seen|unseen|\d{4}))?"
)


def split_named(name: str) -> str | None:
    """Its kind: "training", "validation" or "test". None if it names no split."""
    match = _SPLIT.fullmatch(name_key(name))
    return match.lastgroup if match else None


def wanted_splits(held_out: bool) -> tuple[str, ...]:
    """The kinds, of which the first that is present is used."""
    return ("test", "validation") if held_out else ("training",)
