"""An upgrade gives recordings new numbers, which must never make one file stand for another."""

from pathlib import Path

import pytest

from acd_core import Library, Tally
from tests.helpers.sounds import seconds, write
from tests.helpers.stages import StageCounter


@pytest.fixture
def held(empty, tmp_path, tunes):
    """Three entries by name. An upgrade numbers files in order of name, so they are added in the opposite order."""
    one, other = (seconds(tune, 5, 11) for tune in tunes[:2])
    for name, audio in {"c": one, "b": one / 2, "a": other}.items():
        empty.add(write(tmp_path / f"{name}.wav", audio))
    return {Path(entry.path).stem: entry for entry in empty.entries()}


def names(records):
    return [{Path(each.query).stem, Path(each.reference).stem} for each in records]


@pytest.mark.slow
def test_entries_held_across_an_upgrade_still_stand_for_their_files(empty, held, other_model):
    empty.upgrade(other_model)

    assert names(empty.compare([(held["b"], held["a"]), (held["b"], held["c"])])) == [{"b", "c"}]


def test_an_entry_whose_audio_has_left_is_reported(empty, held):
    empty.remove(held["c"].path)

    tally = Tally()
    empty.compare([(held["b"], held["c"])], tally=tally)

    assert list(tally.failures) == [held["c"].path]


@pytest.mark.slow
def test_an_upgrade_during_a_search_pairs_no_wrong_files(empty, held, other_model):
    with Library(empty.directory, jobs=1) as other:
        records = empty.duplicates(tally=StageCounter(before_first_search=lambda: other.upgrade(other_model)))

    assert names(records) == [{"b", "c"}]
