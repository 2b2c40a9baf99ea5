"""Every release must open the libraries in tests/libraries. Never change one: add a folder for each new format."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from acd_core import Library, check
from acd_core.storage.schema import FORMAT_VERSION
from tests.helpers.programs import ROOT

STORED = ROOT / "tests/libraries"
# query.ogg is made of three passages of this length.
PASSAGE_S = 6
# Where in each file its passage begins.
STARTS_S = {"/music/one.flac": 3, "/music/one.ogg": 3, "/music/zwei é.flac": 2, "clip": 0}


def passage_start_s(match):
    """Return where in the reference a passage begins, though its match may start a little early or late."""
    lateness_s = match.query_start - PASSAGE_S * round(match.query_start / PASSAGE_S)
    return match.reference_start - lateness_s


def test_this_format_has_its_libraries():
    assert (STORED / f"format-{FORMAT_VERSION}/neural/library.sqlite").exists()


@pytest.mark.slow
@pytest.mark.parametrize("stored", sorted(STORED.glob("*/*/")), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_library_answers_without_its_audio_and_takes_more_files(stored, tmp_path, music):
    with Library(shutil.copytree(stored, tmp_path / "db"), create=False) as library:
        found = library.match(stored.with_name("query.ogg"))
        starts_s = {match.reference: passage_start_s(match) for match in found}

        assert starts_s == pytest.approx(STARTS_S, abs=0.2)
        assert len(library.entries()) == 4
        assert len(library.verdicts()) == 1
        assert library.add(music / "tune0.flac").n_read == 1
        assert len(library.match(music / "tune0.flac")) == 1
    checkup = check(tmp_path / "db")
    assert checkup.faults == []
    assert checkup.repairs == []


def test_format_3_keeps_a_files_tags_and_its_track(tmp_path):
    with Library(shutil.copytree(STORED / "format-3/neural", tmp_path / "db")) as library:
        found = {match.reference: match for match in library.match(STORED / "format-3/query.ogg")}

        assert (found["/music/one.ogg"].artist, found["/music/one.ogg"].title) == ("Zoë", "One")
        assert [entry.track for entry in library.entries(["/music/one.ogg"])] == ["eng"]


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(STORED / "format-1/neural", tmp_path / "db")


def test_the_first_write_migrates_a_library_and_keeps_its_verdicts(format_1):
    with Library(format_1) as library:
        verdicts = library.verdicts()
        assert library.info()["format_version"] == 1

        library.remove("clip")

        assert library.info()["format_version"] == FORMAT_VERSION
        assert library.verdicts() == verdicts


@pytest.mark.parametrize(("codec", "lossless"), [("tak", True), ("pcm_dvd+video", True), ("pcm_mulaw", False)])
def test_migration_corrects_the_codecs_that_format_1_took_for_lossy(format_1, codec, lossless):
    with closing(sqlite3.connect(format_1 / "library.sqlite")) as database, database:
        database.execute("UPDATE recordings SET codec = ?, lossless = 0", (codec,))

    with Library(format_1) as library:
        library.remove("clip")

        assert {entry.lossless for entry in library.entries()} == {lossless}


def test_a_read_only_library_of_format_1_answers(format_1, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with Library(format_1) as library:
        assert {each.reference for each in library.match(STORED / "format-1/query.ogg")} == set(STARTS_S)
        assert len(library.verdicts()) == 1
