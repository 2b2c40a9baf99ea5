"""Turning alignments into records. The profiles and the alignments are made by hand, so no engine is involved."""

import numpy as np
import pytest

from acd_core.comparing.judge import judge, judge_occurrence
from acd_core.comparing.profile import FRAME_S, N_BANDS, Profile
from acd_core.comparing.treble import N_TREBLE_BANDS
from acd_core.engine import Alignment, Boundary
from acd_core.records import Kind

SILENT_DB = -120
N_SPECTRUM_BINS = 1298
# This many frames last 64 s, so 125 frames are 16 s.
N_FRAMES = 500
# The level of each frame and band of the original recording.
MUSIC_DB = np.random.default_rng(0).integers(-40, -25, (N_FRAMES, N_BANDS))


def profile(levels_db, samples_hash=b"copy"):
    """Return the profile of mono audio with this envelope and a flat fine spectrum."""
    return Profile(
        duration_s=len(levels_db) * FRAME_S,
        sample_rate_hz=44_100,
        n_channels=1,
        bit_depth=16,
        bandwidth_hz=22_000,
        samples_hash=samples_hash,
        stereo=np.zeros(1 + N_TREBLE_BANDS, "<f2").tobytes(),
        envelope=(2 * (levels_db - SILENT_DB)).astype(np.uint8).tobytes(),
        spectrum=np.zeros(N_SPECTRUM_BINS, "<f2").tobytes(),
    )


ORIGINAL = profile(MUSIC_DB, b"original")
COPY = profile(MUSIC_DB)
# The second quarter of the original, from 16 to 32 s.
EXCERPT = profile(MUSIC_DB[125:250])


def aligned(start_s, end_s, *, offset_s=0, score=0.9, **changes):
    """Return the alignment of a span of the query with the span of the reference that lies `offset_s` later."""
    return Alignment(0, score, start_s, end_s, start_s + offset_s, end_s + offset_s, **changes)


def records(query, *alignments, reference=ORIGINAL):
    return judge(query, reference, alignments, Boundary())


def with_louder_band(levels_db):
    changed_db = levels_db.copy()
    changed_db[:, 5] += 3
    return changed_db


def test_no_alignment_gives_no_record():
    assert records(COPY) == []


def test_silence_gives_no_record_even_against_itself():
    silence = profile(np.full_like(MUSIC_DB, SILENT_DB))

    assert records(silence, aligned(0, 64), reference=silence) == []


def test_the_same_samples_are_one_exact_record_whatever_the_engine_found():
    (record,) = records(ORIGINAL, aligned(10, 20, score=0.2), aligned(30, 40, offset_s=5))

    assert record.kind == Kind.EXACT
    assert record.score == 1
    assert record.whole_file
    assert (record.query_start, record.query_end) == (0, 64)


@pytest.mark.parametrize("gain_db", [0, -12])
def test_the_same_envelope_at_any_level_is_a_whole_near_exact_copy(gain_db):
    (record,) = records(profile(MUSIC_DB + gain_db), aligned(0, 64))

    assert record.kind == Kind.NEAR_EXACT
    assert record.whole_file
    assert record.score == 0.9


def test_a_whole_copy_with_eq_is_an_edit():
    (record,) = records(profile(with_louder_band(MUSIC_DB)), aligned(0, 64))

    assert record.kind == Kind.EDITED_EASY
    assert record.whole_file


def test_a_part_that_the_engine_lost_is_covered_if_the_profiles_agree():
    (record,) = records(COPY, aligned(0, 30, score=0.7), aligned(34, 64, score=0.8))

    assert record.kind == Kind.NEAR_EXACT
    assert record.query_coverage == 1
    assert record.score == 0.8


def test_a_part_that_the_engine_lost_stays_uncovered_if_the_profiles_differ():
    bleeped_db = MUSIC_DB.copy()
    bleeped_db[240:260] = -15

    found = records(profile(bleeped_db), aligned(0, 30), aligned(34, 64))

    assert [record.kind for record in found] == [Kind.EDITED_EASY, Kind.EDITED_EASY]
    assert found[0].query_coverage == pytest.approx(60 / 64, abs=0.01)
    assert not found[0].whole_file


def test_an_offset_within_the_engines_error_becomes_zero():
    (record,) = records(COPY, aligned(0, 63.9, offset_s=0.001))

    assert (record.reference_start, record.reference_end) == (0, 64)


def test_an_untouched_excerpt_is_near_exact_and_covers_part_of_the_reference():
    (record,) = records(EXCERPT, aligned(0, 16, offset_s=16))

    assert record.kind == Kind.NEAR_EXACT
    assert record.query_coverage == 1
    assert record.reference_coverage == pytest.approx(0.25, abs=0.01)
    assert not record.whole_file


