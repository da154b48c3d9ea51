"""Finds the labels that say a thing is absent. The encoder ignores "no": to it, "no helmet" is a helmet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from zsl_runtime.labels.label import Label
from zsl_runtime.labels.wording import canonical, without_article

_MAY_NEGATE = re.compile(r"\bno|without|absent")
_NEGATING_WORD = re.compile(r"\b(?:no[nt]?|without|absent)\b")
_HAVING = "with|has|having|wearing|holding|carrying|containing"
_THERE = "present|visible|detected"
_FORMS = (
    re.compile(rf"(?P<subject>)(?P<thing>.+?) (is )?(?P<word>absent|not ({_THERE}))"),
    re.compile(rf"((?P<subject>.+?) )??(({_HAVING}|is) )?(?P<word>not?|non|without) (?P<thing>\D.*)"),
)
_FILLER = re.compile(rf"\b(an?|any|the|is|{_HAVING}|{_THERE})\b")
_AROUND_A_THING = re.compile(rf"^((an?|any|the|{_HAVING}) )+| (is )?({_THERE})$")
_WHOLE_PICTURE = re.compile(
    r"^(an? |the )?(photo(graph)?|picture|image|frame|scene|there)( of | (?=with |is )|$)"
)
_CAMEL_CASE = re.compile(r"^([Nn]o[nt]?|[Ww]ithout)(?=[A-Z][a-z])")
_ONE_WORD = re.compile(r"(?!notable|nomad)(non?)(\w{3,})")
# What is written on signs, and other names that begin like a negation.
_SET_PHRASE = re.compile(
    r"no (parking|smoking|entry|exit|access|stopping|standing|waiting|passing|overtaking|trespassing|swimming"
    r"|diving|fishing|littering|(u|left|right) turn|through|outlet|signal|mans land|bake|knead|show socks?)\b"
    r"|non (stick|slip|fiction|alcoholic|woven)\b"
)
_SIGN = re.compile(r" (signs?|symbol|zone|area|notice|allowed)$")


@dataclass(frozen=True)
class Negation:
    """`person without a helmet` has the subject `person`, the thing `helmet`, and may have an opposite."""

    label: Label
    thing: Label
    subject: Label | None
    opposite: Label | None  # the listed label that says the thing is there

    @property
    def parts(self) -> list[Label]:
        return [self.thing, self.subject] if self.subject else [self.thing]


def find_negations(labels: Sequence[Label]) -> list[Negation]:
    """A description takes the name's place here too, so it can make a negation of a label or undo one."""
    listed = {label.words for label in labels}
    matches = [(label, match) for label in labels if (match := _match(label, listed))]
    if not matches:
        return []
    negated = {label for label, _ in matches}
    others = [label for label in labels if label not in negated]
    by_name = {_gist(canonical(label.name)): label for label in reversed(others)}
    opposites = by_name | {_gist(label.words): label for label in reversed(others)}
    things = {gist: label for gist, label in opposites.items() if label.description or _is_bare(label.words)}
    things |= {_gist(label.words): label for label in reversed(others) if _is_bare(label.words)}
    candidates = [(_negation(label, match, things, opposites), match) for label, match in matches]
    lists_signs = any(_SET_PHRASE.match(match[0]) and not found.opposite for found, match in candidates)
    return [found for found, match in candidates if not _is_a_name(match, bool(found.opposite), lists_signs)]


def _match(label: Label, listed: set[str]) -> re.Match[str] | None:
    if not _MAY_NEGATE.search(label.words):
        return None
    written = label.description or label.name
    if re.match(r"no\.", written, re.IGNORECASE):  # a number
        return None
    words = canonical(_CAMEL_CASE.sub(r"\1 ", written))
    if (joined := _ONE_WORD.fullmatch(words)) and joined[2] in listed:  # "nofire" beside "fire"
        words = " ".join(joined.groups())
    match = next((match for form in _FORMS if (match := form.fullmatch(words))), None)
    return match if len(_NEGATING_WORD.findall(words)) == 1 else None  # "no shirt no shoes" is beyond this


def _negation(
    label: Label, match: re.Match[str], things: dict[str, Label], opposites: dict[str, Label]
) -> Negation:
    subject = _WHOLE_PICTURE.sub("", match["subject"] or "")
    thing = re.sub("^one$", "person", _AROUND_A_THING.sub("", match["thing"]))

    def label_for(words: str) -> Label:
        return things.get(_gist(words)) or Label(words, origin=label.origin)

    opposite = opposites.get(_gist(f"{subject} {thing}"))
    return Negation(label, label_for(thing), label_for(subject) if subject else None, opposite)


def _is_a_name(match: re.Match[str], has_opposite: bool, lists_signs: bool) -> bool:
    words, word = match[0], match["word"]
    if _SET_PHRASE.match(words):
        return not has_opposite or lists_signs or bool(_SIGN.search(words))
    if has_opposite or word not in ("no", "not", "non"):
        return False
    if match["subject"] not in (None, "", "there"):  # "person with no hat", but not "touch me not balsam"
        return not re.search(rf"\b(({_HAVING}) no|not ({_HAVING})) ", words)
    if word == "non":  # an adjective before its noun, as in "non-electric kettle"
        return " " in match["thing"]
    return word == "no" and (lists_signs or bool(_SIGN.search(words)))


def _is_bare(words: str) -> bool:
    """True of `a helmet`, but not of `with a helmet` or `photo of a helmet`."""
    return not (_AROUND_A_THING.search(without_article(words)) or _WHOLE_PICTURE.match(words))


def _gist(words: str) -> str:
    """Equal for `hot dog`, `a photo with hotdogs` and `hot dog present`."""
    kept = _FILLER.sub("", _WHOLE_PICTURE.sub("", words)).replace("people", "person").split()
    return "".join(re.sub("(ie|e)?s$|[ey]$", "", word) if len(word) > 3 else word for word in kept)
