"""A file that holds passages of several others is searched by its audio, which finds those that lie under talk."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from acd_core import Library
from acd_core.cli.demo_music import compose
from tests.helpers.sounds import seconds, sinking_under_talk, write
from tests.helpers.stages import StageCounter

pytestmark = pytest.mark.slow

ALL_PAIRS = [["first", "mix"], ["mix", "second"], ["buried", "mix"]]


@pytest.fixture(scope="module")
def songs():
    return {name: compose(seed, 31) for seed, name in enumerate(["first", "second", "buried"], 20)}


@pytest.fixture
def folder(folder, songs):
    """The songs, and a mix of them in which one lies far under other sound."""
    buried = seconds(songs["buried"], 5, 25)
    over = compose(30, 34)[: len(buried)]
    parts = [seconds(songs["first"], 5, 15), over + 0.15 * buried, seconds(songs["second"], 5, 15)]
    for name, samples in (songs | {"mix": np.concatenate(parts) / 2}).items():
        write(folder / f"{name}.wav", samples)
    return folder


def pairs(records):
    return sorted(sorted(Path(path).stem for path in (record.query, record.reference)) for record in records)


def test_the_buried_passage_is_found_only_once_the_file_is_known_for_a_mix(empty, folder):
    assert empty.duplicates([folder / "mix.wav", folder / "buried.wav"]) == []
    assert pairs(empty.duplicates(folder)) == sorted(ALL_PAIRS)


def test_later_runs_give_the_same_and_search_again_only_at_another_threshold(tmp_path, folder):
    with Library(tmp_path / "db", jobs=1) as library:
        first, counter = library.duplicates(folder), StageCounter()

        assert library.duplicates(folder, tally=counter) == first
        assert not counter.counts["Searching mixes"]
        assert pairs(library.duplicates(folder, threshold=0.8)) == sorted(ALL_PAIRS)


def test_a_copy_of_the_mix_is_not_searched_too(empty, folder):
    samples, counter = soundfile.read(folder / "mix.wav")[0], StageCounter()
    write(folder / "quieter mix.wav", samples / 2)

    records = empty.duplicates(folder, tally=counter)

    assert counter.counts["Searching mixes"] == 1
    assert pairs(records) == sorted([*ALL_PAIRS, ["mix", "quieter mix"]])


def test_a_song_with_two_choruses_is_listed_once_against_the_show_that_played_one(empty, tmp_path):
    chorus = compose(1, 10)
    song = [chorus, compose(2, 15), chorus + compose(3, 10)]
    for name, parts in {"song": song, "show": [compose(4, 20), chorus, compose(5, 20)]}.items():
        write(tmp_path / "audio" / f"{name}.wav", np.concatenate(parts) / 2)

    (record,) = empty.duplicates(tmp_path / "audio")

    assert Path(record.query).stem == "show"
    assert (record.query_start, record.reference_start) == pytest.approx((20, 0), abs=0.3)


def test_all_of_a_passage_that_sinks_under_talk_is_reported(empty, folder, songs):
    sinking = sinking_under_talk(seconds(songs["buried"], 5, 23))
    parts = [seconds(songs["first"], 5, 15), sinking, seconds(songs["second"], 5, 15)]
    write(folder / "mix.wav", np.concatenate(parts) / 2)

    (record,) = [record for record in empty.duplicates(folder) if pairs([record]) == [["buried", "mix"]]]

    assert record.query_end - record.query_start > 17


def test_episodes_with_one_opening_and_one_ending_are_not_mixes(empty, tmp_path, songs):
    opening, ending = (seconds(songs[name], 0, 6) for name in ("first", "second"))
    episodes = [write(tmp_path / f"{n}.wav", np.concatenate([opening, compose(n, 20), ending])) for n in range(4)]
    counter = StageCounter()

    records = empty.duplicates(episodes, tally=counter)

    assert len(records) == 2 * 3
    assert not counter.counts["Searching mixes"]
