"""`Library.duplicates` sorts files into groups around their best copy, and reports the passages that they share."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from acd_core import Clip, Kind, Library
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import seconds, write
from tests.helpers.stages import StageCounter


def summary(records):
    """Return each record as its group, the names of its query and its reference, and its kind."""
    return [(each.group, Path(each.query).name, Path(each.reference).name, each.kind) for each in records]


def grouping(records):
    """Return each record as its group and the names of its query and its reference."""
    return [(group, query, reference) for group, query, reference, _ in summary(records)]


@pytest.mark.slow
def test_members_are_reported_against_the_best_copy(empty, folder, tunes):
    original = write(folder / "song.flac", tunes[0])
    ffmpeg(original, folder / "a-small.mp3", "-b:a", "96k")
    ffmpeg(original, folder / "b-delayed.aac", "-b:a", "96k")
    # This copy is lossless and the oldest, but it is edited, so it must not be the one to keep.
    os.utime(ffmpeg(original, folder / "c-equalised.wav", "-af", "equalizer=f=800:g=6"), (1, 1))
    write(folder / "d-fast.flac", sped_up(tunes[0], 1.25))
    write(folder / "unrelated.flac", tunes[1])

    assert summary(empty.duplicates(folder)) == [
        (1, "a-small.mp3", "song.flac", Kind.NEAR_EXACT),
        (1, "b-delayed.aac", "song.flac", Kind.NEAR_EXACT),
        (1, "c-equalised.wav", "song.flac", Kind.EDITED_EASY),
        (1, "d-fast.flac", "song.flac", Kind.EDITED_HARD),
    ]


@pytest.mark.slow
def test_the_higher_bitrate_is_the_best_lossy_copy(empty, folder, music):
    ffmpeg(music / "tune0.flac", folder / "low.mp3", "-b:a", "96k")
    ffmpeg(music / "tune0.flac", folder / "high.mp3", "-b:a", "160k")

    assert summary(empty.duplicates(folder)) == [(1, "low.mp3", "high.mp3", Kind.NEAR_EXACT)]


@pytest.mark.slow
def test_a_shared_passage_does_not_chain_two_groups(empty, folder, tunes):
    for name, tune in zip("ab", tunes, strict=False):
        ffmpeg(write(folder / f"{name}.flac", tune), folder / f"{name}.mp3", "-b:a", "128k")
    write(folder / "mix.flac", np.concatenate([seconds(tunes[0], 5, 20), seconds(tunes[1], 10, 25)]))

    assert grouping(empty.duplicates(folder)) == [
        (1, "a.mp3", "a.flac"),
        (2, "b.mp3", "b.flac"),
        (None, "mix.flac", "a.flac"),
        (None, "mix.flac", "b.flac"),
    ]


@pytest.mark.slow
def test_a_jingle_in_many_files_gives_one_record_for_each_but_one(empty, folder, tunes):
    for number in range(40):
        own = compose(number, 4 + number / 37)
        write(folder / f"{number:02}.wav", np.concatenate([own, seconds(tunes[0], 0, 4)]))

    records = empty.duplicates(folder)

    assert len(records) == 39
    assert len({each.query for each in records}) == 39
    # Some of the tunes share a key and a beat, which must not pass for a part of the jingle.
    assert max(each.query_end - each.query_start for each in records) < 4.5
    assert {each.tempo for each in records} == {1}
    assert {each.group for each in records} == {None}


def test_links_to_one_file_are_not_duplicates_but_a_real_copy_is(empty, folder, tunes):
    original = write(folder / "song.flac", tunes[0])
    (folder / "a-link.flac").symlink_to(original)
    (folder / "z-hard-link.flac").hardlink_to(original)
    (folder / "loop").symlink_to(folder)
    assert empty.duplicates(folder) == []

    shutil.copy(original, folder / "copy.flac")
    assert summary(empty.duplicates(folder)) == [(1, "copy.flac", "song.flac", Kind.EXACT)]


def test_silent_files_are_not_duplicates(empty, folder, tunes):
    for name in ("a.wav", "b.wav"):
        write(folder / name, np.zeros(3 * RATE_HZ))
    for number in range(2):
        write(folder / f"{number}.wav", np.concatenate([np.zeros(20 * RATE_HZ), seconds(tunes[number], 0, 5)]))

    assert empty.duplicates(folder) == []


def test_nothing_is_a_copy_of_a_file_that_has_changed_or_gone(empty, folder, tunes):
    paths = [write(folder / f"{name}.wav", tunes[0]) for name in "abc"]
    assert len(empty.duplicates(folder)) == 2

    paths[0].unlink()
    write(paths[1], tunes[1])

    assert empty.duplicates() == []


@pytest.mark.slow
def test_only_the_named_paths_are_grouped(empty, folder, music):
    empty.add(music)
    shutil.copy(music / "tune0.flac", folder)
    ffmpeg(music / "tune1.flac", folder / "tune1.mp3")

    assert empty.duplicates(folder) == []
    assert len(empty.duplicates()) == 2


@pytest.mark.slow
def test_a_verdict_is_remembered_through_a_rename(empty, folder, tunes):
    copy = ffmpeg(write(folder / "a.flac", tunes[0]), folder / "b.mp3")
    assert len(empty.duplicates(folder)) == 1

    empty.mark_distinct(copy, folder / "a.flac")
    copy.rename(folder / "c.mp3")

    assert empty.duplicates(folder) == []


@pytest.mark.slow
def test_clips_in_memory_are_grouped(empty, tunes):
    clips = [Clip(audio, RATE_HZ, name) for name, audio in zip("abc", (tunes[0], tunes[0] / 2, tunes[1]), strict=True)]

    assert summary(empty.duplicates(clips)) == [(1, "b", "a", Kind.NEAR_EXACT)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("worse", "options", "kind"),
    [
        ("upsampled.flac", "-af aresample=22050,aresample=44100", Kind.NEAR_EXACT),
        ("short.flac", "-t 39.3", Kind.EDITED_EASY),
        ("mono.flac", "-ac 1", Kind.NEAR_EXACT),
    ],
)
def test_a_lossless_file_that_holds_less_is_not_the_best_copy(empty, folder, tunes, worse, options, kind):
    hiss = np.random.default_rng(0).normal(0, 0.003, (2 * len(tunes[0]), 2))
    tune = sped_up(tunes[0], 0.5)
    # The channels must differ in the music itself, or the mono file would have lost nothing but hiss.
    stereo = np.column_stack([tune, np.roll(tune, 10)])
    soundfile.write(source := folder.parent / "source.wav", hiss + stereo, 44_100)
    ffmpeg(source, folder / worse, *options.split())
    ffmpeg(source, folder / "whole.mp3", "-b:a", "320k")

    assert summary(empty.duplicates(folder)) == [(1, worse, "whole.mp3", kind)]


@pytest.mark.slow
def test_more_bits_make_the_better_lossless_copy(empty, folder, tunes):
    for bits in (16, 24):
        soundfile.write(folder / f"{bits}.flac", tunes[0], RATE_HZ, f"PCM_{bits}")

    assert summary(empty.duplicates(folder)) == [(1, "16.flac", "24.flac", Kind.NEAR_EXACT)]


def test_a_file_replaced_under_the_same_size_and_time_is_noticed(empty, folder, tunes):
    status = write(folder / "b.wav", tunes[0]).stat()
    write(folder / "a.wav", tunes[0])
    assert len(empty.duplicates(folder)) == 1

    os.utime(write(folder / "b.wav", tunes[1]), ns=(status.st_atime_ns, status.st_mtime_ns))

    assert empty.duplicates(folder) == []


def test_identical_arrays_are_duplicates(empty, tunes):
    assert [each.kind for each in empty.duplicates([tunes[0], tunes[0].copy()], sample_rate_hz=RATE_HZ)] == [Kind.EXACT]


@pytest.mark.slow
@pytest.mark.parametrize("rate_hz", [28_000, 33_500])
def test_the_treble_that_opus_invents_does_not_make_it_the_best_copy(empty, folder, tunes, rate_hz):
    hiss = soxr.resample(np.random.default_rng(0).normal(0, 0.003, 40 * rate_hz), rate_hz, 44_100)
    soundfile.write(folder / "song.flac", hiss + sped_up(tunes[0], 0.5), 44_100)
    ffmpeg(folder / "song.flac", folder / "song.opus", "-b:a", "96k")

    assert summary(empty.duplicates(folder)) == [(1, "song.opus", "song.flac", Kind.NEAR_EXACT)]


@pytest.mark.slow
def test_a_second_run_searches_only_what_is_new(empty, folder, tunes):
    for name, tune in zip("abc", tunes, strict=False):
        write(folder / f"{name}.flac", tune)
    ffmpeg(folder / "a.flac", folder / "a.mp3")
    first = empty.duplicates(folder)

    stages = StageCounter()
    assert empty.duplicates(folder, tally=stages) == first
    assert stages.counts.total() == 0

    write(folder / "mix.flac", np.concatenate([tunes[3], tunes[1]]))
    stages = StageCounter()
    records = empty.duplicates(folder, tally=stages)
    assert grouping(records) == [(1, "a.mp3", "a.flac"), (None, "b.flac", "mix.flac")]
    assert stages.counts["Searching"] == 1


@pytest.mark.slow
def test_what_was_found_at_one_threshold_is_judged_again_at_another(empty, folder, tunes):
    ffmpeg(write(folder / "a.flac", tunes[0]), folder / "a.mp3")

    assert empty.duplicates(folder, threshold=1) == []
    assert len(empty.duplicates(folder, threshold=0.9)) == 1
    assert empty.duplicates(folder, threshold=1) == []


@pytest.mark.slow
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(runs=st.lists(st.sets(st.integers(0, 5), min_size=1), min_size=2, max_size=4))
def test_earlier_runs_on_other_files_change_nothing(tunes, runs):
    # Clips 3, 4 and 5 are quieter copies of clips 0, 1 and 2.
    clips = [Clip(seconds(tunes[n % 3], 0, 6) / (1 + n // 3), RATE_HZ, str(n)) for n in range(6)]

    with Library.temporary(jobs=1) as library:
        for run in runs:
            records = library.duplicates([clips[n] for n in run])
            pairs = {frozenset((int(each.query), int(each.reference))) for each in records}
            assert pairs == {frozenset((n, n + 3)) for n in run if n + 3 in run}


@pytest.mark.slow
def test_the_caller_can_prefer_a_copy_but_not_an_edit(empty, folder, tunes):
    original = write(folder / "a.flac", tunes[0])
    ffmpeg(original, folder / "a.mp3", "-b:a", "128k")
    ffmpeg(original, folder / "muffled.mp3", "-b:a", "96k", "-af", "lowpass=1000")

    records = empty.duplicates(folder, prefer=lambda entry: -entry.size_bytes)

    assert {Path(each.reference).name for each in records} == {"a.mp3"}


@pytest.mark.slow
@pytest.mark.parametrize("speed", [0.85, 1.2])
def test_of_two_speeds_the_one_at_concert_pitch_is_the_original(empty, folder, speed):
    tune = compose(7, 35, key_hz=220)
    os.utime(write(folder / "edit.flac", sped_up(tune, speed)), (1, 1))
    ffmpeg(write(folder.parent / "source.wav", tune), folder / "song.mp3")

    assert grouping(empty.duplicates(folder)) == [(1, "edit.flac", "song.mp3")]


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["dropout", "mixed"])
def test_a_dropout_marks_the_edit_but_a_pause_that_other_sound_fills_does_not(empty, folder, tunes, edit):
    song = 0.5 * seconds(tunes[0], 0, 30)
    song[10 * RATE_HZ : round(10.4 * RATE_HZ)] = 0
    edited = song + 0.25 * seconds(tunes[1], 0, 30) * (edit == "mixed")
    edited[20 * RATE_HZ : round(20.2 * RATE_HZ)] *= edit != "dropout"
    # The older file is the head unless something speaks against it.
    song_path, edit_path = write(folder / "song.flac", song), write(folder / "edit.flac", edited)
    os.utime(edit_path if edit == "dropout" else song_path, (1, 1))

    assert grouping(empty.duplicates(folder)) == [(1, "edit.flac", "song.flac")]


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.02, 0.5, 0.99])
def test_a_damaged_file_is_not_the_best_copy(empty, folder, tunes, share):
    data = bytearray(write(folder / "good.flac", tunes[0]).read_bytes())
    start = int(share * len(data))
    data[start : start + 200] = bytes(200)
    (folder / "bad.flac").write_bytes(data)
    os.utime(folder / "bad.flac", (1, 1))

    assert "bad.flac" not in {reference for group, _, reference in grouping(empty.duplicates(folder)) if group}
    bad, good = empty.entries()
    assert bad.damaged
    assert not good.damaged
