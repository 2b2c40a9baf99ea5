"""Each difference that has a place is marked there, on the side that has the sound."""

import pytest

from acd_core import Comparison, Kind
from acd_core.report.spans import difference_excerpts, differences_of


def difference(phrase):
    """Place a phrase in a match whose reference runs 10 s ahead of its query."""
    match = Comparison("a", "b", 1, Kind.EDITED_EASY, 0, 60, 10, 70, 1, 1, 1, 0, (phrase,), whole_file=True)
    (found,) = differences_of([match, match])
    return found


@pytest.mark.parametrize(
    ("phrase", "marks"),
    [
        ("0:20.0-0:20.5 replaced", ((20, 20.5), (30, 30.5))),
        ("1:00:02.0-1:00:04.0 added", ((3602, 3604), None)),
        ("0:00.0-0:09.0 of the reference cut", (None, (0, 9))),
        ("5.0 ms cut at 0:15.0", ((15, 15.1), (25, 25.1))),
        ("0.5 s less at the end", ((59.5, 60.5), (69.5, 70.5))),
        ("changed at the very start", ((0, 0.1), (10, 10.1))),
        ("3 dB more treble", (None, None)),
    ],
)
def test_a_phrase_is_placed_by_its_times(phrase, marks):
    assert difference(phrase).marks == marks


def test_the_excerpts_surround_a_difference_in_step():
    _, marks, match = difference("0:20.0-0:20.5 replaced")

    assert difference_excerpts(marks, match, longest_s=30) == [(18, 22.5), (28, 32.5)]
