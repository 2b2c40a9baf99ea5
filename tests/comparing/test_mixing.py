"""Fitting one side's channels and level to the other's."""

import numpy as np
import pytest

from acd_core.comparing.observations import QUERY, REFERENCE
from tests.comparing.arrays import cells_of, mixer_for, noise, only_piece, span

STEREO = noise(n_channels=2)
MONO = noise()


def mix(query, reference):
    mixer = mixer_for(query, reference)
    return mixer, mixer.mix(only_piece(query, reference))


@pytest.mark.parametrize(
    ("query", "reference", "routing"),
    [
        (STEREO, STEREO, [[1, 0], [0, 1]]),
        (STEREO[::-1], STEREO, [[0, 1], [1, 0]]),
        (-STEREO, STEREO, [[-1, 0], [0, -1]]),
        (np.vstack([MONO, MONO]), MONO, [[1], [1]]),
        (np.vstack([STEREO, 0 * MONO, 0.5 * STEREO[1:]]), STEREO, [[1, 0], [0, 1], [0, 0], [0, 0.5]]),
    ],
    ids=["unchanged", "swapped", "inverted", "doubled mono", "padded to four"],
)
def test_the_routing_is_found_and_leaves_no_residual(query, reference, routing):
    mixer, mixed = mix(query, reference)

    np.testing.assert_allclose(mixer.routing, routing, atol=1e-6)
    np.testing.assert_allclose(mixed.frames[QUERY], mixed.frames[REFERENCE], atol=1e-5)


def test_nearly_equal_channels_are_not_taken_for_swapped():
    reference = MONO + 1e-3 * noise(n_channels=2, seed=1)

    mixer, _ = mix(reference[::-1], reference)

    np.testing.assert_array_equal(mixer.routing, np.eye(2))


def test_the_first_two_channels_become_the_mid_and_the_side_channel():
    left, right = STEREO

    _, mixed = mix(STEREO, STEREO)

    mid, side_channel = mixed.frames[QUERY].reshape(2, -1)[:, mixed.shared]
    np.testing.assert_allclose(mid, (left + right) / 2, atol=1e-6)
    np.testing.assert_allclose(side_channel, (left - right) / 2, atol=1e-6)


@pytest.mark.parametrize(("gain", "scales"), [(0.25, (4, 1)), (2, (1, 2))])
def test_the_quieter_side_is_brought_up(gain, scales):
    mixer, _ = mix(gain * MONO, MONO)

    assert mixer.scales == pytest.approx(scales, rel=1e-4)


def test_a_loud_bleep_does_not_move_the_gain():
    query = 0.5 * MONO
    query[:, span(0.4, 0.6)] = noise(0.2, seed=1) * 3

    mixer, _ = mix(query, MONO)

    assert mixer.scales == pytest.approx((2, 1), rel=1e-3)


def test_a_downmix_is_compared_by_the_mid_alone():
    cells = cells_of(STEREO.mean(axis=0, keepdims=True), STEREO)

    assert cells.is_mono[QUERY]
    assert not cells.is_mono[REFERENCE]
    assert cells.residual.sum() < 1e-6 * cells.power.sum()
