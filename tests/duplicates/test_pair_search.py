"""When the search by a long file's stored features is followed by decoding that file again."""

from dataclasses import replace

import pytest

from acd_core import Library
from acd_core.cli.demo_music import sped_up
from acd_core.neural.engine import NeuralEngine
from tests.helpers.sounds import write

pytestmark = pytest.mark.slow


@pytest.fixture
def library(tmp_path, tunes, monkeypatch):
    """A library of a tune and a faster copy of it, to which the stored search gives a score of only 0.02."""
    match_stored = NeuralEngine.match_stored
    monkeypatch.setattr(
        NeuralEngine,
        "match_stored",
        lambda *arguments: [replace(each, score=0.02) for each in match_stored(*arguments)],
    )
    with Library(tmp_path / "db", jobs=1) as library:
        library.add([write(tmp_path / "tune.wav", tunes[0]), write(tmp_path / "faster.wav", sped_up(tunes[0], 1.05))])
        yield library


def test_an_unlikely_candidate_is_not_decoded_again(library, monkeypatch):
    monkeypatch.delattr("acd_core.storage.reader.Reader.align")

    assert library.duplicates() == []


def test_an_unlikely_candidate_is_settled_by_a_later_run_at_a_lower_threshold(library):
    library.duplicates()

    (record,) = library.duplicates(threshold=0.01)

    assert record.score > 0.99
    assert record.group == 1
