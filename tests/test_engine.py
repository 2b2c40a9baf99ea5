"""Joining the pieces of one copy into a track."""

from dataclasses import replace

import pytest

from acd_core import Alignment
from acd_core.engine import extend_tracks, find_continued


def piece(start_s, end_s, *, at_s, recording=1, score=0.99, tempo=1.0, **fields):
    """Return an alignment from `start_s` to `end_s` of the query, which plays the reference from `at_s` on."""
    return Alignment(recording, score, start_s, end_s, at_s, at_s + (end_s - start_s) * tempo, tempo, **fields)


def spans(alignment):
    return alignment.query_start_s, alignment.query_end_s, alignment.reference_start_s, alignment.reference_end_s


@pytest.mark.parametrize(
    ("start_s", "at_s", "resumes"),
    [
        pytest.param(10, 110, True, id="at once"),
        pytest.param(8, 108, True, id="overlapping"),
        pytest.param(19, 119.1, True, id="after a pause"),
        pytest.param(21, 121, False, id="after too long a pause"),
        pytest.param(15, 110, False, id="where it stopped, not where it would be"),
        pytest.param(15, 115.2, False, id="slipped"),
    ],
)
def test_a_piece_resumes_a_track_that_played_on_through_a_short_pause(start_s, at_s, resumes):
    assert piece(start_s, 30, at_s=at_s).resumes(piece(0, 10, at_s=100)) == resumes


def test_a_track_keeps_its_tempo_through_the_pause():
    fast = piece(0, 10, at_s=100, tempo=1.2)

    assert piece(15, 20, at_s=118).resumes(fast)
    assert not piece(15, 20, at_s=117).resumes(fast)


def test_the_pause_between_joined_pieces_is_a_gap_beside_their_own():
    both = piece(0, 10, at_s=100, gaps_s=((2, 4),)).joined(piece(13, 20, at_s=113, gaps_s=((15, 17),)))

    assert spans(both) == (0, 20, 100, 120)
    assert both.gaps_s == ((2, 4), (10, 13), (15, 17))


@pytest.mark.parametrize("start_s", [8, 10])
def test_pieces_that_touch_leave_no_gap(start_s):
    assert piece(0, 10, at_s=100).joined(piece(start_s, 20, at_s=100 + start_s)).gaps_s == ()


def test_joined_pieces_have_the_score_of_the_surer_and_the_edit_of_the_longer():
    surer = piece(0, 2, at_s=0, score=0.99, evidence=(1,))
    longer = piece(2, 20, at_s=2, score=0.6, evidence=(2,), tempo=1.01, fidelity=0.5)

    both = surer.joined(longer)

    assert both.score == 0.99
    assert both.evidence == (1,)
    assert both.tempo == 1.01
    assert both.fidelity == 0.5


def test_the_part_after_a_time_starts_later_in_both_files_and_loses_the_earlier_gaps():
    rest = piece(0, 10, at_s=100, tempo=2, gaps_s=((1, 2), (3, 5), (7, 8))).after(4)

    assert spans(rest) == (4, 10, 108, 120)
    assert rest.gaps_s == ((4, 5), (7, 8))


@pytest.mark.parametrize(("time_s", "duration_s"), [(0, 5), (99, 0)])
def test_the_part_after_a_time_outside_is_the_whole_or_nothing(time_s, duration_s):
    assert piece(5, 10, at_s=0).after(time_s).query_duration_s == duration_s


def test_a_piece_continues_the_first_fitting_track_through_its_own_recording():
    fitting, elsewhere = piece(0, 10, at_s=100), piece(0, 10, at_s=50)
    tracks = [replace(fitting, recording=2), elsewhere, fitting, fitting]

    assert find_continued(tracks, piece(10, 20, at_s=110)) == 2
    assert find_continued(tracks, piece(10, 20, at_s=0)) is None


def test_tracks_are_extended_ended_and_started():
    going_on, stopping = piece(0, 10, at_s=100), piece(0, 10, at_s=0, recording=2)
    starting = piece(10, 20, at_s=0, recording=3)

    ended, ongoing = extend_tracks([going_on, stopping], [starting, piece(10, 20, at_s=110)])

    assert ended == [stopping]
    assert ongoing == [starting, piece(0, 20, at_s=100)]


def test_an_engine_may_give_its_own_rule_which_sees_the_piece_and_then_the_track():
    track, repeat = piece(0, 5, at_s=100), piece(5, 10, at_s=100)

    ended, (looped,) = extend_tracks([track], [repeat], lambda new, old: new.query_start_s == old.query_end_s)

    assert ended == []
    assert spans(looped) == (0, 10, 100, 105)
