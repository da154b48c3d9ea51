"""Each letter is a frame, a second after the last."""

import random

import numpy as np
import pytest

from zsl_edge.watch.states import STALE_SECONDS, SteadyState, absences_of
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.head import Head
from zsl_runtime.labels.label import Label
from zsl_runtime.media.blank import brightness
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.rows import Candidate, Row, Tag


def frame(label=None, reason=None, score=0.99, fit=0.9, nearest="c", tags=None, **part):
    top = (Candidate(label or nearest, score), Candidate("rival", 1 - score))
    if tags is not None:
        top, tags = tuple(Candidate(tag, fit) for tag in tags), tuple(Tag(tag, fit, None) for tag in tags)
    return {"label": label, "reason": reason, "score": score, "fit": fit, "top": top, "tags": tags}, part


FRAMES = {
    "c": frame("c"),
    "v": frame("v"),
    "e": frame(reason="empty", fit=0.01),
    "o": frame(reason="other", fit=0.01),
    "_": frame(reason="blank", fit=0, is_blank=True, brightness=0),
    "?": frame(reason="unsure", score=0.35),
    "=": frame("v", score=0.51),
    "~": frame(reason="other", fit=0.45),  # c nearly fits
    "d": frame(reason="empty", fit=0.01, brightness=40),
    "D": frame("v", brightness=40),
    "n": frame("v", brightness=10),
    "!": frame("v", fit=0, is_blank=True),  # as with closed_set
    "#": frame("black screen", is_blank=True, brightness=0),
    "A": frame("a", tags="a"),
    "B": frame("b", tags="b"),
    "X": frame("a", tags="ab"),
    "E": frame(reason="empty", fit=0.01, tags=""),
    "N": frame("no c"),
    "w": frame("no c", fit=0.6),  # c nearly fits
    "m": frame("no c", brightness=40),
    "C": frame("c", tags="c", fit=0.6),
    "T": frame("no c", tags=["no c"]),
    "W": frame("no c", tags=["no c"], fit=0.6),
    "M": frame("no c", tags=["no c"], brightness=40),
    "L": frame("c", tags="c", brightness=40),
}


def states_of(letters, hold=3, steady=None):
    steady = steady or SteadyState()
    for time, letter in enumerate(letters):
        if letter == "|":
            steady.interrupt()
        else:
            fields, part = FRAMES[letter]
            row = Row(source="door", time=time, captured=f"{time}", status="ok", **fields)
            steady.add(Part(Origin("door"), **part), row, Policy(), hold, {"no c": "c"})
        yield steady.state


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("ccccvvvv", "...ccccv"),
        ("ccccvvvcccc", "...cccccccc"),  # a passer-by
        ("ccccv_vvvcv", "...ccccvvvv"),  # a flicker costs no time
        ("ccccvcvcvcvc", "...ccccccccc"),
        ("cccc_____?????=====~~~~~", "..." + "c" * 21),
        ("ccccdddddnnnnn!!!!!", "..." + "c" * 16),
        ("ccccv_____v_", "...ccccccccc"),
        ("ccccvv|vvvv", "...cccccccv"),
        ("cccceoeoeoeo", "...cccceeeee"),
        ("eeeeoooo", "...eeeeo"),
        ("ccccDDDDdddd", "...ccccvvvve"),  # what came in dim light is seen to go
        ("=====dddd", "........."),
        ("cccc####", "...ccccb"),
        ("ccccwwwwmmmmNNNN", "...ccccccccccccn"),  # a negation is held to the same as `empty`
        ("wwww", "...n"),
        ("AAAABBBBEEEE", "...aaaabbbbe"),
    ],
)
def test_a_state_changes_only_on_clear_evidence_that_lasts(frames, expected):
    assert "".join((state.value or ".")[0] for state in states_of(frames)) == expected


def test_tags_come_and_go_by_themselves():
    tags = ["".join(state.tags) for state in states_of("AAXAXXBB__", hold=1)]
    assert tags == ["", "a", "a", "a", "a", "ab", "ab", "b", "b", "b"]


def test_a_negation_with_examples_is_a_label_like_any_other():
    labels = list(map(Label, ["car", "no car", "no dog", "no van"]))
    head = Head(labels, np.array([False, False, False, True]), None)
    assert absences_of(head) == {"no car": "car", "no dog": None}


def test_a_tag_and_its_negation_are_never_there_together():
    tags = [state.tags for state in states_of("CWMTCTL", hold=0)]
    assert tags == [("c",)] * 3 + [("no c",), ("c",)] * 2


@pytest.mark.parametrize(
    ("frames", "labels", "gives_tags", "value", "tags"),
    [
        ("X", "b", True, "b", "b"),
        ("X", "ab", False, "a", "a"),
        ("c", "v", False, None, ""),
        ("e", "v", False, "empty", ""),
    ],
)
def test_a_reload_takes_only_the_labels_that_are_gone(frames, labels, gives_tags, value, tags):
    list(states_of(frames, 0, steady := SteadyState()))
    steady.keep_only(tuple(labels), gives_tags)
    assert steady.state[:3] == (True, value, tuple(tags))


def test_a_held_state_says_why_and_in_the_end_that_it_is_stale():
    states = list(states_of("ecccc?=" + "_" * int(STALE_SECONDS + 2) + "c"))
    assert [state.reason for state in states[4:8]] == [None, "unsure", "unsure", "blank"]
    assert [state.is_stale for state in states[-3:]] == [False, True, False]
    assert {(state.value, state.since, state.score) for state in states[4:]} == {("c", "1", 0.99)}


def test_odd_frames_make_no_change_and_delay_a_true_one_by_two_frames_at_most():
    rng = random.Random(0)
    for _ in range(200):
        hold, scenes = rng.randint(2, 6), rng.sample("cve", 3)
        frames = list("".join(scene * 12 for scene in scenes))
        for place in range(rng.randrange(8), len(frames), 8):
            frames[place] = rng.choice("o_?=d")
        values = [(state.value or ".")[0] for state in states_of(frames, hold)]
        assert list(dict.fromkeys(values)) == [".", *scenes]
        assert all(values[12 * number + hold + 2] == scene for number, scene in enumerate(scenes))


def test_a_lamp_and_a_timestamp_do_not_make_a_picture_bright():
    pixels = np.full((224, 224, 3), 20, np.uint8)
    pixels[:30] = pixels[100:120, :40] = 255
    assert (brightness(pixels), brightness(255 - pixels)) == (20, 235)
