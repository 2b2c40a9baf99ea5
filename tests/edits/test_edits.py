"""A dataset's truth is only as good as each transform's account of what it did."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Library
from acd_core.cli.demo_music import RATE_HZ
from acd_core.edits import Studio, Take, draw_edits, edit, installed_transforms, trecvid
from tests.helpers.sounds import seconds

TRANSFORMS = installed_transforms()


@pytest.fixture(scope="module")
def take(tunes):
    return Take(seconds(tunes[0], 10, 16), RATE_HZ, 0, 6)


@pytest.fixture(scope="module")
def check(take):
    """A function which checks that the matcher finds an edited take where the take says that its copy is."""
    with Library.temporary() as library:
        library.add(Clip(take.samples, RATE_HZ))

        def check(edited):
            found = max(library.match(Clip(edited.samples, RATE_HZ), threshold=0), key=lambda match: match.score)
            middle_s = (found.query_start + found.query_end) / 2
            expected_s = edited.original_start_s + (middle_s - edited.start_s) * edited.tempo
            assert (found.reference_start + found.reference_end) / 2 == pytest.approx(expected_s, abs=0.05)
            assert (found.query_start, found.query_end) == pytest.approx(edited.spans[:2], abs=0.4)
            assert found.tempo == pytest.approx(edited.tempo, abs=0.02)
            assert found.semitones == pytest.approx(edited.semitones, abs=0.2)

        yield check


def studio(tunes, seed=0):
    return Studio(np.random.default_rng(seed), lambda: seconds(tunes[1], 0, 4), lambda: seconds(tunes[2], 0, 4))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_changes_the_sound_and_says_where_it_went(take, tunes, check, name):
    transform = TRANSFORMS[name]

    for sign in (1, -1) if transform.either_way else (1,):
        edited = transform.apply(take, sign * transform.easy[1], studio(tunes))
        assert np.std(edited.samples - take.samples) > 0.01 * take.rms
        check(edited)


@pytest.mark.parametrize("name", trecvid.TREATMENTS)
def test_trecvids_treatments_keep_the_copy_in_place(take, tunes, check, name):
    edited = trecvid.TREATMENTS[name](take, studio(tunes))

    assert np.array_equal(edited.samples, take.samples) == (name == "t1")
    check(edited)


@pytest.mark.slow
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), rate_hz=st.sampled_from([8000, 16_000, 44_100]), sound_s=st.sampled_from([0.25, 1]))
def test_any_draw_gives_finite_audio_with_its_span_inside(tunes, seed, rate_hz, sound_s):
    samples = np.pad(tunes[0][: round(sound_s * rate_hz)], (0, round((1 - sound_s) * rate_hz)))
    take = Take(samples, rate_hz, 0, sound_s)
    tools = studio(tunes, seed)

    edited, edits = edit(take, draw_edits(TRANSFORMS, tools.rng, hard=seed % 2), tools)

    assert edited.samples.shape == (rate_hz,)
    assert edited.samples.dtype == np.float32
    assert np.isfinite(edited.samples).all()
    assert 0 <= edited.start_s < edited.end_s <= 1
    assert 0 <= edited.spans[2] < edited.spans[3] <= sound_s + 1e-3
    assert len(edits.split()) in (1 + seed % 2, 2 + seed % 2)


def test_an_overlay_has_the_level_that_it_says_against_the_copy_alone(take, tunes):
    padded = replace(take, samples=np.pad(take.samples, (0, 6 * RATE_HZ)))

    added = TRANSFORMS["noise"].apply(padded, 20, studio(tunes)).samples - padded.samples

    assert added.std() == pytest.approx(take.rms / 10, rel=0.02)
