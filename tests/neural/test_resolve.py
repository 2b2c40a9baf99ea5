"""Which of one reference's overlapping runs are kept, on runs that are made by hand."""

import numpy as np
import pytest

from acd_core.neural.frontend import BINS_PER_SEMITONE, FRAME_S
from acd_core.neural.resolve import resolve
from acd_core.neural.sketch import ROW_S
from acd_core.neural.track import Run
from tests.neural.seeds import seed_at


def run(start_s, end_s, *, at_s, score=0.99, agreement=0.8, tempo=1.0, semitones=0.0, covered_s=(0, 0)):
    """Return a run and its score. From `start_s` to `end_s`, the query plays the reference from `at_s` on.

    The agreement is also the fidelity. It is 0 within `covered_s`, as if another sound covered the copy there.
    """
    times_s = np.arange(start_s, end_s, ROW_S / tempo)
    products = np.where((covered_s[0] <= times_s) & (times_s < covered_s[1]), 0, agreement)
    max_products = np.ones(len(times_s))
    made = Run(
        seed=seed_at(query_frame=start_s / FRAME_S, reference_frame=at_s / FRAME_S),
        start_row=round(at_s / ROW_S),
        frames=times_s / FRAME_S,
        pitches_bins=np.full(len(times_s), semitones * BINS_PER_SEMITONE),
        products=products,
        max_products=max_products,
        contrast_products=products,
        contrast_max_products=max_products,
        missed_share=0.0,
    )
    return made, score


def kept(*runs):
    """Return each kept alignment's start and end in the query and then in the reference, in whole seconds."""
    return [
        tuple(map(round, (each.query_start_s, each.query_end_s, each.reference_start_s, each.reference_end_s)))
        for each in resolve(runs)
    ]


def test_no_runs_give_no_alignments():
    assert kept() == []


def test_a_lone_run_keeps_its_times_and_measures():
    (found,) = resolve([run(2, 12, at_s=30, score=0.95, agreement=0.6, tempo=1.2, semitones=3)])

    assert (found.query_start_s, found.query_end_s) == pytest.approx((2, 12), abs=ROW_S)
    assert (found.reference_start_s, found.reference_end_s) == pytest.approx((30, 42), abs=ROW_S)
    assert found.score == 0.95
    assert found.fidelity == pytest.approx(0.6)
    assert found.tempo == pytest.approx(1.2)
    assert found.semitones == pytest.approx(3)


def test_changes_too_small_to_measure_are_reported_as_none():
    (found,) = resolve([run(0, 4, at_s=0, tempo=1.003, semitones=0.08)])

    assert found.tempo == 1
    assert found.semitones == 0


def test_a_long_covered_stretch_is_a_gap_and_a_brief_one_is_not():
    (long,) = resolve([run(0, 20, at_s=0, covered_s=(8, 11))])
    (brief,) = resolve([run(0, 20, at_s=0, covered_s=(8, 9))])

    assert list(long.gaps_s) == [pytest.approx((8, 11), abs=0.3)]
    assert brief.gaps_s == ()


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_runs_over_the_same_stretch_the_closer_is_kept(order):
    runs = [run(0, 10, at_s=20, agreement=0.8), run(0, 10, at_s=50, agreement=0.4)]

    assert kept(*runs[::order]) == [(0, 10, 20, 30)]


def test_a_repeat_that_fits_a_little_better_does_not_interrupt_a_good_run():
    assert kept(run(0, 30, at_s=0, agreement=0.7), run(10, 20, at_s=50, agreement=0.8)) == [(0, 30, 0, 30)]


def test_a_run_takes_over_where_the_main_run_does_not_match():
    main = run(0, 30, at_s=0, covered_s=(10, 20))

    assert kept(main, run(10, 20, at_s=50)) == [(0, 10, 0, 10), (10, 20, 50, 60), (20, 30, 20, 30)]


def test_runs_that_overlap_at_a_cut_are_divided_where_the_first_stops_matching():
    before_cut = run(0, 14, at_s=0, covered_s=(10, 14))
    after_cut = run(6, 20, at_s=36, covered_s=(6, 10))

    assert kept(before_cut, after_cut) == [(0, 10, 0, 10), (10, 20, 40, 50)]


def test_a_passage_that_is_played_again_at_once_is_an_alignment_each_time():
    assert kept(run(0, 5, at_s=10), run(5, 10, at_s=10), run(10, 15, at_s=10)) == [
        (0, 5, 10, 15),
        (5, 10, 10, 15),
        (10, 15, 10, 15),
    ]


def test_a_passage_that_returns_later_is_two_alignments():
    assert kept(run(0, 5, at_s=10), run(8, 13, at_s=10)) == [(0, 5, 10, 15), (8, 13, 10, 15)]


def test_a_copy_that_resumes_after_talk_is_one_alignment_with_a_gap():
    (found,) = resolve([run(0, 10, at_s=0), run(17, 30, at_s=17)])

    assert (found.query_start_s, found.query_end_s) == pytest.approx((0, 30), abs=ROW_S)
    assert list(found.gaps_s) == [pytest.approx((10, 17), abs=ROW_S)]


def test_a_doubtful_run_does_not_gain_the_score_of_a_sure_one_by_joining_it():
    alignments = resolve([run(0, 10, at_s=0, score=0.99), run(17, 30, at_s=17, score=0.7)])

    assert [each.score for each in alignments] == [0.99, 0.7]


@pytest.mark.parametrize(
    ("agreement", "expected"),
    [
        pytest.param(0.6, [(0, 20, 0, 20), (20, 25, 5, 10)], id="looser: kept"),
        pytest.param(0.4, [(0, 20, 0, 20)], id="much looser: dropped"),
    ],
)
def test_a_partial_repeat_after_a_copy_is_judged_by_its_fidelity(agreement, expected):
    assert kept(run(0, 20, at_s=0, agreement=0.8), run(20, 25, at_s=5, agreement=agreement)) == expected


def test_an_unlikely_run_never_displaces_a_likely_one_however_well_it_agrees():
    likely = run(0, 10, at_s=0, score=0.5, agreement=0.3)
    unlikely = run(5, 20, at_s=50, score=0.49, agreement=0.9)

    assert kept(likely, unlikely) == [(0, 10, 0, 10)]


def test_where_nothing_is_likely_the_best_scoring_unlikely_run_is_kept():
    runs = [run(0, 10, at_s=0), run(12, 20, at_s=50, score=0.1), run(15, 18, at_s=80, score=0.3)]

    assert kept(*runs) == [(0, 10, 0, 10), (15, 18, 80, 83)]


def test_a_repeat_that_agrees_less_does_not_win_by_being_a_little_longer():
    assert kept(run(0, 3.3, at_s=30, agreement=0.8), run(0, 3.45, at_s=14, agreement=0.57)) == [(0, 3, 30, 33)]


def test_a_doubtful_run_does_not_displace_a_sure_one():
    (found,) = resolve([run(1, 3, at_s=12, score=0.96, agreement=0.3), run(0, 3, at_s=32, score=0.7, agreement=0.25)])

    assert found.score == 0.96


def test_a_run_is_kept_where_a_longer_and_better_one_is_covered_by_other_sound():
    longer = run(0, 30, at_s=0, covered_s=(10, 15))

    assert (10, 15, 50, 55) in kept(longer, run(10, 15, at_s=50, agreement=0.6))
