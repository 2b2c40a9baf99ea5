"""A verdict holds when the same lossy file decodes to other samples."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from mediafile import MediaFile

from acd_core import Block, Library, check, hookimpl
from acd_core.decoding.ffmpeg import decode
from tests.helpers.programs import ROOT, ffmpeg
from tests.helpers.sounds import seconds, write

FORMAT_1 = ROOT / "tests/libraries/format-1/neural/library.sqlite"


class OtherDecoder:
    """Decodes lossy files to slightly different samples, as another processor would.

    With `rehashes`, the hashes of the coded audio differ too, as they might with another release of FFmpeg.
    """

    def __init__(self, rehashes=False):
        self.rehashes = rehashes

    @hookimpl
    def acd_decode(self, path):
        audio = decode(path)
        if audio.lossless:
            return audio
        coded = audio.coded
        if self.rehashes:
            coded = SimpleNamespace(header_hash=b"other", size_bytes=9000, hash=lambda: audio.coded.hash()[::-1])
        blocks = (Block(block.samples * 0.999, block.sample_rate_hz) for block in audio.blocks)
        return replace(audio, blocks=blocks, coded=coded)


@pytest.fixture(scope="module")
def originals(tmp_path_factory, tunes):
    folder = tmp_path_factory.mktemp("pair")
    ffmpeg(write(folder / "a.flac", seconds(tunes[0], 5, 11)), folder / "b.ogg")
    return folder


@pytest.fixture
def pair(tmp_path, originals):
    return sorted(shutil.copytree(originals, tmp_path / "music").iterdir())


def open_library(tmp_path, *plugins):
    return Library(tmp_path / "db", jobs=1, plugins=plugins)


def mark_under_other_decoder(tmp_path, pair, *, indexed=True, rehashes=False):
    with open_library(tmp_path, OtherDecoder(rehashes)) as library:
        library.add(pair if indexed else [])
        library.mark_distinct(*pair)


def retag(path):
    tags = MediaFile(path)
    tags.title = "Another title"
    tags.save()


def to_format_1(tmp_path):
    """Turn the library into one of format 1, by dropping what later formats added."""
    with closing(sqlite3.connect(tmp_path / "db/library.sqlite")) as database:
        # A stored library of format 1 shows which tables, triggers and indexes to keep.
        database.execute("ATTACH ? AS old", (shutil.copy(FORMAT_1, tmp_path / "old.sqlite").as_posix(),))
        tables = (
            "SELECT type, name FROM {}.sqlite_master WHERE type IN ('table', 'trigger', 'index') AND sql IS NOT NULL"
        )
        for kind, name in database.execute(f"{tables.format('main')} EXCEPT {tables.format('old')}").fetchall():
            database.execute(f"DROP {kind} IF EXISTS {name}")
        for column in ("track", "tags"):
            database.execute(f"ALTER TABLE main.files DROP COLUMN {column}")
        database.execute("PRAGMA user_version = 1")


def test_a_verdict_outlives_its_files_recordings_a_move_and_a_tag_edit(tmp_path, pair):
    mark_under_other_decoder(tmp_path, pair)
    moved = pair[1].rename(pair[1].with_stem("moved"))
    retag(moved)
    with open_library(tmp_path) as library:
        library.remove(pair)

        assert library.duplicates([pair[0], moved]) == []
        assert library.are_distinct(*library.entries())
        assert library.verdicts() == {frozenset(entry.samples_hash for entry in library.entries())}


@pytest.mark.slow
def test_a_verdict_can_be_taken_back_under_another_decoder(tmp_path, pair):
    mark_under_other_decoder(tmp_path, pair, indexed=False)
    with open_library(tmp_path) as library:
        library.mark_distinct(*pair, distinct=False)

        assert len(library.duplicates(pair)) == 1
        assert library.verdicts() == set()


def test_a_verdict_does_not_pass_to_other_audio_under_the_same_name(tmp_path, pair):
    mark_under_other_decoder(tmp_path, pair)
    ffmpeg(pair[0], pair[1], "-q:a", "6")
    with open_library(tmp_path) as library:
        library.add(pair)

        assert not library.are_distinct(*library.entries())


def test_a_verdict_outlives_an_upgrade_that_changes_every_hash(tmp_path, pair, other_model):
    mark_under_other_decoder(tmp_path, pair, rehashes=True)
    retag(pair[1])
    with open_library(tmp_path, OtherDecoder(rehashes=True)) as library:
        library.add(pair)
    with open_library(tmp_path) as library:
        library.upgrade(other_model)

        assert library.are_distinct(*library.entries())


def test_a_verdict_of_format_1_outlives_a_repair(tmp_path, pair):
    mark_under_other_decoder(tmp_path, pair, rehashes=True)
    to_format_1(tmp_path)
    with closing(sqlite3.connect(tmp_path / "db/library.sqlite")) as database, database:
        database.execute("UPDATE recordings SET envelope = x'00'")

    assert len(check(tmp_path / "db", jobs=1).repairs) == 2
    with open_library(tmp_path) as library:
        assert library.are_distinct(*library.entries())


def test_dupes_follows_the_default_librarys_verdict_on_files_outside_it(tmp_path, pair, inside, monkeypatch):
    mark_under_other_decoder(tmp_path, pair, indexed=False)
    retag(pair[1])
    monkeypatch.setenv("ACD_DB", str(tmp_path / "db"))

    assert inside("dupes", *pair, "--format", "jsonl").records == []


@pytest.mark.slow
def test_dupes_stores_links_for_a_format_1_verdict_on_files_outside_it(tmp_path, pair, inside, monkeypatch):
    with open_library(tmp_path) as library:
        library.mark_distinct(*pair)
    to_format_1(tmp_path)
    monkeypatch.setenv("ACD_DB", str(tmp_path / "db"))

    inside("dupes", *pair)

    with open_library(tmp_path, OtherDecoder()) as library:
        library.add(pair)
        assert library.are_distinct(*library.entries())


def test_plain_sets_of_hashes_are_verdicts_too(empty, pair):
    empty.add(pair)

    empty.add_verdicts([frozenset(entry.samples_hash for entry in empty.entries())])

    assert empty.are_distinct(*empty.entries())
