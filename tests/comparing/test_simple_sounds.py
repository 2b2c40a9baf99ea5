"""Sounds with too little detail for the engine, or outside its band, find their own re-encodes and nothing else."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from acd_core import Kind, Library, compare
from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.decoding.ffmpeg import decode
from tests.helpers.programs import ffmpeg

pytestmark = pytest.mark.slow

RATE_HZ = 44_100


def times_s(length_s):
    return np.arange(round(length_s * RATE_HZ)) / RATE_HZ


def sine(hz, length_s):
    return np.sin(2 * np.pi * hz * times_s(length_s))


def repeated(samples, period_s, count):
    faded = samples * signal.windows.tukey(len(samples), 0.1)
    return np.tile(np.pad(faded, (0, round(period_s * RATE_HZ) - len(samples))), count)


SOUNDS = {
    "alarm": repeated(sine(4200, 0.15), 0.25, 12),
    # The profile can hardly tell this from the first alarm. Only the waveforms can.
    "other alarm": repeated(sine(4230, 0.15), 0.25, 12),
    "chirps": repeated(signal.chirp(times_s(0.2), 5000, 0.2, 8000), 0.5, 6),
    "chime": (sine(660, 2) + sine(1820, 2)) / 2 * np.exp(-4 * times_s(2)),
    "sub-bass": signal.chirp(times_s(3), 70, 3, 35, phi=-90) * np.minimum(3 - times_s(3), 1),
    "long tone": sine(1000, 35),
    "other long tone": sine(1003, 35),
    "metronome": repeated(sine(1500, 0.02), 0.5, 64),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simple").resolve()
    for name, samples in SOUNDS.items():
        soundfile.write(folder / f"{name}.wav", samples / 2, RATE_HZ)
        ffmpeg(folder / f"{name}.wav", folder / f"{name}.mp3", "-b:a", "192k")
    return folder


@pytest.fixture(scope="module")
def originals(tmp_path_factory, folder):
    with Library(tmp_path_factory.mktemp("originals"), jobs=1) as library:
        library.add(sorted(folder.glob("*.wav")))
        yield library


def summary(records):
    return [(Path(each.reference).stem, each.kind, each.tempo, each.whole_file) for each in records]


@pytest.mark.parametrize("name", SOUNDS)
def test_match_finds_the_original(originals, folder, name):
    assert summary(originals.match(folder / f"{name}.mp3")) == [(name, Kind.NEAR_EXACT, 1, True)]


@pytest.mark.parametrize("name", SOUNDS)
def test_compare_finds_the_original(folder, name):
    assert summary(compare(folder / f"{name}.mp3", folder / f"{name}.wav")) == [(name, Kind.NEAR_EXACT, 1, True)]


def test_dupes_pairs_each_with_its_original(empty, folder):
    records = sorted(empty.duplicates(folder), key=lambda each: Path(each.query).stem)

    assert summary(records) == [(name, Kind.NEAR_EXACT, 1, True) for name in sorted(SOUNDS)]
    assert [Path(each.query).stem for each in records] == sorted(SOUNDS)


def test_another_alarm_with_the_same_rhythm_is_no_copy(folder):
    assert compare(folder / "other alarm.mp3", folder / "alarm.wav") == []


def test_a_deep_tone_with_another_attack_is_no_sure_copy(tmp_path):
    for seed in (1, 2):
        attack = np.random.default_rng(seed).normal(0, 0.1, len(times_s(1.3))) * np.exp(-60 * times_s(1.3))
        soundfile.write(tmp_path / f"{seed}.wav", (sine(60, 1.3) * np.exp(-4 * times_s(1.3)) + attack) / 2, RATE_HZ)

    (found,) = compare(tmp_path / "1.wav", tmp_path / "2.wav")

    assert found.kind.is_edited
    assert found.score < 0.99


def test_a_library_without_the_audio_still_answers_but_is_less_sure(empty, originals, folder, tmp_path):
    empty.add(moved := Path(shutil.copy(folder / "chirps.wav", tmp_path)))
    moved.unlink()

    (found,) = empty.match(folder / "chirps.mp3")

    assert found.kind == Kind.NEAR_EXACT
    assert found.score < originals.match(folder / "chirps.mp3")[0].score


def test_a_passage_too_brief_to_compare_closely_shows_nothing(folder):
    audios = [decode(folder / f"chime.{suffix}") for suffix in ("mp3", "wav")]

    observations = compare_closely(*audios, Line(length_s=0.1, span_s=(0.0, 0.1)))

    assert observations.differences == []
    assert observations.residual_share == 1
