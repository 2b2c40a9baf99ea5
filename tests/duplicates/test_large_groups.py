"""A group of many copies costs as much for each file as a small one, and still comes out right."""

import gc
from collections import Counter

import numpy as np
import pytest

from acd_core import Clip, Library
from acd_core.cli.demo_music import RATE_HZ, compose, sped_up
from acd_core.decoding import decoder_client
from acd_core.storage.reader import Reader
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture
def calls(monkeypatch):
    """Counts the close comparisons, and the pairs that are given a record by the search."""
    counts = Counter()
    compare_closely, judge = Reader.compare_closely, Reader.judge

    def counted_comparison(*arguments):
        counts["close comparisons"] += 1
        return compare_closely(*arguments)

    def counted_judge(*arguments):
        judged = judge(*arguments)
        counts["pairs"] += len(judged)
        return judged

    monkeypatch.setattr(Reader, "compare_closely", counted_comparison)
    monkeypatch.setattr(Reader, "judge", counted_judge)
    return counts


def duplicates(clips):
    with Library.temporary(jobs=1) as library:
        return library.duplicates(clips)


def as_16_bits(samples, gain_db):
    return np.rint(samples / np.abs(samples).max() * 10 ** (gain_db / 20) * 32_000).astype(np.int16)


def test_copies_at_their_own_levels_all_give_way_to_the_loudest(tunes, calls):
    # A copy about 3 dB under another is left out, since the louder could then be the quieter one with dither.
    gains_db = [-7, -1, -12, -5, 0, -9, -1.5, -6, -2, -8, -11, -10]
    clips = [Clip(as_16_bits(seconds(tunes[0], 0, 6), gain_db), RATE_HZ, f"{gain_db} dB") for gain_db in gains_db]

    records = duplicates(clips)

    assert len(records) == len(clips) - 1
    assert {(record.reference, record.reason) for record in records} == {("0 dB", "rounded at a lower level")}
    assert calls["close comparisons"] <= 3 * len(clips)


def test_each_copy_is_linked_to_only_a_few_of_the_others(tunes, calls):
    speeds = np.linspace(1, 1.06, 24)
    clips = [Clip(sped_up(seconds(tunes[0], 0, 12), speed), RATE_HZ, f"{speed:.4f}") for speed in speeds]

    records = duplicates(clips)

    assert [record.group for record in records] == [1] * (len(clips) - 1)
    # Matching every pair would make 276. Each file has about two holders, its nearest outline and its group's head.
    assert calls["pairs"] <= 5 * len(clips)


def test_whole_copies_are_found_among_many_excerpts_of_one_passage(tunes):
    starts_s = np.random.default_rng(0).permutation(np.arange(0, 15, 0.512))
    excerpts = [seconds(tunes[0], start_s, start_s + 8) for start_s in starts_s]
    clips = [Clip(excerpt, RATE_HZ, f"excerpt {number}") for number, excerpt in enumerate(excerpts)]
    lead_ins_s = {3: 0, 11: 0.05, 17: 0.7, 25: 2.2}
    for number, lead_in_s in lead_ins_s.items():
        silence = np.zeros(round(lead_in_s * RATE_HZ), np.float32)
        clips.append(Clip(np.concatenate([silence, excerpts[number] / 2]), RATE_HZ, f"copy {number}"))

    records = duplicates(clips)

    grouped = {frozenset((record.query, record.reference)) for record in records if record.group}
    assert grouped == {frozenset((f"excerpt {number}", f"copy {number}")) for number in lead_ins_s}
    assert {name for record in records for name in (record.query, record.reference)} == {clip.name for clip in clips}


@pytest.mark.parametrize("speed", [1, 1.2])
def test_a_song_and_its_copy_are_grouped_although_several_mixes_hold_the_song(tunes, speed):
    song = seconds(tunes[0], 0, 32)
    mixes = [Clip(np.concatenate([song, compose(20 + number, 9)]), RATE_HZ, f"mix {number}") for number in range(5)]
    noisy = song + np.random.default_rng(0).normal(0, 0.1 * song.std(), len(song))
    padded = np.concatenate([np.zeros(RATE_HZ // 4), noisy])

    records = duplicates([*mixes, Clip(padded, RATE_HZ, "song"), Clip(sped_up(song, speed) / 2, RATE_HZ, "copy")])

    assert [{record.query, record.reference} for record in records if record.group] == [{"song", "copy"}]


def test_two_copies_of_an_edit_find_each_other_behind_the_copies_of_the_original(tunes):
    song = seconds(tunes[0], 0, 36)
    edit = np.concatenate([seconds(song, 0, 20), np.zeros(RATE_HZ, np.float32), seconds(song, 21, 36)])
    clips = [Clip(as_16_bits(song, -5 * number), RATE_HZ, f"song {number}") for number in range(3)]
    clips += [Clip(as_16_bits(edit, -6 * number), RATE_HZ, f"edit {number}") for number in range(2)]

    removable = {record.query: record.reference for record in duplicates(clips) if record.removable}

    assert removable == {"song 1": "song 0", "song 2": "song 0", "edit 1": "edit 0"}


def test_a_group_stays_whole_when_its_first_file_is_left_out_of_the_next_run(empty, tunes):
    clips = [Clip(as_16_bits(seconds(tunes[0], 0, 6), -5 * number), RATE_HZ, f"{number}") for number in range(8)]
    empty.duplicates(clips)

    records = empty.duplicates(clips[1:])

    assert [record.group for record in records] == [1] * 6


def test_a_file_marked_distinct_from_its_first_links_still_finds_its_other_copy(empty, tunes):
    clips = [Clip(as_16_bits(seconds(tunes[0], 0, 6), -5 * number), RATE_HZ, f"{number}") for number in range(5)]
    empty.duplicates(clips)
    for first in "012":
        for second in "34":
            empty.mark_distinct(first, second)

    pairs = {(record.query, record.reference) for record in empty.duplicates(clips)}

    assert pairs == {("1", "0"), ("2", "0"), ("4", "3")}


def test_comparing_passages_leaves_no_decoder_process_for_the_garbage_collector(tmp_path, tunes):
    paths = [write(tmp_path / f"{start_s}.flac", seconds(tunes[0], start_s, start_s + 10)) for start_s in (2, 8, 14)]
    paths.append(write(tmp_path / "whole.flac", tunes[0]))
    decoder_client.stop_all()
    gc.disable()
    try:
        records = duplicates(paths)
    finally:
        gc.enable()

    assert len(records) == 3
    assert len(decoder_client._running) == 1
