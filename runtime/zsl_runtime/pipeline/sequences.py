"""Decides the photos and frames of one sequence together. docs/design/sequences.md explains it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Reals, soft_maximum
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.sequences import WholeSequence
from zsl_runtime.heads.close_looks import presence_handicap
from zsl_runtime.heads.head import Margin, Scores
from zsl_runtime.media.items import EndOfVideo, Failure
from zsl_runtime.pipeline.decide import Decider, Policy, decide
from zsl_runtime.pipeline.events import clarity
from zsl_runtime.pipeline.rows import Row

_SHARPENING = 2  # of the logits: several looks are surer than their soft maximum says
_PLAIN_MOVEMENT = 3  # a strength at which something is there, whatever the encoder sees
# In logits and log-odds:
_STANDS_OUT = 2  # the presence that a picture needs without such a movement
_PLAINLY = 4  # by which a picture must contradict its sequence
_NOTHING_THERE = -3.0  # the most presence that a picture keeps if it shows nothing


def decided_sequences(
    batch: WholeSequence, decider: Decider, by_region: bool = False
) -> list["DecidedSequence"]:
    """One, unless it has lulls in which nothing shows."""
    whole = DecidedSequence(batch, decider, by_region)
    visits = batch.cut_at_lulls(whole.showing)
    return [whole] if len(visits) == 1 else [DecidedSequence(one, decider, by_region) for one in visits]


class DecidedSequence:
    def __init__(self, batch: WholeSequence, decider: Decider, by_region: bool) -> None:
        """`by_region` gives each region its own event. A detector's classes share one."""
        self.batch, self._by_region = batch, by_region
        self._rows: dict[Part, Row] = {}
        self._evidence: dict[Row, float] = {}  # how well its own picture shows its label
        self.scores: list[Scores] = []  # from which the rows are made, for each burst and region
        self.showing: set[str | None] = set()  # the files that show something
        pools = defaultdict(list)
        for part in (item for item in batch if isinstance(item, Part)):
            burst = batch.burst_of[part.origin.source]
            pools[burst, part.origin.region, id(decider.for_image(part))].append(part)
        for parts in pools.values():
            self._decide(parts, decider.for_image(parts[0]))

    def _decide(self, parts: Sequence[Part], decider: Decider) -> None:
        own = _with_one_bar(_joined(list(decider.scores(parts))), parts, decider.head.is_seen)
        own = decider.known.applied(own, parts) if decider.known else own
        scores, shows = _with_sequence(own, parts, decider)
        self.scores.append(scores)
        self.showing.update(part.origin.source for part in compress(parts, shows))
        # A movement that proved to be nothing gives no box.
        shown = [
            part if flag else replace(part, closer=None) for part, flag in zip(parts, shows, strict=True)
        ]
        best = decide(scores, decider.policy).best
        evidence = own.margins[Margin.MATCH][np.arange(len(parts)), best]
        for part, row, value in zip(parts, decider.rows_of(scores, shown), evidence, strict=True):
            self._rows[part] = row = replace(row, sequence=self.batch[0].origin.source)
            self._evidence[row] = -np.inf if part.is_reused else value

    def rows(self) -> Iterator[Row | EndOfVideo]:
        for item in self.batch:
            if isinstance(item, Failure):
                first = self.batch[0].origin.source
                yield Row(**vars(item.origin), status="error", error=item.cause, sequence=first)
            else:
                yield self._rows[item] if isinstance(item, Part) else item

    def as_events(self, rows: Iterable[Row | EndOfVideo]) -> Iterator[Row | EndOfVideo]:
        """The errors, and then the clearest picture of the commonest label, with the first time."""
        regions = defaultdict(list)
        for row in (row for row in rows if isinstance(row, Row)):
            if row.error:
                yield row
            else:
                regions[row.region if self._by_region else None].append(row)
        for some in regions.values():
            counts = defaultdict[str | None, float](float)
            for row in some:  # by fit, since with `closed_set` the empty photos have labels too
                counts[row.label] += (row.fit or 0) if row.label else 0
            best = max(
                some,
                key=lambda row: (
                    counts[row.label],
                    clarity(row)[0],
                    row.time is None,
                    self._evidence[row],
                ),
            )
            yield replace(best, taken=some[0].taken or best.taken)
            if best.time is not None:  # a clip's frame, whose event must not stay open
                yield EndOfVideo(
                    Origin(best.source, max(row.time or 0 for row in some if row.source == best.source))
                )


