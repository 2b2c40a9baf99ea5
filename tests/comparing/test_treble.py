"""The power in the treble bands does not depend on how the audio arrives."""

import numpy as np
import pytest

from acd_core.comparing.treble import N_TREBLE_BANDS, TrebleMeter

FRAME_S = 0.128


def frames(samples, rate_hz, part_samples):
    meter, total = TrebleMeter(rate_hz, FRAME_S), np.zeros((6, N_TREBLE_BANDS))
    for start in range(0, len(samples), part_samples):
        first, power = meter.feed(samples[start : start + part_samples], start / rate_hz)
        total[first : first + len(power)] += power
    return total


@pytest.mark.parametrize("part_samples", [7, 40, 5645])
def test_small_parts_give_the_power_of_the_whole(part_samples):
    noise = np.random.default_rng(0).standard_normal(22_050).astype(np.float32)

    whole, in_parts = frames(noise, 44_100, len(noise)), frames(noise, 44_100, part_samples)

    np.testing.assert_allclose(in_parts.sum(axis=0), whole.sum(axis=0), rtol=1e-5)
    # An output that falls on the edge of a frame may be counted on either side.
    np.testing.assert_allclose(in_parts, whole, atol=0.03 * whole.max())
