"""Finding a click among the noise that a codec leaves."""

import numpy as np
import pytest
from scipy.signal import firwin

from acd_core.comparing.clicks import find_clicks
from acd_core.comparing.limits import Limits
from tests.comparing.arrays import RATE_HZ, cells_of, noise, nothing_changed, span

BLOCK_S = 0.003
ORIGINAL = noise()
# Even noise 20 dB under the sound stands in for a codec's.
NOISY = ORIGINAL + 0.1 * noise(seed=1)


def with_click(samples, height=0.5):
    clicking = samples.copy()
    clicking[:, span(0.5, 0.5002)] += height
    return clicking


def clicks(query, reference):
    cells = cells_of(query, reference)
    return find_clicks(Limits(length_s=1), cells, nothing_changed(cells))


@pytest.mark.parametrize("height", [0.5, -0.5])
def test_a_click_is_placed_to_within_a_block(height):
    (click,) = clicks(with_click(NOISY, height), ORIGINAL)

    assert click.phrase == "a click"
    assert click.start_s == pytest.approx(0.5, abs=BLOCK_S)


def test_a_click_in_the_reference_is_found_too():
    assert len(clicks(NOISY, with_click(ORIGINAL))) == 1


def test_even_noise_is_no_click():
    assert clicks(NOISY, ORIGINAL) == []


def test_a_click_in_both_sides_is_part_of_the_recording():
    assert clicks(with_click(NOISY), with_click(ORIGINAL)) == []


def test_noise_that_a_codec_spreads_around_an_attack_is_no_click():
    original = ORIGINAL.copy()
    original[:, span(0.5, 0.52)] *= 3
    copy = original.copy()
    copy[:, span(0.49, 0.53)] += noise(0.04, seed=1)

    assert clicks(copy, original) == []


def test_the_top_that_a_codec_cuts_from_a_sharp_attack_is_no_click():
    original = 0.3 * np.sin(2 * np.pi * 440 * np.arange(RATE_HZ) / RATE_HZ)[None]
    original[:, span(0.5, 0.6).start] += 0.6
    lowpass = firwin(31, 18_000, fs=RATE_HZ)
    copy = np.stack([np.convolve(channel, lowpass, "same") for channel in original]).astype(np.float32)
    copy += 0.01 * noise(seed=1)

    assert clicks(copy, original) == []


@pytest.mark.parametrize(("signs", "n_clicks"), [([1, 1, 1, 1], 1), ([1, -1, -1, 1], 0)])
def test_a_sharp_error_on_an_attack_is_a_click_only_if_it_has_bass(signs, n_clicks):
    original = 0.1 * ORIGINAL
    original[:, span(0.5, 0.52)] *= 20
    copy = original + 0.01 * noise(seed=1)
    copy[:, span(0.501, 0.6).start + np.arange(4)] += 0.5 * np.array(signs)

    assert len(clicks(copy, original)) == n_clicks


def test_a_click_within_a_change_that_was_found_earlier_is_not_listed_again():
    cells = cells_of(with_click(NOISY), ORIGINAL)

    assert find_clicks(Limits(length_s=1), cells, ~nothing_changed(cells)) == []
