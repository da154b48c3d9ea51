"""Scores a negated label by the evidence for the thing that it says is absent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.label_vectors import readable_by
from zsl_runtime.heads.head import DECISIVE, Head, Margin, Pictures, Scores
from zsl_runtime.labels.label import Label
from zsl_runtime.labels.negation import Negation, find_negations

LoadHead = Callable[[Sequence[Label]], Head]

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


def negation_head(labels: Sequence[Label], negations: Sequence[Negation], load: LoadHead) -> Head:
    """`load` gives a head for plain labels, which the things and subjects of the negations join."""
    if not negations:
        return load(labels)
    # Each side of a pair, with the sign that the evidence for the thing has for it.
    sides = [
        (side, sign, found)
        for found in negations
        for side, sign in ((found.label, -1), (found.opposite, 1))
        if side
    ]
    shown_by = {side: found.subject or found.thing for side, _, found in sides}
    negated = {found.label for found in negations}
    parts = [part for found in negations for part in found.parts]
    plain = list(dict.fromkeys([*(label for label in labels if label not in negated), *parts]))
    inner, column = load(plain), {label: index for index, label in enumerate(plain)}
    place = {label: index for index, label in enumerate(labels)}
    columns = np.array([column[shown_by.get(label, label)] for label in labels])
    # "No helmet" is true of a dog too, so it is a last resort.
    is_last_resort = np.isin(
        range(len(labels)), [place[found.label] for found in negations if not found.subject]
    )

    def score(pictures: Pictures) -> Scores:
        of_plain = inner.scorer(pictures)
        # A picture that shows too little says nothing either way, so that margin stays with both sides.
        tests = [log_odds for margin, log_odds in of_plain.margins.items() if margin is not Margin.CONTENT]
        there = reduce(np.minimum, tests)
        scores = of_plain.of_columns(columns[None])
        logits, match = scores.logits.astype(np.float64), scores.margins[Margin.MATCH]
        for side, sign, found in sides:
            own, evidence = place[side], sign * there[:, column[found.thing]]
            if found.subject is None:
                match[:, own] = evidence
                continue
            subject = match[:, own] + _SUBJECT_SLACK * (not inner.gives_tags)
            if found.opposite and not inner.gives_tags:  # its whole phrase may suit the picture better
                phrase = column[found.opposite]
                subject = np.maximum(subject, of_plain.margins[Margin.MATCH][:, phrase])
                logits[:, own] = np.maximum(logits[:, own], of_plain.logits[:, phrase])
            match[:, own] = np.minimum(subject, evidence)
            logits[:, own] -= DECISIVE * (evidence < 0)
            if found.subject in place:  # "person" gives way to the label that says more
                logits[:, place[found.subject]] -= DECISIVE * (evidence >= 0)
        if Margin.PRESENCE in scores.margins:
            scores.margins[Margin.PRESENCE][:, is_last_resort] = np.inf
        if scores.by_window is not None:
            scores.by_window[..., is_last_resort] = -np.inf
        if not is_last_resort.all():
            best, best_fit = (
                part[:, ~is_last_resort].max(axis=1, keepdims=True) for part in (logits, scores.fit_log_odds)
            )
        else:
            best, best_fit = np.zeros((1, 1)), np.full((1, 1), -np.inf)
        absent = match[:, is_last_resort].clip(-DECISIVE / 2, DECISIVE / 2)
        logits[:, is_last_resort] = (
            best + absent + np.where((best_fit < 0) & (absent >= 0), DECISIVE, -DECISIVE)
        )
        return scores._replace(logits=logits)

    is_seen = inner.is_seen[columns] & [shown_by.get(label, label) == label for label in labels]
    return replace(inner, labels=labels, is_seen=is_seen, scorer=score)