def _with_sequence(own: Scores, parts: Sequence[Part], decider: Decider) -> tuple[Scores, NDArray[np.bool_]]:
    """Each picture's scores in the light of the others, and whether it shows anything."""
    # The user's least confidence only sifts the results, so that `evaluate` can tell what each value gives.
    threshold, each = decider.policy.threshold, np.arange(len(parts))
    policy = Policy(threshold=threshold, min_confidence=min(Policy.min_confidence, threshold))
    alone, change = decide(own, policy), np.array([part.change for part in parts], float)  # NaN if unknown
    if decider.known:
        change[list(map(decider.known.is_empty, parts))] = 0
    has_closer, is_sure = np.array([bool(part.closer) for part in parts]), alone.given > 0
    presence = own.margins.get(Margin.PRESENCE, own.margins[Margin.MATCH]).max(axis=1)
    stands_out = presence + has_closer * presence_handicap(parts)[:, 0] >= _STANDS_OUT
    is_plain = change >= _PLAIN_MOVEMENT
    shows = is_plain | (stands_out & (is_sure | (change != 0)))
    # What never moves, such as a parked car, has no say about a visitor.
    votes = shows & (change != 0) if (shows & (change != 0)).any() else shows
    logits, margins = own.logits, dict(own.margins)
    if votes.sum() > 1:
        pooled = Scores(
            _SHARPENING * soft_maximum(own.logits[votes].T).T,
            {margin: values[votes].max(axis=0, keepdims=True) for margin, values in margins.items()},
        )
        together = decide(pooled, policy)
        label = together.best[0]
        is_other = own.logits[each, alone.best] - own.logits[:, label] >= _PLAINLY
        keeps_own = is_sure & (is_other | (together.given == 0))
        takes = (shows & ~keeps_own & (own.margins[Margin.MATCH][:, label] > -_PLAINLY))[:, None]
        logits = np.where(takes, pooled.logits, logits)
        margins = {
            margin: np.where(takes, pooled.margins[margin], values) for margin, values in margins.items()
        }
    # A thing that plainly moves through several pictures is something, if only `other`.
    least = np.where(is_plain & has_closer & (is_plain.sum() > 1), 0, -np.inf)[:, None]
    most = np.where(~shows & ~np.isnan(change), _NOTHING_THERE, np.inf)[:, None]
    margins[Margin.PRESENCE] = margins.get(Margin.PRESENCE, np.full_like(logits, np.inf)).clip(least, most)
    return own._replace(logits=logits, margins=margins), shows


def _with_one_bar(own: Scores, parts: Sequence[Part], is_seen: NDArray[np.bool_]) -> Scores:
    """Where nothing moved, a class whose examples look empty gets no lower bar of presence than others."""
    if (presence := own.margins.get(Margin.PRESENCE)) is None:
        return own
    is_quiet = np.array([[part.change == 0] for part in parts])
    most = np.where(is_seen, presence.min(axis=1, keepdims=True), presence).max(axis=1, keepdims=True)
    capped = np.where(is_quiet, np.minimum(presence, most), presence)
    return own._replace(margins=own.margins | {Margin.PRESENCE: capped})


def _joined(batches: Sequence[Scores]) -> Scores:
    def stack(arrays: Iterable[Reals | None]) -> Reals:
        return np.concatenate([array for array in arrays if array is not None])

    margins = {margin: stack(one.margins[margin] for one in batches) for margin in batches[0].margins}
    novelty = None if batches[0].novelty_log_odds is None else stack(one.novelty_log_odds for one in batches)
    return Scores(stack(one.logits for one in batches), margins, novelty)
