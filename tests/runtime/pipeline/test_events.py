from dataclasses import replace
from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clips import scene, write_clip
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import EndOfVideo
from zsl_runtime.media.video.sampler import Sampler
from zsl_runtime.pipeline.events import Events
from zsl_runtime.pipeline.rows import Row, Tag


def rows(labels, source="clip", live=False):
    """A row a second. "?" is unknown, and "!" an error."""
    statuses = {"?": "unknown", "!": "error"}
    return [
        Row(
            source=source,
            time=time,
            captured=f"at {time}" if live else None,
            status=statuses.get(label, "ok"),
            label=None if label in statuses else label,
        )
        for time, label in enumerate(labels)
    ]


def spans(items):
    return [(row.label or row.status, row.time, row.end) for row in Events().of(items)]


def of_file(labels):
    return spans([*rows(labels), EndOfVideo(Origin("clip", len(labels)))])


@pytest.mark.parametrize(
    ("labels", "events"),
    [
        ("aaabbb", [("a", 0, 3), ("b", 3, 6)]),
        ("aabaa?aab", [("a", 0, 9)]),
        ("abaa", [("a", 0, 4)]),
        ("baaa", [("a", 1, 4)]),
        ("aa??aa", [("a", 0, 2), ("unknown", 2, 4), ("a", 4, 6)]),
        ("aabcbcb", [("a", 0, 2), ("b", 2, 7)]),
        ("aabcde", [("a", 0, 2), ("b", 2, 3), ("c", 3, 4), ("d", 4, 5), ("e", 5, 6)]),
        ("aabcdd", [("a", 0, 2), ("b", 2, 4), ("d", 4, 6)]),
        ("a", [("a", 0, 1)]),
        ("ab", [("a", 0, 1), ("b", 1, 2)]),
    ],
)
def test_events_of_a_file(labels, events):
    assert of_file(labels) == events


def test_a_frame_that_stays_on_screen_is_no_flicker():
    frames = [
        replace(row, time=time) for row, time in zip(rows("aabaac"), [0, 1, 2, 62, 63, 64], strict=True)
    ]
    assert spans([*frames, EndOfVideo(Origin("clip", 70))]) == [
        ("a", 0, 2),
        ("b", 2, 62),
        ("a", 62, 64),
        ("c", 64, 70),
    ]
    assert [row.label for row in Events(fps=0.01).of(frames)] == ["a"]


def test_a_live_event_opens_and_closes_and_never_spans_an_outage():
    assert spans(rows("aabbb!bb", live=True)) == [
        ("a", 0, None),
        ("a", 0, 2),
        ("b", 2, None),
        ("b", 2, 4),
        ("error", 5, None),
        ("b", 6, None),
        ("b", 6, 7),
    ]


def test_an_event_has_the_scores_of_its_clearest_frame_and_the_time_of_its_first():
    frames = [
        Row(source="door", time=time, captured=f"at {time}", status="ok", label="a", score=score, fit=0.9)
        for time, score in enumerate([0.5, 0.6, 0.9, 0.7])
    ]
    assert [(row.captured, row.score) for row in Events().of(frames)] == [("at 0", 0.6), ("at 0", 0.9)]


label_runs = st.text("abc", min_size=1, max_size=30)


@given(label_runs)
def test_events_follow_each_other_without_gaps_and_hold_every_real_stretch(labels):
    events = of_file(labels)
    assert events[-1][2] == len(labels)
    assert all(earlier[2] == later[1] and earlier[0] != later[0] for earlier, later in pairwise(events))
    for label, run in groupby(range(len(labels)), labels.__getitem__):
        for time in list(run)[1:]:
            assert [name for name, start, end in events if start <= time < end] == [label]


@given(label_runs, label_runs)
def test_cameras_do_not_disturb_each_other_and_close_what_they_open(door, yard):
    mixed = sorted(rows(door, "door", live=True) + rows(yard, "yard", live=True), key=lambda row: row.time)
    events = [row for row in Events().of(mixed) if row.source == "door"]
    assert events == list(Events().of(rows(door, "door", live=True)))
    for opened, closed in zip(events[::2], events[1::2], strict=True):
        assert (opened.label, opened.time, opened.end) == (closed.label, closed.time, None)
        assert closed.end >= closed.time


