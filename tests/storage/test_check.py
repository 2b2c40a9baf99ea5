import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from acd_core import Library, LibraryError, check
from tests.helpers.libraries import holders
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write

PAGE_BYTES = 4096


@pytest.fixture(scope="module")
def sound(tmp_path_factory, tunes):
    folder = tmp_path_factory.mktemp("sound").resolve()
    with Library(folder / "db") as library:
        library.add([write(folder / "music" / f"{number}.flac", seconds(tunes[number], 0, 11)) for number in range(3)])
        library.mark_distinct(folder / "music/0.flac", folder / "music/1.flac")
    return folder


@pytest.fixture
def db(sound, tmp_path):
    return shutil.copytree(sound / "db", tmp_path / "db")


def spoil(db, statement):
    with closing(sqlite3.connect(db / "library.sqlite")) as database, database:
        database.execute(statement)


def overwrite(db, page, data=b"\xff" * PAGE_BYTES):
    with (db / "library.sqlite").open("r+b") as file:
        os.pwrite(file.fileno(), data, page * PAGE_BYTES)


def root_page(db, name):
    with closing(sqlite3.connect(db / "library.sqlite")) as database:
        return database.execute("SELECT rootpage - 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone()[0]


def assert_whole(db, tunes):
    checkup = check(db)
    with Library(db) as library:
        assert [holders(library, tune) for tune in tunes[:3]] == [["0.flac"], ["1.flac"], ["2.flac"]]
    assert checkup.faults + checkup.repairs == []


def test_a_sound_library_is_left_as_it_is(db):
    result = acd("check", "--db", db)

    assert (result.status, result.stdout, result.stderr) == (0, "", "The library is sound\n")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE neural_recordings SET windows = zeroblob(length(windows)) WHERE id = 2",
        "UPDATE recordings SET envelope = x'00' WHERE id = 2",
        "DELETE FROM neural_recordings WHERE id = 2",
        "DELETE FROM recordings WHERE id = 2",
    ],
)
def test_a_damaged_recording_is_analysed_again(db, sound, tunes, statement):
    spoil(db, statement)

    assert check(db).repairs == [f"What was stored of {sound}/music/1.flac was damaged, and it is analysed again"]
    assert_whole(db, tunes)


@pytest.mark.parametrize(
    "damage", ["page", "UPDATE compared SET records = 'x'", "UPDATE recordings SET codec = x'ff' || ''"]
)
def test_dupes_finds_after_a_repair_what_it_found_before(db, sound, tmp_path, tunes, damage):
    paths = [sound / "music", write(tmp_path / "quiet.wav", seconds(tunes[2], 0, 11) / 2)]
    with Library(db) as library:
        (before,) = library.duplicates(paths)
    overwrite(db, root_page(db, "compared")) if damage == "page" else spoil(db, damage)

    assert check(db).repairs
    with Library(db) as library:
        assert library.duplicates(paths) == [before]


def test_damage_stays_a_fault_while_the_file_is_away(db, sound, tunes):
    spoil(db, "DELETE FROM neural_recordings WHERE id = 2")
    away = (sound / "music/1.flac").rename(sound / "away")
    try:
        result = acd("check", "--db", db)
    finally:
        away.rename(sound / "music/1.flac")

    assert (result.status, "1.flac is damaged: restore the file" in result.stdout) == (1, True)
    assert acd("index", sound / "music", "--db", db).status == 0
    assert_whole(db, tunes)


def test_a_damaged_model_is_never_used_and_is_restored(db, tunes):
    overwrite(db, 200, (db / "library.sqlite").read_bytes()[200 * PAGE_BYTES :][:4] + bytes(99))

    with Library(db) as library, pytest.raises(LibraryError, match="model is damaged: run `acd check`"):
        holders(library, tunes[0])
    assert check(db).repairs == ["The model was damaged, and is restored"]
    assert_whole(db, tunes)


@pytest.mark.parametrize("table", ["recordings", "files_by_recording", "neural_recordings", "neural_index", None])
def test_a_lost_page_or_a_cut_file_costs_nothing_that_the_audio_can_give_back(db, tunes, table):
    if table:
        overwrite(db, root_page(db, table))
    else:
        os.truncate(db / "library.sqlite", (db / "library.sqlite").stat().st_size - 3 * PAGE_BYTES)
    damaged = (db / "library.sqlite").read_bytes()

    assert "The catalogue was damaged" in check(db).repairs[0]
    assert [path.read_bytes() for path in db.glob("damaged-*")] == [damaged]
    assert_whole(db, tunes)
    with Library(db) as library:
        assert len(library.verdicts()) == 1


@pytest.mark.parametrize("seed", range(6))
def test_any_lost_page_is_repaired_or_named(db, sound, tunes, seed):
    n_pages, rng = (db / "library.sqlite").stat().st_size // PAGE_BYTES, random.Random(seed)
    overwrite(db, rng.choice([*range(4, 24), *range(n_pages - 12, n_pages)]), rng.randbytes(PAGE_BYTES))

    check(db)
    with Library(db) as library:
        library.add(sound / "music")

    assert_whole(db, tunes)


@pytest.mark.parametrize(
    ("statement", "cause"), [("PRAGMA user_version = 9", "install a newer acd"), (None, "cannot repair")]
)
def test_what_cannot_be_repaired_is_left_untouched(db, statement, cause):
    spoil(db, statement) if statement else overwrite(db, 0)
    before = (db / "library.sqlite").read_bytes()

    with pytest.raises(LibraryError, match=cause):
        check(db)
    assert ((db / "library.sqlite").read_bytes(), list(db.glob("damaged-*"))) == (before, [])
