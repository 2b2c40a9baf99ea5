"""Copies that are hard to recognise, and sounds that are alike but no copies."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Kind, Library, UsageError, compare
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.neural.exact import Exact
from acd_core.neural.features import INT8_SCALE
from acd_core.neural.retrieve import Candidates
from acd_core.neural.screen import Screen
from acd_core.neural.sketch import Sketch
from acd_core.storage.reader import Reader
from tests.helpers.programs import acd, ffmpeg
from tests.helpers.sounds import seconds, sinking_under_talk, write

quick = settings(max_examples=15, deadline=None, derandomize=True, database=None)


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["normal", "high"])
def test_a_changed_copy_is_found_under_a_louder_sound(library, tunes, tmp_path, effort):
    copy = sped_up(seconds(tunes[1], 12, 19), 1.2)
    other = compose(55, 7)
    query = write(tmp_path / "query.wav", 0.4 * (copy + 1.5 * other[: len(copy)] * copy.std() / other.std()))

    (found,) = acd("match", query, "--db", library.directory, "--effort", effort, "--format", "jsonl").records

    assert Path(found["reference"]).name == "tune1.flac"
    assert found["tempo"] == pytest.approx(1.2, abs=0.005)
    assert found["semitones"] == pytest.approx(3.16, abs=0.1)


@pytest.mark.slow
def test_a_song_is_followed_as_it_sinks_under_talk_and_no_further(tmp_path):
    song = seconds(compose(22, 31), 5, 31)
    sinking = sinking_under_talk(song)
    only_talk = seconds(sinking_under_talk(0 * song), 6, 18)
    query = write(tmp_path / "show.wav", np.concatenate([sinking, only_talk]) / 2)

    (found,) = compare(query, write(tmp_path / "song.wav", song))

    assert (found.query_start, found.query_end) == pytest.approx((0, 18), abs=1)


def test_an_unknown_effort_is_refused_before_a_library_is_made(tmp_path):
    with pytest.raises(UsageError, match="low, normal, high"):
        Library(tmp_path / "db", effort="most")

    assert not (tmp_path / "db").exists()


@pytest.mark.slow
def test_what_one_effort_found_does_not_stand_in_for_the_other(tmp_path, music, monkeypatch):
    efforts = []
    align = Reader.align

    def align_and_note_effort(reader, *arguments):
        efforts.append(reader.effort)
        return align(reader, *arguments)

    monkeypatch.setattr(Reader, "align", align_and_note_effort)

    for effort in ("normal", "high", "high"):
        with Library(tmp_path / "db", effort=effort, jobs=1) as library:
            assert library.duplicates(music) == []

    assert efforts.count("high") == 2


@pytest.mark.slow
@pytest.mark.parametrize("swapped", [False, True])
def test_a_copy_whose_speed_drifts_is_one_whole_record(tunes, swapped):
    turns = np.linspace(0, 2 * np.pi, len(tunes[0]))
    drifting = np.interp(np.cumsum(1 + 0.018 * np.cos(turns)), np.arange(len(tunes[0])), tunes[0])

    query, reference = (tunes[0], drifting) if swapped else (drifting, tunes[0])

    (found,) = compare(query, reference, sample_rate_hz=RATE_HZ)

    assert found.kind.is_edited
    assert found.whole_file
    assert found.tempo == pytest.approx(1, abs=0.005)
    assert found.semitones == pytest.approx(0, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(("opening_gain", "whole"), [(0.01, True), (1, False)])
def test_noise_may_hide_a_soft_opening_but_not_replace_a_loud_one(opening_gain, whole):
    original = compose(9, 60)
    n_samples = 4 * RATE_HZ
    copy = original.copy()
    original[:n_samples] *= opening_gain
    copy[:n_samples] = 0
    copy += np.random.default_rng(0).normal(0, 0.1 * copy.std(), len(copy))

    (found,) = compare(copy, original, sample_rate_hz=RATE_HZ)

    assert found.kind.is_edited
    assert found.whole_file == whole


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("a.mp3", "-b:a 128k", Kind.NEAR_EXACT),
        ("a.opus", "-b:a 96k", Kind.NEAR_EXACT),
        ("quiet.wav", "-af volume=-9dB -ar 48000", Kind.NEAR_EXACT),
        ("eq.wav", "-af equalizer=f=1000:t=o:w=1:g=3", Kind.EDITED_EASY),
        ("room.wav", "-af aecho=1:0.9:29|47:0.2|0.15", Kind.EDITED_EASY),
    ],
)
def test_a_sample_of_a_third_of_a_second_is_found_and_judged(empty, tunes, tmp_path, name, options, kind):
    fade = np.linspace(8, 0, round(0.3 * RATE_HZ)).clip(max=1)
    samples = [write(tmp_path / f"{n}.wav", seconds(tune, 5, 5.3) * fade) for n, tune in enumerate(tunes)]
    empty.add(samples)

    (found,) = empty.match(ffmpeg(samples[1], tmp_path / name, *options.split()))

    assert Path(found.reference).name == "1.wav"
    assert found.kind == kind


@pytest.mark.slow
def test_hums_tones_noises_and_pulses_do_not_match_others_like_them(empty):
    def recordings(seed):
        rng = np.random.default_rng(seed)
        times_s = np.arange(round(rng.uniform(4, 8) * RATE_HZ)) / RATE_HZ
        hum = sum(np.sin(2 * np.pi * (50 * n * times_s + rng.random())) / n for n in range(1, 12))
        noise = rng.standard_normal((3, len(times_s)))
        pulses = noise[1] * np.exp(-6 * (times_s * rng.uniform(2, 3) % 1))
        sounds = hum + 0.02 * noise[0], np.sin(2 * np.pi * 440 * times_s), pulses, noise[2]
        return [Clip(0.1 * sound, RATE_HZ, f"{n} {seed}") for n, sound in enumerate(sounds)]

    empty.add([clip for seed in range(3) for clip in recordings(seed)])

    assert empty.match([clip for seed in range(3, 5) for clip in recordings(seed)]) == []


@quick
@given(seed=st.integers(0, 999), steps=st.integers(-11, 11), changes=st.sampled_from([(1, 0), (0, 1), (1, 1)]))
def test_the_screen_picks_a_faint_line_out_of_many_places(seed, steps, changes):
    rng = np.random.default_rng(seed)
    tempo = 2 ** (steps * changes[0] / 24)
    pitch_bins = steps * changes[1]
    # Each random row is repeated three times, since the screen ignores quick changes.
    sketches = [Sketch(rng.integers(1, 256, (70, 16), np.uint8).repeat(3, axis=0)) for _ in range(40)]
    rows = np.rint(100 + (np.arange(125) - 62) * tempo / 2).astype(int)
    template = np.roll(sketches[33].rows(0, 210)[rows], pitch_bins, axis=1) + rng.normal(0, 5, (125, 128))
    candidates = Candidates(
        recordings=np.arange(40),
        query_frames=np.full(40, 1062.0),
        reference_frames=200 + rng.uniform(-8, 8, 40),
        tempos=np.ones(40),
        similarities=np.zeros(40),
        margins=np.zeros(40),
        pitches_bins=np.zeros(40, int),
        sketches=np.stack([sketch.packed for sketch in sketches]),
        first_frames=np.zeros(40, int),
    )

    best = next(Screen(candidates, 1000, 1125).ranked(template.astype(np.float32)))

    assert best.recording == 33
    assert best.tempo == pytest.approx(tempo, rel=0.05)
    assert best.reference_frame + (1062 - best.query_frame) * best.tempo == pytest.approx(200, abs=1.5)


@quick
@given(seed=st.integers(0, 999), n_vectors=st.integers(8, 3000), count=st.integers(1, 8))
def test_exact_search_finds_the_nearest(seed, n_vectors, count):
    rng = np.random.default_rng(seed)
    vectors, queries = (rng.standard_normal((n, 64), np.float32) for n in (n_vectors, 5))
    vectors, queries = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (vectors, queries))
    cosines = queries @ vectors.T

    rows, found = Exact(np.rint(vectors * INT8_SCALE).astype(np.int8)).search(queries, count)

    assert found == pytest.approx(np.take_along_axis(cosines, rows, axis=1), abs=0.01)
    assert np.sort(found) == pytest.approx(np.sort(cosines)[:, -count:], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("n_slowed", [1, 2])
def test_a_slowed_and_a_sped_up_copy_are_both_reported(empty, n_slowed):
    original = sped_up(compose(3, 20), 1.017)
    clips = [Clip(sped_up(original, 0.75) / (1 + n), RATE_HZ, f"slowed{n}") for n in range(n_slowed)]
    clips += [Clip(original, RATE_HZ, "original"), Clip(sped_up(original, 1.33), RATE_HZ, "fast")]

    records = {record.query: record for record in empty.duplicates(clips)}

    assert records["fast"].reference == "original"
    # A slowed version that has a duplicate is taken for the group's original, and the fast one is too far from it.
    assert records["fast"].group == (1 if n_slowed == 1 else None)


def test_low_effort_finds_an_easy_edit_and_nothing_for_an_unknown_tune(library, tunes):
    known, unknown = (sped_up(seconds(tunes[n], 10, 15), 1.08) for n in (1, 3))

    with Library(library.directory, effort="low") as low_effort:
        (found,) = low_effort.match(known, sample_rate_hz=RATE_HZ)
        false_matches = low_effort.match(unknown, sample_rate_hz=RATE_HZ)

    assert Path(found.reference).name == "tune1.flac"
    assert round(found.tempo, 2) == 1.08
    assert false_matches == []
