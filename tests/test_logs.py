"""A play log has one entry for each play, however many matches that gave. The matches here are made by hand."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from acd_core import Kind, Match, play_log, totals
from acd_core.clocks import FixedClock, LiveClock
from acd_core.logs import in_order_of_play


def match(reference, start_s, end_s, from_s=0, coverage=1.0, **more):
    spans_s = start_s, end_s, from_s, from_s + end_s - start_s
    return Match("show", reference, 1, Kind.EDITED_EASY, *spans_s, 0.5, coverage, 1, 0, whole_file=False, **more)


CASES = {
    "twice running": ([match("ad", 0, 15), match("ad", 15, 30)], [("ad", 0, 15), ("ad", 15, 30)]),
    "a radio edit": ([match("song", 0, 60), match("song", 60, 100, 90)], [("song", 0, 100)]),
    "one more chorus": ([match("song", 0, 100), match("song", 100, 120, 40)], [("song", 0, 120)]),
    "long talk over it": ([match("song", 0, 60), match("song", 90, 120, 90)], [("song", 0, 120)]),
    "two excerpts": ([match("song", 0, 20), match("song", 50, 70, 90)], [("song", 0, 20), ("song", 50, 70)]),
    "two mixes": ([match("bare", 0, 50, closeness=0.6), match("sung", 1, 50, closeness=0.9)], [("sung", 1, 50)]),
    "the other mix fits its intro": (
        [match("bare", 0, 10, coverage=0.1, closeness=0.95), match("sung", 0, 90, closeness=0.8)],
        [("sung", 0, 90)],
    ),
    "the edit is in the library too": (
        [match("long", 0, 60, coverage=0.7), match("long", 60, 100, 90, coverage=0.7), match("edit", 0, 100)],
        [("edit", 0, 100)],
    ),
    "a jingle over a song": ([match("song", 0, 90), match("id", 5, 10)], [("song", 0, 90), ("id", 5, 10)]),
    "an excerpt in a gap": (
        [match("song", 0, 90, gaps=((20, 28),)), match("other", 20, 28, coverage=0.1)],
        [("song", 0, 90), ("other", 20, 28)],
    ),
    "a crossfade": ([match("one", 0, 60), match("two", 50, 110)], [("one", 0, 60), ("two", 50, 110)]),
}


@pytest.mark.parametrize(("matches", "expected"), CASES.values(), ids=CASES)
def test_a_log_says_what_was_played(matches, expected):
    for order in (matches, matches[::-1]):
        assert [(entry.reference, entry.start, entry.end) for entry in play_log(order)] == expected


def test_totals_start_with_what_was_played_most_often():
    found = totals(play_log([match("song", 0, 200), match("ad", 200, 215), match("ad", 215, 230)]))

    assert [(total.reference, total.plays, total.seconds) for total in found] == [("ad", 2, 30), ("song", 1, 200)]


def test_the_closest_of_two_mixes_comes_first_even_if_it_starts_a_moment_later():
    found = [match("next", 60, 70), match("bare", 0, 50, closeness=0.6), match("sung", 0.1, 50, closeness=0.9)]

    assert [each.reference for each in in_order_of_play(found)] == ["sung", "bare", "next"]


def test_the_clock_is_right_across_the_end_of_summer_time():
    clock = FixedClock(datetime(2026, 10, 25, 1, 30, tzinfo=ZoneInfo("Europe/Berlin")))

    assert clock.at(2 * 3600).isoformat() == "2026-10-25T02:30:00+01:00"


@pytest.mark.parametrize(
    ("arrivals_s", "lateness_s"),
    [([1, 2, 3, 4, 5], 0), ([1, 1, 1, 1, 1], 0), ([1, 2, 63, 64, 65], 60), ([1, 2, 5, 5, 5], 0)],
    ids=["live", "a file", "a minute lost", "held up"],
)
def test_a_live_clock_counts_the_audio_that_a_feed_has_lost(arrivals_s, lateness_s):
    clock = LiveClock(iter(arrivals_s).__next__)
    for heard_s in range(1, 6):
        clock.note(heard_s)

    assert clock.at(1.5) == datetime.fromtimestamp(1.5, UTC)
    assert clock.at(3.5) == datetime.fromtimestamp(3.5 + lateness_s, UTC)
