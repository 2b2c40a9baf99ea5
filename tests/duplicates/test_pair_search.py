"""When the search by a long file's stored features is followed by decoding that file again."""

from dataclasses import replace

import numpy as np
import pytest

from acd_core import Library
from acd_core.cli.demo_music import sped_up
from acd_core.neural.calibration import UNEXAMINED
from acd_core.neural.engine import NeuralEngine
from acd_core.neural.evidence import N_MEASURES
from acd_core.storage.reader import Reader
from tests.helpers.sounds import seconds, write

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


def test_a_plain_copy_is_not_decoded_again_for_a_stray_match_elsewhere(empty, tunes, tmp_path, monkeypatch):
    match_stored = NeuralEngine.match_stored

    def with_stray(engine, recording, among):
        found = [each for each in match_stored(engine, recording, among) if each.score > 0.9]
        # The score is too low for a candidate, but the examiner would listen to such a match.
        evidence = (0.0,) * N_MEASURES + (-3.5, UNEXAMINED, 0.0)
        others = [other for other in among if found and other != found[0].recording]
        return found + [replace(found[0], recording=other, score=0.03, evidence=evidence) for other in others]

    monkeypatch.setattr(NeuralEngine, "match_stored", with_stray)
    monkeypatch.delattr("acd_core.storage.reader.Reader.align")
    sounds = {"a": tunes[1], "b": tunes[0], "c": tunes[0] / 2}
    empty.add([write(tmp_path / f"{name}.wav", samples) for name, samples in sounds.items()])

    assert len(empty.duplicates()) == 1


def test_an_unlikely_candidate_is_settled_by_a_later_run_at_a_lower_threshold(library):
    library.duplicates()

    (record,) = library.duplicates(threshold=0.01)

    assert record.score > 0.99
    assert record.group == 1


def test_a_sure_unedited_passage_stands_if_the_search_by_audio_overlooks_it(empty, folder, tunes, monkeypatch):
    write(folder / "song.flac", tunes[0])
    write(folder / "show.flac", np.concatenate([seconds(tunes[1], 0, 20), seconds(tunes[0], 4, 20)]))
    monkeypatch.setattr(Reader, "align", lambda *_: [])

    (record,) = empty.duplicates(folder)

    assert record.query_start == pytest.approx(20, abs=0.5)
