"""From a view's frames to a state that an automation can rely on."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from itertools import compress
from typing import NamedTuple

from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.head import Head
from zsl_runtime.labels.negation import find_negations
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.rows import Reason, Row

HOLD_SECONDS, STALE_SECONDS = 3.0, 60.0
NOTHING = ("empty", "other")  # the states that are no label
_CLEAR_ODDS = 4  # of a label against its nearest rival
_AGREEING = 2 / 3  # of the frames in `hold`, so that a flicker does not start the wait again
_JITTER_SECONDS = 0.1  # so that a frame which comes a little early does not cost the wait for another
_FADED = 0.5  # of the threshold. A label that still fits so well has not clearly gone
# Of 255. As light fails, a label first stops fitting, and in the end the wrong one may fit well.
_DIM, _DARK = 64, 16
_DIMMER = 0.7  # than when the state began. A scene that was as dim then can be trusted now


# The labels that say a thing is absent, each with the label, if any, that says it is there.
Absences = Mapping[str, str | None]


class State(NamedTuple):
    is_online: bool = False
    value: str | None = None  # a label, or one of `NOTHING`. None before the first
    tags: tuple[str, ...] = ()  # the labels that are there, in the order of their arrival
    score: float | None = None  # these two are of the frame that settled the value
    fit: float | None = None
    since: str | None = None  # when its first frame was captured
    reason: Reason | None = None  # "blank" or "unsure", while the latest frame does not show the value
    is_stale: bool = False  # whether no frame has shown it for long
    error: str | None = None  # why it is offline


def is_close_call(row: Row) -> bool:
    """Whether it has a label that is not well ahead of the next. Tags do not compete."""
    if not (row.label and row.top) or row.tags is not None:
        return False
    rival = row.top[1].score if len(row.top) > 1 else 1 - row.top[0].score
    return row.top[0].score < _CLEAR_ODDS * rival


def absences_of(head: Head) -> Absences:
    """One that has examples is known by them, like any other label."""
    taught = set(compress(head.labels, head.is_seen))
    negations = (one for one in find_negations(head.labels) if one.label not in taught)
    return {one.label.name: one.opposite.name if one.opposite else None for one in negations}


class _Frame(NamedTuple):
    row: Row
    shows: tuple[str, ...] = ()  # the labels that are clearly there, or else one of `NOTHING`, or neither
    may_show: Collection[str] = ()
    is_blank: bool = False

    def lacks(self, label: str) -> bool:
        return bool(self.shows) and label not in self.shows and label not in self.may_show


class SteadyState:
    """Its `state` changes when the frames have clearly shown something else for `hold` seconds."""

    def __init__(self) -> None:
        self.state = State()
        self._frames: deque[_Frame] = deque()  # the fewest that span `hold`
        self._has_span = False
        self._shown_at: float | None = None  # when a frame last showed the state
        self._dim: float = _DIM

    def add(self, part: Part, row: Row, policy: Policy, hold: float, absences: Absences) -> None:
        frame = self._read(part, row, policy.threshold, absences)
        now, frames = row.time or 0, self._frames
        frames.append(frame)
        start = now - hold + min(_JITTER_SECONDS, hold / 2)
        while len(frames) > 1 and (frames[1].row.time or 0) <= start:
            frames.popleft()
        self._has_span = (frames[0].row.time or 0) <= start
        tags = self._tags(frame)
        state = self.state._replace(is_online=True, error=None, tags=tags)
        if (value := tags[0] if tags else self._value_without_labels(frame)) != state.value:
            score, fit = next(
                ((tag.fit, tag.fit) for tag in row.tags or () if tag.label == value), (row.score, row.fit)
            )
            state = state._replace(value=value, score=score, fit=fit, since=frames[0].row.captured)
            self._dim = min(_DIM, _DIMMER * part.brightness)
        if (is_shown := value in frame.shows) or self._shown_at is None:
            self._shown_at = now
        self.state = state._replace(
            reason=None if is_shown else "blank" if frame.is_blank else "unsure",
            is_stale=now - self._shown_at > STALE_SECONDS + hold,
        )

    def interrupt(self, error: str | None = None) -> None:
        """An outage or a gap keeps the state, and what was seen before it counts toward no other."""
        self._frames.clear()
        self.state = self.state._replace(is_online=False, error=error)

    def keep_only(self, labels: Collection[str], gives_tags: bool) -> None:
        """After a reload, it forgets the labels that are gone, and no others."""
        state = self.state
        tags = tuple(tag for tag in state.tags if tag in labels)[: None if gives_tags else 1]
        if tags or state.value in NOTHING or state.value in labels:
            self.state = state._replace(value=tags[0] if tags else state.value, tags=tags)
        elif state.value is not None:
            self.state = State(state.is_online, reason="unsure", error=state.error)

    def _read(self, part: Part, row: Row, threshold: float, absences: Absences) -> _Frame:
        is_dim, kept = part.brightness < self._dim, self.state.tags
        given = {tag.label: tag.fit for tag in row.tags or ()} or (
            {row.label: row.fit or 0} if row.label else {}
        )
        # "No car" fits as soon as "car" does not, so it counts only where the car would have clearly gone.
        labels = tuple(
            label
            for label, fit in given.items()
            if label not in absences
            or not (is_dim or (absences[label] in kept and 1 - fit >= _FADED * threshold))
        )
        fits = bool(labels) and (row.fit or 0) >= threshold
        # A label such as "black screen" fits a blank frame. With `closed_set`, one is given that does not.
        is_unlit = part.brightness < _DARK and not part.is_blank
        if row.reason == "blank" or is_unlit or ((is_dim or part.is_blank) and not fits):
            return _Frame(row, is_blank=True)
        near = [one.label for one in row.top or () if one.score >= _FADED * threshold]
        if row.tags is None:  # then only the best label's fit is known
            near = [one.label for one in (row.top or ())[:1] if (row.fit or 0) >= _FADED * threshold]
        if labels and not is_close_call(row):
            return _Frame(row, labels, {*given, *(set(kept if is_dim else near) - set(absences))})
        if row.reason in NOTHING and not set(near).intersection(kept):
            return _Frame(row, (row.reason,))
        return _Frame(row)

    def _tags(self, frame: _Frame) -> tuple[str, ...]:
        """Each tag comes and goes by itself. A single label stays until something takes its place."""
        kept = self.state.tags
        new = [one for one in frame.shows if frame.row.label and one not in kept and self._has_shown(one)]
        if frame.row.tags is not None:
            return (*(tag for tag in kept if not self._has_lacked(tag)), *new)
        return tuple(new) or (() if self._has_shown_no_label() else kept)

    def _value_without_labels(self, frame: _Frame) -> str | None:
        """`empty` and `other` both say that a label has gone, even if they take turns."""
        last = self.state.value
        if frame.row.label or not frame.shows:
            return last
        if last in NOTHING:
            return frame.shows[0] if self._has_shown(frame.shows[0]) else last
        if not self._has_shown_no_label():
            return last
        return max(NOTHING, key=lambda value: sum(value in one.shows for one in self._frames))

    def _has_shown(self, value: str) -> bool:
        return self._has_lasted(lambda frame: value in frame.shows)

    def _has_lacked(self, tag: str) -> bool:
        return self._has_lasted(lambda frame: frame.lacks(tag))

    def _has_shown_no_label(self) -> bool:
        return self._has_lasted(lambda frame: bool(frame.shows) and not frame.row.label)

    def _has_lasted(self, is_so: Callable[[_Frame], bool]) -> bool:
        frames = self._frames
        at_both_ends = self._has_span and is_so(frames[0]) and is_so(frames[-1])
        return at_both_ends and sum(map(is_so, frames)) >= _AGREEING * len(frames)
