"""`acd check` repairs whatever the audio files can give back, and names the rest."""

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
def original(tmp_path_factory, tunes):
    """A folder, not to be changed, with three files in `music` and an undamaged library of them in `db`."""
    folder = tmp_path_factory.mktemp("original").resolve()
    with Library(folder / "db") as library:
        library.add([write(folder / "music" / f"{number}.flac", seconds(tunes[number], 0, 11)) for number in range(3)])
        library.mark_distinct(folder / "music/0.flac", folder / "music/1.flac")
    return folder


@pytest.fixture
def db(original, tmp_path):
    return shutil.copytree(original / "db", tmp_path / "db")


def run_sql(db, statement):
    with closing(sqlite3.connect(db / "library.sqlite")) as database, database:
        database.execute(statement)


def overwrite_page(db, page, data=b"\xff" * PAGE_BYTES):
    with (db / "library.sqlite").open("r+b") as file:
        os.pwrite(file.fileno(), data, page * PAGE_BYTES)


def root_page(db, name):
    """Return the first page of a table or an index, counting from 0 where SQLite counts from 1."""
    with closing(sqlite3.connect(db / "library.sqlite")) as database:
        return database.execute("SELECT rootpage - 1 FROM sqlite_schema WHERE name = ?", (name,)).fetchone()[0]


def assert_repaired(db, tunes):
    checkup = check(db)
    with Library(db) as library:
        assert [holders(library, tune) for tune in tunes[:3]] == [["0.flac"], ["1.flac"], ["2.flac"]]
    assert checkup.faults == []
    assert checkup.repairs == []


@pytest.mark.slow
def test_a_sound_library_is_left_as_it_is(db):
    result = acd("check", "--db", db)

    assert result.status == 0
    assert result.stdout == ""
    assert result.stderr == "The library is sound\n"


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE neural_recordings SET windows = zeroblob(length(windows)) WHERE id = 2",
        "UPDATE recordings SET envelope = x'00' WHERE id = 2",
        "DELETE FROM neural_recordings WHERE id = 2",
        "DELETE FROM recordings WHERE id = 2",
    ],
)
def test_a_damaged_recording_is_analysed_again(db, original, tunes, statement):
    run_sql(db, statement)

    assert check(db).repairs == [f"What was stored of {original}/music/1.flac was damaged, and it is analysed again"]
    assert_repaired(db, tunes)


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", ["page", "UPDATE compared SET records = 'x'", "UPDATE recordings SET codec = x'ff' || ''"]
)
def test_dupes_finds_after_a_repair_what_it_found_before(db, original, tmp_path, tunes, damage):
    paths = [original / "music", write(tmp_path / "quiet.wav", seconds(tunes[2], 0, 11) / 2)]
    with Library(db) as library:
        (before,) = library.duplicates(paths)
    if damage == "page":
        overwrite_page(db, root_page(db, "compared"))
    else:
        run_sql(db, damage)

    assert check(db).repairs
    with Library(db) as library:
        assert library.duplicates(paths) == [before]


@pytest.mark.slow
def test_damage_stays_a_fault_while_the_file_is_away(db, original, tunes):
    run_sql(db, "DELETE FROM neural_recordings WHERE id = 2")
    away = (original / "music/1.flac").rename(original / "away")
    try:
        result = acd("check", "--db", db)
    finally:
        away.rename(original / "music/1.flac")

    assert result.status == 1
    assert "1.flac is damaged: restore the file" in result.stdout
    assert acd("index", original / "music", "--db", db).status == 0
    assert_repaired(db, tunes)


def test_a_damaged_model_is_never_used_and_is_restored(db, tunes):
    # The model fills most of the file. Its pages each begin with the number of the next, which is left intact so that
    # SQLite itself notices nothing.
    model_page = 200
    next_page_number = (db / "library.sqlite").read_bytes()[model_page * PAGE_BYTES :][:4]
    overwrite_page(db, model_page, next_page_number + bytes(99))

    with Library(db) as library, pytest.raises(LibraryError, match="model is damaged: run `acd check`"):
        holders(library, tunes[0])
    assert check(db).repairs == ["The model was damaged, and is restored"]
    assert_repaired(db, tunes)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["recordings", "files_by_recording", "neural_recordings", "neural_index", None])
def test_a_lost_page_or_a_cut_file_costs_nothing_that_the_audio_can_give_back(db, tunes, table):
    if table:
        overwrite_page(db, root_page(db, table))
    else:
        os.truncate(db / "library.sqlite", (db / "library.sqlite").stat().st_size - 3 * PAGE_BYTES)
    damaged = (db / "library.sqlite").read_bytes()

    assert "The catalogue was damaged" in check(db).repairs[0]
    assert [path.read_bytes() for path in db.glob("damaged-*")] == [damaged]
    assert_repaired(db, tunes)
    with Library(db) as library:
        assert len(library.verdicts()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_lost_page_is_repaired_or_named(db, original, tunes, seed):
    rng = random.Random(seed)
    n_pages = (db / "library.sqlite").stat().st_size // PAGE_BYTES
    # The tables lie near the two ends of the file, with the model between them.
    overwrite_page(db, rng.choice([*range(4, 24), *range(n_pages - 12, n_pages)]), rng.randbytes(PAGE_BYTES))

    check(db)
    with Library(db) as library:
        library.add(original / "music")

    assert_repaired(db, tunes)


@pytest.mark.parametrize(
    ("statement", "cause"), [("PRAGMA user_version = 9", "install a newer acd"), (None, "cannot repair")]
)
def test_what_cannot_be_repaired_is_left_untouched(db, statement, cause):
    if statement:
        run_sql(db, statement)
    else:
        overwrite_page(db, 0)
    before = (db / "library.sqlite").read_bytes()

    with pytest.raises(LibraryError, match=cause):
        check(db)
    assert (db / "library.sqlite").read_bytes() == before
    assert list(db.glob("damaged-*")) == []
