"""Lining two sounds up: the delay of one probe, and the aligner that follows a whole pair."""

import numpy as np
import pytest

from acd_core.comparing.alignment import Aligner
from acd_core.comparing.delay import find_delay
from acd_core.comparing.observations import Observations
from tests.comparing.arrays import RATE_HZ, advanced, lowpassed, noise, reader, span

PROBE_SAMPLES = 8192


def delay_of(probe, around, expected=None):
    return find_delay(probe[0].astype(np.float32), around[0].astype(np.float32), expected)


def align(query, reference, offset_s=0.0, query_rate_hz=RATE_HZ):
    """Return the aligner after its run, its pieces, and the differences that it reports."""
    aligner = Aligner(reader(query, query_rate_hz), reader(reference), offset_s, span_s=None)
    pieces = list(aligner)
    found = Observations()
    aligner.report(found)
    return aligner, pieces, found.differences


@pytest.mark.parametrize("gain", [1, 0.01, -1])
def test_a_probe_is_placed_to_the_sample_at_any_level_and_polarity(gain):
    around = noise(0.4)

    assert delay_of(gain * around[:, 3000 : 3000 + PROBE_SAMPLES], around) == 3000


def test_a_probe_is_placed_to_a_fraction_of_a_sample():
    around = noise(0.4)

    assert delay_of(advanced(around, 3000.25)[:, :PROBE_SAMPLES], around) == pytest.approx(3000.25, abs=0.01)


def test_an_unrelated_probe_is_not_placed():
    assert delay_of(noise(seed=1)[:, :PROBE_SAMPLES], noise(0.4)) is None


def test_a_loop_is_placed_where_it_is_expected_or_else_nearest_the_middle():
    loop = np.tile(noise()[:, :1000], 17)[:, : 8000 + PROBE_SAMPLES]

    assert delay_of(loop[:, :PROBE_SAMPLES], loop, expected=2000) == 2000
    assert delay_of(loop[:, :PROBE_SAMPLES], loop) == 4000


@pytest.mark.parametrize("error_s", [0, 0.02, -0.3])
def test_a_rough_offset_is_made_exact(error_s):
    reference = noise(2)

    aligner, _, differences = align(reference[:, 1234:], reference, offset_s=1234 / RATE_HZ + error_s)

    assert aligner.lag == 1234
    assert differences == []


def test_a_piece_holds_the_same_samples_of_both_sides():
    reference = noise()

    _, (piece,), _ = align(reference[:, 1234:], reference)

    assert piece.shared.stop - piece.shared.start == RATE_HZ - 1234
    np.testing.assert_array_equal(piece.query[:, piece.shared], piece.reference[:, piece.shared])


def test_the_reference_is_moved_by_a_fraction_of_a_sample():
    reference = lowpassed(noise(), 16_000)

    _, (piece,), _ = align(advanced(reference, 0.4), reference)

    middle = slice(piece.shared.start + 1000, piece.shared.stop - 1000)
    np.testing.assert_allclose(piece.query[:, middle], piece.reference[:, middle], atol=1e-3)


def test_two_sample_rates_are_compared_at_the_lower_one():
    reference = lowpassed(noise(), 8000)

    aligner, _, _ = align(reference[:, ::2], reference, query_rate_hz=RATE_HZ // 2)

    assert aligner.rate_hz == RATE_HZ // 2
    assert aligner.lag == pytest.approx(0, abs=0.01)


def test_a_cut_is_followed_and_reported():
    reference = noise(3)

    aligner, _, differences = align(np.delete(reference, span(2.2, 2.21), axis=1), reference)

    assert differences == ["10.0 ms cut at 0:02.2"]
    assert aligner.lag == 441


def test_an_insertion_is_followed_and_reported():
    query = noise(3)

    aligner, _, differences = align(query, np.delete(query, span(2.2, 2.21), axis=1))

    assert differences == ["10.0 ms inserted at 0:02.2"]
    assert aligner.lag == -441