@given(st.sets(st.integers(0, 20_000), min_size=1), st.sampled_from([1, 2, 4, 10, 25]))
def test_the_first_frame_of_each_interval_is_sampled(milliseconds, fps):
    sampler, times = Sampler(fps), sorted(milliseconds)
    firsts = [next(run) for _, run in groupby(times, lambda time: time * fps // 1000)]
    assert [time for time in times if sampler.takes(time / 1000)] == firsts


@pytest.mark.parametrize("ending", ["mp4", "avi"])
def test_events_of_a_real_clip_end_with_it_and_photos_keep_their_rows(classifier, photos, ending):
    names = ["cat"] * 4 + ["wall"] * 2 + ["cat"] * 2 + ["rocket"] * 5
    clip = write_clip(f"clip.{ending}", [scene(name) for name in names], rate=2)
    before = classifier.classified
    assert [
        (row.label, row.time, row.end) for row in classifier.classify([clip, photos / "cat.jpg"], events=True)
    ] == [
        ("cat", 0, 4),
        ("rocket", 4, 6.5),
        ("cat", None, None),
    ]
    assert classifier.classified - before == 8


def tagged(frames, live=False):
    """A row a second, whose tags are the letters of its word. "?" is unknown, and "!" an error."""
    return [
        replace(
            row,
            label=row.label and row.label[0],
            tags=tuple(Tag(name, 0.9, None) for name in row.label or ""),
        )
        for row in rows(frames.split(), live=live)
    ]


@pytest.mark.parametrize(
    ("frames", "events"),
    [
        ("a a ab ba b b", [("a", 0, 4), ("b", 2, 6)]),
        ("? ? ab ab ? ?", [("unknown", 0, 2), ("a", 2, 4), ("b", 2, 4), ("unknown", 4, 6)]),
        ("a a ab a ? a a ac", [("a", 0, 8)]),
        ("ab", [("a", 0, 1), ("b", 0, 1)]),
    ],
)
def test_each_tag_comes_and_goes_by_itself(frames, events):
    assert spans([*tagged(frames), EndOfVideo(Origin("clip", len(frames.split())))]) == events


def test_a_camera_opens_and_closes_each_tag_and_an_outage_closes_all():
    assert spans(tagged("a a ab ab b b ab ab !", live=True)) == [
        ("a", 0, None),
        ("b", 2, None),
        ("a", 0, 4),
        ("a", 6, None),
        ("b", 2, 7),
        ("a", 6, 7),
        ("error", 8, None),
    ]


@given(st.lists(st.sampled_from(["a", "b", "ab", "ba", "?"]), min_size=1))
def test_the_events_of_a_tag_do_not_depend_on_the_others(frames):
    alone = " ".join("a" if "a" in frame else "?" for frame in frames)
    found = [[span for span in spans(tagged(some)) if span[0] == "a"] for some in (" ".join(frames), alone)]
    assert found[0] == found[1]


@pytest.mark.parametrize(
    ("frames", "states"),
    [
        (["ab", "ab", "cd", "cd", "", ""], [None, "ab", "ab", "cd", "cd", ""]),
        (["a", "a", "b", "", "b", ""], [None, "a", "a", "", "", ""]),  # nothing steady follows
        (["a", "a", None, "b", "b"], [None, "a", None, None, "b"]),
    ],
)
def test_the_tags_that_are_open_after_each_frame(frames, states):
    """Each frame is its tags, one letter each, or None for an outage."""
    events = Events()
    for row, letters, state in zip(rows("?" * len(frames), live=True), frames, states, strict=True):
        tags = tuple(Tag(letter, 0.9, None) for letter in letters or "")
        list(events.add(replace(row, status="error" if letters is None else "ok", tags=tags)))
        current = events.current("clip", None)
        assert (current if current is None else "".join(row.label or "" for row in current)) == state


@pytest.mark.parametrize(("live", "ends"), [(True, [None, 2]), (False, [])])
def test_a_run_that_fails_closes_what_it_has_opened(live, ends):
    def failing():
        yield from rows("aaa", live=live)
        raise MemoryError

    given = []
    with pytest.raises(MemoryError):
        given.extend(row.end for row in Events().of(failing()))
    assert given == ends


def test_a_slow_region_keeps_its_own_measure_of_a_flicker():
    frames = [replace(row, time=100 * row.time) for row in rows("aabaa")]
    assert [row.label for row in Events(rates={("clip", None): 0.01}).of(frames)] == ["a"]


@pytest.mark.parametrize(
    ("reasons", "reason"),
    [("blank blank blank", "blank"), ("blank empty blank", "empty"), ("empty other blank", "other")],
)
def test_an_unknown_event_is_empty_only_if_all_of_it_is(reasons, reason):
    frames = [replace(row, reason=its) for row, its in zip(rows("???"), reasons.split(), strict=True)]
    (event,) = Events().of(frames)
    assert (event.time, event.reason) == (0, reason)
