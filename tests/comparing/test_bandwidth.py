"""Finding the frequency at which one side's sound stops."""

import numpy as np
import pytest

from acd_core.comparing.bandwidth import MeanSpectrum
from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.comparing.observations import QUERY, REFERENCE
from tests.comparing.arrays import RATE_HZ, audio, cells_of, lowpassed, noise, reader, rounded

# Swelling like this tells the sound from steady hiss.
FULL_BAND = noise() * np.linspace(0.1, 1, RATE_HZ)
DULL = lowpassed(FULL_BAND, 8000)


def find_cutoff(query, reference):
    spectrum = MeanSpectrum()
    spectrum.feed(cells_of(query, reference))
    readers = reader(query), reader(reference)
    for each in readers:
        # A reader learns the bit depth from what it has read.
        each.read(0, RATE_HZ)
    return spectrum.find_cutoff(readers, (audio(query), audio(reference)))


def test_equal_sides_share_the_whole_band():
    shared_hz, cutoff = find_cutoff(FULL_BAND, FULL_BAND)

    assert shared_hz == RATE_HZ / 2
    assert cutoff is None


@pytest.mark.parametrize(("pair", "side"), [((DULL, FULL_BAND), QUERY), ((FULL_BAND, DULL), REFERENCE)])
def test_a_lowpass_filter_is_found_on_either_side(pair, side):
    shared_hz, cutoff = find_cutoff(*pair)

    assert cutoff.side == side
    assert cutoff.hz == pytest.approx(8000, abs=200)
    assert shared_hz == cutoff.hz
    assert not cutoff.may_be_noise


def test_a_filter_that_both_sides_have_is_no_cutoff():
    _, cutoff = find_cutoff(DULL, DULL)

    assert cutoff is None


def test_rounding_noise_above_the_sound_is_no_treble():
    _, cutoff = find_cutoff(DULL, rounded(DULL, 16))

    assert cutoff is None


@pytest.mark.parametrize(("reference", "shortfalls"), [(FULL_BAND, ["nothing above 11 kHz"]), (DULL, [])])
def test_a_lower_sample_rate_falls_short_only_if_there_was_sound_above_it(reference, shortfalls):
    halved = lowpassed(reference, RATE_HZ / 4 - 1)[:, ::2]

    found = compare_closely(audio(halved, RATE_HZ // 2), audio(reference), Line(length_s=1))

    assert [each for each in found.shortfalls[QUERY] if each.startswith("nothing above")] == shortfalls
