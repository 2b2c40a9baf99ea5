"""Copies at up to half or twice the tempo, and up to an octave from the pitch, are found and described rightly."""

from pathlib import Path

import numpy as np
import pytest

from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.edits import effects
from acd_core.edits.ffmpeg import resampled
from tests.helpers.sounds import seconds

pytestmark = pytest.mark.slow


def changed(samples, tempo, semitones):
    """Change the speed, which sets the pitch, and then stretch the result to the tempo."""
    ratio = 2 ** (semitones / 12)
    faster = resampled(samples.astype(np.float32), RATE_HZ * ratio, RATE_HZ)
    stretched = effects.phase_vocoded(faster, RATE_HZ, tempo / ratio, np.random.default_rng(0))
    return stretched[: round(len(samples) / tempo)]


@pytest.mark.parametrize(
    ("tempo", "semitones"),
    [(0.5, 0), (2, 0), (1, 7), (1, -7), (1, 12), (1, -12), (2, 12), (0.5, -12), (1.68, 9), (0.63, -8)],
)
def test_every_record_of_a_far_copy_has_its_tempo_and_pitch(library, tunes, tempo, semitones):
    found = library.match(changed(seconds(tunes[1], 8, 24), tempo, semitones), sample_rate_hz=RATE_HZ)

    assert [Path(each.reference).name for each in found] == ["tune1.flac"]
    assert found[0].tempo == pytest.approx(tempo, rel=0.01)
    assert found[0].semitones == pytest.approx(semitones, abs=0.2)
    assert found[0].query_coverage > 0.9


@pytest.mark.parametrize("semitones", [-9, 9])
def test_a_far_copy_is_found_late_in_a_long_query(library, tunes, semitones):
    query = np.concatenate([compose(55, 40), changed(seconds(tunes[1], 5, 35), 1, semitones), compose(56, 10)])

    (found,) = library.match(query, sample_rate_hz=RATE_HZ)

    assert found.semitones == pytest.approx(semitones, abs=0.2)
    assert (found.query_start, found.query_end) == pytest.approx((40, 70), abs=1)
