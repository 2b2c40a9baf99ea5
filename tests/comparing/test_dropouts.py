"""Finding a few milliseconds of silence."""

import numpy as np
import pytest

from acd_core.comparing.dropouts import DropoutDetector
from acd_core.comparing.observations import Observations
from tests.comparing.arrays import cells_of, noise, nothing_changed, span

BLOCK_S = 0.003
SOUND = noise(n_channels=2)


def with_gap(gain=0.0, channels=slice(None)):
    samples = SOUND.copy()
    samples[channels, span(0.5, 0.52)] *= gain
    return samples


def find_dropouts(query, reference):
    cells = cells_of(query, reference)
    return DropoutDetector().find(cells, nothing_changed(cells))


@pytest.mark.parametrize("channels", [slice(None), 0, 1], ids=["both", "left", "right"])
def test_a_dropout_is_placed_to_within_a_block(channels):
    (dropout,) = find_dropouts(with_gap(channels=channels), SOUND)

    assert dropout.phrase == "silent"
    assert (dropout.start_s, dropout.end_s) == pytest.approx((0.5, 0.52), abs=BLOCK_S)


def test_a_channel_that_is_faint_but_not_quite_silent_has_dropped_out():
    (dropout,) = find_dropouts(with_gap(gain=0.004, channels=1), SOUND)

    assert dropout.phrase == "silent"


def test_a_dropout_in_the_reference_is_blamed_on_the_reference():
    cells, detector, found = cells_of(SOUND, with_gap()), DropoutDetector(), Observations()

    (dropout,) = detector.find(cells, nothing_changed(cells))
    detector.report(found)

    assert dropout.phrase == "silent in the reference"
    assert found.flawed == [False, True]


def test_a_pause_in_both_sides_is_no_dropout():
    assert find_dropouts(with_gap(), with_gap()) == []


def test_a_dip_in_level_is_no_dropout():
    assert find_dropouts(with_gap(gain=0.3), SOUND) == []


def test_faint_noise_in_the_other_sides_pause_is_no_dropout():
    assert find_dropouts(with_gap(), with_gap(gain=0.02)) == []


def test_only_the_frames_around_a_dropout_are_flagged():
    cells = cells_of(with_gap(), SOUND)
    is_changed = nothing_changed(cells)

    DropoutDetector().find(cells, is_changed)

    frames = np.flatnonzero(is_changed)
    assert 0.4 < cells.time_s(frames[0]) < 0.5
    assert 0.52 < cells.time_s(frames[-1] + 1) < 0.62
