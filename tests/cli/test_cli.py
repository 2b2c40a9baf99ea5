"""The `acd` program, run in a process of its own as a user would run it."""

import csv
import io
import os
import pty
import shutil
import subprocess
import sys

import pytest

from acd_core.cli.demo_music import sped_up
from tests.helpers.programs import acd
from tests.helpers.sounds import seconds, write

FIELDS = [
    *("query", "reference", "score", "kind", "query_start", "query_end", "reference_start", "reference_end"),
    *("query_coverage", "reference_coverage", "tempo", "semitones"),
]


@pytest.fixture
def query(tmp_path, tunes):
    return write(tmp_path / '[bold]a, "b".wav', sped_up(seconds(tunes[1], 12, 30), 1.2))


@pytest.mark.slow
def test_python_json_and_csv_hold_the_same_record(library, query):
    (record,) = acd("match", query, "--db", library.directory, "--format", "jsonl").records
    (row,) = csv.DictReader(io.StringIO(acd("match", query, "--db", library.directory, "--format", "csv").stdout))
    (found,) = library.match(query)

    assert list(record) == [*FIELDS, "gaps", "closeness", "artist", "title", "clock_start", "clock_end"]
    assert row == {name: "" if value in (None, []) else str(value) for name, value in record.items()}
    assert list(row) == list(record)
    assert record == found.record()
    assert [record[name] for name in FIELDS] == [getattr(found, name) for name in FIELDS]


@pytest.mark.slow
def test_people_see_a_sentence(music, query):
    result = acd("compare", query.name, music / "tune1.flac", cwd=query.parent)

    assert f"0:00-0:15 of {query.name} is 0:12-0:30 of {music / 'tune1.flac'}, 20% faster, 3." in result.stdout


@pytest.mark.slow
def test_no_match_is_not_an_error(music):
    result = acd("compare", music / "tune0.flac", music / "tune1.flac")

    assert result.status == 0
    assert result.stdout == ""
    assert result.stderr == "No copies found\n"


@pytest.mark.slow
def test_a_library_from_index_to_remove(tmp_path, music):
    folder, db = shutil.copytree(music, tmp_path / "music"), ("--db", tmp_path / "db")
    (folder / "cover.jpg").touch()
    (folder / "bad\x1b[2J.mp3").write_text("not audio")

    first = acd("index", folder, *db)
    assert first.status == 1
    assert first.stdout == ""
    assert r"bad\x1b[2J.mp3: it is damaged" in first.stderr
    assert first.stderr.endswith("3 files read, 1 not audio, 1 failed\n")

    (folder / "bad\x1b[2J.mp3").unlink()
    (folder / "tune0.flac").unlink()
    assert acd("index", folder, *db).stderr == "0 files read, 2 unchanged, 1 not audio, 0 failed\n"
    assert acd("remove", "--missing", *db).stderr == "1 file removed from the library\n"
    assert acd("remove", folder / "tune1.flac", folder / "typo.flac", *db).status == 1
    assert [entry["path"] for entry in acd("list", *db, "--format", "jsonl").records] == [str(folder / "tune2.flac")]
    assert acd("info", *db, "--format", "jsonl").records[0]["duration_s"] == 40
    assert "already uses" in acd("upgrade", *db).stderr
    assert (folder / "tune1.flac").exists()


@pytest.mark.slow
def test_an_unreadable_query_does_not_stop_the_others(library, query):
    result = acd("match", "nowhere.mp3", query, "--db", library.directory, "--format", "jsonl")

    assert result.status == 1
    assert len(result.records) == 1
    assert "nowhere.mp3: No such file or directory" in result.stderr


@pytest.mark.slow
def test_the_default_library_is_in_the_data_folder_and_dupes_leaves_it_alone(tmp_path, music):
    environment = os.environ | {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    environment.pop("ACD_DB", None)

    assert acd("dupes", music, env=environment).status == 0
    assert acd("list", env=environment).status == 1
    acd("index", music, env=environment)
    assert len(list(tmp_path.rglob("acd/library.sqlite"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    ["index", "match a --threshold 2", "dupes a --format xml", "remove", "dupes a --engine nonesuch", "compare . ."],
)
def test_wrong_usage_exits_with_2(arguments):
    assert acd(*arguments.split()).status == 2


@pytest.mark.slow
def test_a_missing_library_is_named_and_not_made(tmp_path, query):
    result = acd("match", query, "--db", tmp_path / "typo")

    assert result.status == 1
    assert not (tmp_path / "typo").exists()
    assert "there is no library in" in result.stderr


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path, music):
    reading_end, terminal = pty.openpty()
    command = [sys.executable, "-m", "acd_core", "index", music, "--db", tmp_path]
    subprocess.run(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)

    assert b"Indexing" in os.read(reading_end, 65536)


@pytest.mark.slow
def test_the_demo_really_finds_what_it_planted():
    records = acd("demo", "--format", "jsonl").records

    assert list(records[0]) == [
        *FIELDS,
        "group",
        "removable",
        "reason",
        "differences",
        "image",
        "query_size_bytes",
        "reference_size_bytes",
        "gaps",
        "closeness",
    ]
    assert [(os.path.basename(record["query"]), record["kind"], record["group"]) for record in records] == [
        ("harbour-muffled.flac", "edited-easy", 1),
        ("sunrise-copy.wav", "exact", 2),
        ("sunrise-fast.flac", "edited-hard", 2),
        ("sunrise-quiet.ogg", "near-exact", 2),
        ("mixtape.flac", "edited-easy", None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "unwanted"), [("--help", "numpy"), ("demo", "torch")])
def test_commands_import_only_what_they_need(arguments, unwanted):
    result = acd(arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    assert result.status == 0
    assert " typer\n" in result.stderr
    assert f" {unwanted}\n" not in result.stderr
