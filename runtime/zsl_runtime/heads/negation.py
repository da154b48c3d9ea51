"""Scores a negated label by the evidence for the thing that it says is absent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Floats, Reals
from zsl_runtime.encoders.label_vectors import name_vectors, readable_by
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.heads.head import Head, Pictures, Scores
from zsl_runtime.heads.names import name_head
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.negation import Negation, find_negations

LoadHead = Callable[[Sequence[Label]], Head]

# The usual bar leans towards keeping a photo. Here both mistakes cost alike, and a thing may share its photo.
_PRESENCE_BAR = {"best_weight": 0.0, "leaders_weight": 1.0, "mean_weight": 0.0, "offset": -1.0}
_PRESENCE_LEADERS = 8
_SUBJECT_SLACK = 2.0  # in "person without a helmet", the person is taken for granted unless clearly absent


def usable_negations(bundle: Bundle, labels: Sequence[Label], seen: Collection[str]) -> list[Negation]:
    """In terms that the bundle can score. A label whose key is `seen` is known by its images instead."""
    usable, negations = [], [found for found in find_negations(labels) if found.label.key not in seen]
    is_readable = readable_by(bundle, seen) if negations else bool
    for found in negations:
        if all(map(is_readable, found.parts)) and not (found.opposite and found.opposite.key in seen):
            usable.append(found)
        elif found.opposite or not (found.subject or bundle.manifest.head):
            # Baked in format 2, "no helmet" has only its own vector, which is as good as that of "helmet".
            usable.append(replace(found, thing=found.opposite or found.label, subject=None))
    return usable


def presence_head(bundle: Bundle, things: Sequence[Label], prompts: Sequence[str]) -> Head:
    """Its fits are the log-odds that each thing is in the picture, from its name."""
    names = bundle.manifest.names
    assert names
    fit = replace(names.fit, leaders=_PRESENCE_LEADERS, kinds=names.fit.kinds, **_PRESENCE_BAR)
    with_bar = replace(bundle, manifest=replace(bundle.manifest, names=replace(names, fit=fit)))
    return name_head(with_bar, things, name_vectors(bundle, things, prompts))


def negation_head(
    labels: Sequence[Label],
    negations: Sequence[Negation],
    load: LoadHead,
    load_presence: LoadHead | None,
    as_tags: bool = False,
) -> Head:
    """`load` gives a head for plain labels. Where it knows a thing only by name, `load_presence` decides."""
    if not negations:
        return load(labels)
    stand_in = {found.label: found.subject or found.thing for found in negations}
    if as_tags:  # a thing gets the value that it would have without its negation in the list
        stand_in |= {found.opposite: stand_in[found.label] for found in negations if found.opposite}
    evidence = list(dict.fromkeys(part for found in negations for part in found.parts))
    plain = list(dict.fromkeys([*(label for label in labels if label not in stand_in), *evidence]))
    inner, column = load(plain), {label: index for index, label in enumerate(plain)}
    named = [label for label in evidence if not inner.is_seen[column[label]]]
    presence = load_presence(named) if load_presence and named else None
    named_columns = [column[label] for label in named]
    columns = [column[stand_in.get(label, label)] for label in labels]
    place = {label: index for index, label in enumerate(labels)}
    ranking = _Ranking(negations, place)

    def score(pictures: Pictures) -> Scores:
        scores = inner.scorer(pictures)
        present = scores.fit_log_odds.astype(np.float64)
        logits, fits = scores.logits[:, columns].astype(np.float64), present[:, columns]
        if presence:
            present[:, named_columns] = presence.scorer(pictures).fit_log_odds
        for found in negations:
            thing, negated = present[:, column[found.thing]], place[found.label]
            sides = {negated: -thing} | ({place[found.opposite]: thing} if found.opposite else {})
            if found.subject is None:
                fits[:, list(sides)] = np.transpose(list(sides.values()))
                continue
            # The two sides compete with the other labels as one, and the thing chooses between them.
            logit = logits[:, list(sides)].max(axis=1)
            subject = present[:, column[found.subject]] + (0 if as_tags else _SUBJECT_SLACK)
            subject = np.maximum(subject, fits[:, list(sides)].max(axis=1))
            for side, log_odds in sides.items():
                logits[:, side], fits[:, side] = logit + log_odds.clip(max=0), np.minimum(subject, log_odds)
            if found.subject in place:  # "person" gives way to the label that says more
                logits[:, place[found.subject]] -= np.max(list(sides.values()), axis=0).clip(min=0)
        if not as_tags:
            return ranking(Scores(logits, fits, scores.novelty_log_odds))
        if (by_window := scores.by_window) is not None:
            by_window = by_window[..., columns]
            by_window[..., ranking.catch_alls] = -np.inf  # what is absent has no place
        return Scores(logits, fits, scores.novelty_log_odds, by_window=by_window)

    def blank_limits(vectors: Floats) -> Reals:
        assert inner.blank_limits
        limits = inner.blank_limits(vectors)[:, columns]
        limits[:, ranking.catch_alls] = np.inf
        return limits

    is_seen = inner.is_seen[columns] & [label not in stand_in for label in labels]
    limits = blank_limits if inner.blank_limits else None
    outer = replace(inner, labels=labels, is_seen=is_seen, scorer=score, blank_limits=limits)
    return outer if as_tags else _RankedHead(**vars(outer), ranking=ranking)


class _Ranking:
    """Gives logits that agree with the fits. `no helmet` is true of a dog too, so it is a catch-all: it wins
    only where no other label fits.
    """

    def __init__(self, negations: Sequence[Negation], place: dict[Label, int]) -> None:
        self.catch_alls = [place[found.label] for found in negations if not found.subject]
        self._others = np.delete(np.arange(len(place)), self.catch_alls)
        pairs = [(found, found.opposite) for found in negations if found.opposite]
        self._opposites = {place[found.label]: place[other] for found, other in pairs if not found.subject}
        self._sides = [place[other] for _, other in pairs]
        self._sides += [place[found.label] for found in negations if found.subject]

    def __call__(self, scores: Scores) -> Scores:
        logits, fits = scores.logits.copy(), scores.fit_log_odds.copy()
        fits[:, list(self._opposites)] = -fits[:, list(self._opposites.values())]
        fits = np.minimum(fits, scores.most_fit_log_odds)
        best, best_fit = np.zeros((len(fits), 1)), np.full((len(fits), 1), -np.inf)
        if len(others := self._others):
            limits = np.full_like(fits, np.inf)
            limits[:, self._sides] = fits[:, self._sides]
            logits[:, others] = Scores(logits[:, others], fits[:, others]).limited(limits[:, others]).logits
            best, best_fit = (part[:, others].max(axis=1, keepdims=True) for part in (logits, fits))
        if self.catch_alls:
            absent = fits[:, self.catch_alls]
            surest = absent.max(axis=1, keepdims=True)
            logits[:, self.catch_alls] = best + np.minimum(-best_fit, surest) + absent - surest
        return scores._replace(logits=logits, fit_log_odds=fits)


@dataclass(frozen=True)
class _RankedHead(Head):
    """Ranks again after --adapt has moved the logits, and after a blank picture's limits."""

    ranking: _Ranking = field(kw_only=True)

    def score(
        self,
        vectors: Floats,
        is_blank: NDArray[np.bool_] | None = None,
        windows: Sequence[Windows | None] = (),
    ) -> Scores:
        return self.ranking(super().score(vectors, is_blank))
