"""The scan of every sketch, which finds faint copies in a small library."""

import math
import sqlite3
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.neural import store
from acd_core.neural.budgets import SCANNED_FRAMES
from acd_core.neural.features import Features
from acd_core.neural.query import UNCHANGED
from acd_core.neural.scan import Scanner
from acd_core.neural.seeds import MIN_PEAK_HEIGHT
from acd_core.neural.sketch import ROW_FRAMES, ROW_S, Sketch
from tests.helpers.sounds import seconds

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)


def store_of(lengths_rows, rng):
    database = sqlite3.connect(":memory:")
    for statement in store.SCHEMA:
        database.execute(statement)
    stored = store.Store(database, n_dimensions=4, window_frames=16)
    for recording, n_rows in enumerate(lengths_rows):
        # Each random row comes twice, since the scan ignores the quickest changes.
        packed = rng.integers(1, 256, (n_rows, 16), np.uint8).repeat(2, axis=0)[:n_rows]
        stored.put(recording, Features(np.ones((-(-n_rows // 8), 4), np.int8), Sketch(packed)))
    return stored


def noisy_template(sketch, first_frame, n_frames, rng):
    """Each even frame of the original lies on a row of its sketch, and each odd one half way between two."""
    first_row, skipped = divmod(first_frame, ROW_FRAMES)
    doubled = sketch.rows(first_row, first_row + n_frames).repeat(ROW_FRAMES, axis=0)
    frames = ((doubled[:-1] + doubled[1:]) / 2)[skipped:][:n_frames]
    return (frames + rng.normal(0, 2, frames.shape)).astype(np.float32)


@quick
@given(
    lengths_rows=st.lists(st.integers(16, 700), min_size=1, max_size=9),
    n_frames=st.integers(32, SCANNED_FRAMES),
    seed=st.integers(0, 999),
)
def test_the_best_peak_is_the_copy_even_if_the_query_reaches_beyond_its_recording(lengths_rows, n_frames, seed):
    rng = np.random.default_rng(seed)
    stored, recording = store_of(lengths_rows, rng), int(rng.integers(len(lengths_rows)))
    first_frame = int(rng.integers(32 - n_frames, (lengths_rows[recording] - 16) * ROW_FRAMES + 1))
    scanner = Scanner(stored)
    scanner.hold(range(len(lengths_rows)), math.inf)
    template = noisy_template(stored.sketch(recording), first_frame, n_frames, rng)

    best, *_ = scanner.peaks(template, [UNCHANGED], range(9))

    assert (best.recording, best.reference_frame) == (recording, first_frame + n_frames // 2)


@pytest.mark.parametrize("before", [[0], [0, 1], [0, 1, 2, 3], [1, 3], []])
def test_a_scanner_that_held_other_recordings_finds_what_a_new_one_does(before):
    rng = np.random.default_rng(0)
    stored = store_of([21_300, 100, 22_000, 300], rng)
    used, new = Scanner(stored), Scanner(stored)
    used.hold(before, math.inf)
    template = noisy_template(stored.sketch(2), 5, 200, rng)

    for scanner in (used, new):
        scanner.hold([0, 2, 3], math.inf)

    assert used.peaks(template, [UNCHANGED], range(4)) == new.peaks(template, [UNCHANGED], range(4))


def test_only_the_wanted_recordings_have_peaks():
    rng = np.random.default_rng(0)
    scanner = Scanner(stored := store_of([300] * 4, rng))
    scanner.hold(range(4), math.inf)

    peaks = scanner.peaks(noisy_template(stored.sketch(1), 50, 100, rng), [UNCHANGED], wanted={0, 3})

    assert {peak.recording for peak in peaks} == {0, 3}


def test_silence_in_the_library_does_not_raise_the_peaks_of_chance():
    rng = np.random.default_rng(0)
    stored, stranger = store_of([100] * 3, rng), store_of([100], rng)
    stored.put(3, Features(np.zeros((4000, 4), np.int8), Sketch(np.zeros((32_000, 16), np.uint8))))
    scanner = Scanner(stored)
    scanner.hold(range(4), math.inf)

    best, *_ = scanner.peaks(noisy_template(stranger.sketch(0), 0, 100, rng), [UNCHANGED], range(4))

    assert best.height < MIN_PEAK_HEIGHT


def test_recordings_that_are_too_long_together_are_not_held():
    scanner = Scanner(store_of([300, 300], np.random.default_rng(0)))

    assert scanner.hold([0], max_s=400 * ROW_S)
    assert not scanner.hold([0, 1], max_s=400 * ROW_S)


@pytest.mark.slow
@pytest.mark.parametrize("start_s", [3, 25])
def test_the_bass_of_a_tune_is_found_through_a_wall(library, tunes, start_s):
    bass = signal.sosfiltfilt(signal.butter(8, 200, fs=RATE_HZ, output="sos"), seconds(tunes[1], start_s, start_s + 10))
    other = compose(55, 10)

    (found,) = library.match(0.1 * (bass / bass.std() + 0.6 * other / other.std()), sample_rate_hz=RATE_HZ)

    assert Path(found.reference).name == "tune1.flac"
    assert found.tempo == pytest.approx(1, abs=0.01)
    assert found.reference_start - found.query_start == pytest.approx(start_s, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("semitones", [-2.7, -1.2, 0.7, 2.2])
def test_a_sample_at_another_speed_is_found_under_louder_music(library, tunes, semitones, monkeypatch):
    # In so small a library, the descriptors would hit on the right place however little they heard.
    monkeypatch.setattr("acd_core.neural.follower.retrieve", lambda *_: None)
    sample = seconds(sped_up(seconds(tunes[1], 12, 26), 2 ** (semitones / 12)), 0, 10)
    other = compose(55, 10)

    (found,) = library.match(0.03 * (sample / sample.std() + 3 * other / other.std()), sample_rate_hz=RATE_HZ)

    assert Path(found.reference).name == "tune1.flac"
    assert (found.semitones, 12 * np.log2(found.tempo)) == pytest.approx((semitones, semitones), abs=0.2)
