"""Choosing what to compare closely from a pair's records, and correcting the records with the result."""

from dataclasses import replace

import pytest

from acd_core.comparing.kinds import Line, lines_to_compare, refined
from acd_core.comparing.observations import Observations
from acd_core.engine import Boundary
from acd_core.records import Kind, Match

WHOLE = Match(
    query="copy",
    reference="original",
    score=0.9,
    kind=Kind.NEAR_EXACT,
    query_start=0,
    query_end=60,
    reference_start=0,
    reference_end=60,
    query_coverage=1,
    reference_coverage=1,
    tempo=1,
    semitones=0,
    whole_file=True,
)


def passage(start_s, end_s, offset_s=0, **changes):
    times = {
        "query_start": start_s,
        "query_end": end_s,
        "reference_start": start_s + offset_s,
        "reference_end": end_s + offset_s,
    }
    return replace(WHOLE, **times, **changes)


EXCERPT = passage(0, 10, offset_s=20, reference_coverage=0.17, whole_file=False)
HALVES = [passage(0, 29, kind=Kind.EDITED_EASY), passage(29, 60, kind=Kind.EDITED_EASY)]


def refine(matches, found, durations_s=(60, 60)):
    return refined(matches, lambda line: found, Boundary(), durations_s)


@pytest.mark.parametrize("matches", [[WHOLE], HALVES])
def test_a_whole_copy_is_compared_once_from_end_to_end(matches):
    assert lines_to_compare(matches) == [Line(length_s=60)]


def test_an_unlikely_match_elsewhere_does_not_stop_the_whole_comparison():
    stray = passage(5, 10, offset_s=30, score=0.4, kind=Kind.EDITED_HARD)

    assert lines_to_compare([WHOLE, stray]) == [Line(length_s=60)]


def test_an_excerpt_is_compared_only_where_it_matches():
    assert lines_to_compare([EXCERPT]) == [Line(length_s=10, offset_s=20, span_s=(0, 10))]


@pytest.mark.parametrize(
    "match",
    [
        replace(WHOLE, kind=Kind.EXACT),
        replace(WHOLE, kind=Kind.EDITED_EASY, query_end=50, tempo=1.2),
        replace(WHOLE, kind=Kind.EDITED_EASY, semitones=1),
        replace(EXCERPT, kind=Kind.EDITED_EASY),
    ],
    ids=["exact", "faster", "higher", "edited excerpt"],
)
def test_exact_copies_and_plain_edits_are_not_compared(match):
    assert lines_to_compare([match]) == []


@pytest.mark.parametrize("match", [WHOLE, EXCERPT])
def test_a_difference_turns_a_near_exact_copy_into_an_edit(match):
    (record,) = refine([match], Observations(differences=["clipped"]))

    assert record.kind == Kind.EDITED_EASY
    assert record.differences == ("clipped",)


def test_a_shortfall_is_no_edit():
    (record,) = refine([WHOLE], Observations(shortfalls=(["only 16 bits"], [])))

    assert record.kind == Kind.NEAR_EXACT
    assert record.differences == ()


def test_supposed_edits_without_a_difference_become_one_near_exact_copy():
    (record,) = refine(HALVES, Observations())

    assert record.kind == Kind.NEAR_EXACT
    assert (record.query_start, record.query_end) == (0, 60)


@pytest.mark.parametrize(
    ("kind", "differences"), [(Kind.NEAR_EXACT, ()), (Kind.EDITED_EASY, ("filtered or mixed with other sound",))]
)
def test_without_a_close_comparison_the_kind_is_kept(kind, differences):
    (record,) = refine([replace(WHOLE, kind=kind)], None)

    assert record.kind == kind
    assert record.differences == differences


def test_a_change_of_tempo_is_named_from_the_search():
    faster = replace(WHOLE, kind=Kind.EDITED_HARD, query_end=50, tempo=1.2)

    (record,) = refine([faster], None, durations_s=(50, 60))

    assert record.differences == ("20% faster",)


def test_the_parts_that_only_one_cut_has_are_named():
    cut = {"kind": Kind.EDITED_EASY, "query_coverage": 0.9, "reference_coverage": 0.75, "whole_file": False}

    first, second = refine([passage(0, 20, **cut), passage(20, 45, offset_s=15, **cut)], None, durations_s=(50, 60))

    assert first.differences == ("0:45.0-0:50.0 added", "0:20.0-0:35.0 of the reference cut")
    assert second.differences == first.differences
