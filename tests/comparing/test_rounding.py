"""Measuring the real bit depth, and ranking two copies that differ only by rounding."""

from types import SimpleNamespace

import numpy as np
import pytest

from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.comparing.observations import QUERY, REFERENCE, UNDECIDED, Observations
from acd_core.comparing.rounding import Encoding, report_rounding
from tests.comparing.arrays import RATE_HZ, audio, compare, noise, reader, rounded


def read_through(samples):
    finished = reader(samples)
    finished.read(0, samples.shape[1])
    return finished


def pcm(bit_depth, rounding_density):
    return Encoding(
        codec="pcm",
        lossless=True,
        bitrate_kbps=0,
        bit_depth=bit_depth,
        rate_hz=RATE_HZ,
        rounding_density=rounding_density,
        has_eight_bit_values=False,
    )


def rank(query, reference, residual_density):
    found = Observations()
    report_rounding(found, (query, reference), np.full(8, residual_density))
    return found


@pytest.mark.parametrize("bit_depth", [8, 12, 16, 24])
def test_the_bit_depth_is_read_from_the_samples(bit_depth):
    assert read_through(rounded(noise(), bit_depth)).bit_depth == bit_depth


def test_eight_bits_still_show_after_a_change_of_level():
    assert read_through(rounded(0.9 * rounded(noise(), 8), 16)).has_eight_bit_values


def test_a_very_quiet_file_is_not_taken_for_eight_bits():
    assert not read_through(rounded(0.005 * noise(), 16)).has_eight_bit_values


@pytest.mark.parametrize("residual_density", [1, 3], ids=["plain", "dithered"])
def test_the_side_with_fewer_bits_is_the_poorer(residual_density):
    found = rank(pcm(16, 1), pcm(24, 4.0**-8), residual_density)

    assert found == Observations(shortfalls=(["only 16 bits"], []))


def test_more_bits_that_hold_nothing_count_for_nothing():
    assert rank(pcm(16, 1), pcm(24, 4.0**-8), residual_density=0) == Observations()


def test_the_side_whose_step_fits_the_residual_was_rounded_last():
    found = rank(pcm(16, 1.5), pcm(16, 1), residual_density=1)

    assert found == Observations(shortfalls=([], ["rounded a second time"]))


def test_two_roundings_with_the_same_step_cannot_be_ranked():
    assert rank(pcm(16, 1), pcm(16, 1), residual_density=2) == Observations(doubt=UNDECIDED)


@pytest.mark.parametrize(
    ("gain", "source_bits", "shortfall"), [(1, 24, "only 16 bits"), (0.3, 16, "rounded at a lower level")]
)
def test_a_rounded_copy_is_the_same_audio_but_poorer(gain, source_bits, shortfall):
    source = rounded(noise(), source_bits)

    found = compare(rounded(gain * source, 16), source)

    assert found.differences == []
    assert found.shortfalls[QUERY] == [shortfall]
    assert found.shortfalls[REFERENCE] == []


def test_a_lossy_sound_too_short_to_measure_cannot_be_ranked():
    source = noise(0.02)
    lossy = audio(source, codec="mp3", lossless=False, coded=SimpleNamespace(size_bytes=400))

    found = compare_closely(lossy, audio(source), Line(length_s=0.02))

    assert found.differences or found.doubt