def test_an_excerpt_with_eq_is_an_edit():
    (record,) = records(profile(with_louder_band(MUSIC_DB[125:250])), aligned(0, 16, offset_s=16))

    assert record.kind == Kind.EDITED_EASY


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"fidelity": 0.8}, Kind.EDITED_EASY),
        ({"fidelity": 0.3}, Kind.EDITED_HARD),
        ({"semitones": 1}, Kind.EDITED_EASY),
        ({"semitones": 3}, Kind.EDITED_HARD),
        ({"tempo": 1.05}, Kind.EDITED_EASY),
        ({"tempo": 1.3}, Kind.EDITED_HARD),
    ],
)
def test_a_change_that_the_engine_found_is_graded_by_the_boundary(changes, kind):
    (record,) = records(EXCERPT, aligned(0, 16, offset_s=16, **changes))

    assert record.kind == kind


def test_a_gap_in_an_alignment_is_not_covered():
    (record,) = records(COPY, aligned(0, 64, gaps_s=((16, 32),)))

    assert record.query_coverage == pytest.approx(0.75, abs=0.01)
    assert record.reference_coverage == pytest.approx(0.75, abs=0.01)


def test_reordered_halves_are_edits_in_query_order():
    reordered = profile(np.roll(MUSIC_DB, 250, axis=0))

    found = records(reordered, aligned(32, 64, offset_s=-32), aligned(0, 32, offset_s=32))

    assert [record.query_start for record in found] == [0, 32]
    assert [record.kind for record in found] == [Kind.EDITED_EASY, Kind.EDITED_EASY]


@pytest.mark.parametrize(("score", "coverage"), [(0.49, 0.25), (0.5, 0.5)])
def test_an_alignment_under_even_odds_adds_no_coverage_beside_a_likely_one(score, coverage):
    likely, _ = records(COPY, aligned(0, 16), aligned(32, 48, offset_s=8, score=score))

    assert likely.query_coverage == pytest.approx(coverage, abs=0.02)


def test_an_unlikely_alignment_by_itself_does_count():
    (record,) = records(COPY, aligned(0, 16, score=0.1))

    assert record.query_coverage == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("inner_score", "n_records"), [(0.8, 1), (0.95, 2)])
def test_an_alignment_inside_another_is_dropped_unless_it_is_surer(inner_score, n_records):
    found = records(COPY, aligned(0, 32, score=0.9), aligned(8, 16, offset_s=30, score=inner_score))

    assert len(found) == n_records


def test_added_silence_does_not_count_against_coverage():
    padded = profile(np.vstack([np.full((125, N_BANDS), SILENT_DB), MUSIC_DB]))

    (record,) = records(padded, aligned(16, 80, offset_s=-16))

    assert record.whole_file
    assert (record.query_start, record.query_end) == (16, 80)


def test_an_alignment_is_cut_back_to_the_ends_of_the_files():
    (record,) = records(EXCERPT, aligned(-1, 17, offset_s=16))

    assert (record.query_start, record.query_end) == (0, 16)
    assert (record.reference_start, record.reference_end) == (16, 32)


@pytest.mark.parametrize(
    ("query_ending_db", "reference_ending_db", "end_s"),
    [(SILENT_DB, SILENT_DB, 64), (-50, -60, 64), (-30, -60, 60.8)],
    ids=["silence", "soft noise over a quiet ending", "loud sound"],
)
def test_an_alignment_is_extended_only_through_silence_or_masking_noise(query_ending_db, reference_ending_db, end_s):
    query_db, reference_db = MUSIC_DB.copy(), MUSIC_DB.copy()
    query_db[475:] = query_ending_db
    reference_db[475:] = reference_ending_db

    # With a change of pitch, the pair cannot be taken for a whole unedited copy instead.
    (record,) = records(profile(query_db), aligned(0, 60.8, semitones=1), reference=profile(reference_db, b"other"))

    assert record.query_end == end_s


def test_an_occurrence_counts_from_the_start_of_the_stream_and_is_never_whole():
    record = judge_occurrence(COPY, 192, ORIGINAL, [aligned(192, 256, offset_s=-192)], Boundary())

    assert record.kind == Kind.NEAR_EXACT
    assert (record.query_start, record.query_end) == (192, 256)
    assert record.query_coverage == 0.25
    assert record.reference_coverage == 1
    assert not record.whole_file


def test_an_interrupted_occurrence_is_one_edited_record():
    first = aligned(0, 24, score=0.6)
    second = aligned(32, 64, score=0.8)

    record = judge_occurrence(COPY, 0, ORIGINAL, [first, second], Boundary())

    assert record.kind == Kind.EDITED_EASY
    assert record.score == 0.8
    assert (record.query_start, record.query_end) == (0, 64)
    assert record.query_coverage == 56 / 64


# These lie after the end of the query, before the start of the reference, and after the end of the reference.
IN_THE_PADDING = [aligned(16.02, 16.3), aligned(5, 5.3, offset_s=-5.34), aligned(5, 5.3, offset_s=59.04)]


@pytest.mark.parametrize("alignment", IN_THE_PADDING)
def test_an_alignment_outside_either_recording_gives_no_record(alignment):
    assert records(EXCERPT, alignment) == []


@pytest.mark.parametrize("alignment", IN_THE_PADDING)
def test_an_occurrence_outside_either_recording_does_not_end_before_it_starts(alignment):
    match = judge_occurrence(EXCERPT, 0, ORIGINAL, [alignment], Boundary())

    assert 0 <= match.query_start <= match.query_end
    assert 0 <= match.reference_start <= match.reference_end
