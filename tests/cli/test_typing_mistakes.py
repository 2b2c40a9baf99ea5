"""A mistyped name is reported as such, and leaves nothing behind."""

import pytest

from acd_core import AcdError


@pytest.mark.parametrize("command", ["dupes", "match"])
def test_a_mistyped_folder_is_not_said_to_hold_no_copies(inside, empty, tmp_path, command):
    result = inside(command, tmp_path / "musci", "--db", empty.directory)

    assert result.status == 1
    assert result.stderr.splitlines() == [
        f"acd: cannot read {tmp_path / 'musci'}: No such file or directory",
        "No audio was read, so nothing was searched",
        "0 files read, 1 failed",
    ]


def test_a_folder_without_audio_is_not_said_to_hold_no_copies(inside, empty, tmp_path):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/cover.jpg").touch()

    result = inside("dupes", tmp_path / "pictures", "--db", empty.directory)

    assert result.stderr == "No audio was read, so nothing was searched\n0 files read, 1 not audio, 0 failed\n"


@pytest.mark.parametrize(
    ("command", "said"),
    [("list", "The library holds nothing at musci\n"), ("remove", "acd: the library holds nothing at musci\n")],
)
def test_a_path_that_the_library_lacks_is_named_instead_of_counted(inside, empty, command, said):
    assert inside(command, "musci", "--db", empty.directory).stderr == said


@pytest.mark.parametrize(
    "arguments",
    [
        ["index", "--index", "anoy"],
        ["index", "--engine", "nueral"],
        ["index", "--engine", "philips", "--index", "annoy"],
        ["index", "--model", __file__],
        ["dupes", "--engine", "nueral"],
        ["dupes", "--model", __file__],
    ],
)
def test_a_mistyped_option_leaves_no_library(inside, music, tmp_path, arguments):
    with pytest.raises(AcdError):
        inside(*arguments, music, "--db", tmp_path / "new/db")

    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["index", "dupes"])
def test_mistyped_paths_leave_no_library(inside, tmp_path, command):
    result = inside(command, tmp_path / "musci", tmp_path / "snog.mp3", "--db", tmp_path / "db")

    assert result.status == 1
    assert result.stderr.count("No such file or directory") == 2
    assert list(tmp_path.iterdir()) == []


def test_one_good_path_is_enough_to_make_a_library(inside, music, tmp_path):
    result = inside("index", tmp_path / "musci", music / "tune0.flac", "--db", tmp_path / "db")

    assert result.stderr.endswith("1 file read, 1 failed\n")
    assert (tmp_path / "db/library.sqlite").exists()


def test_a_verdict_on_a_mistyped_file_leaves_no_default_library(inside, music, tmp_path, monkeypatch):
    monkeypatch.setenv("ACD_DB", str(tmp_path / "db"))

    with pytest.raises(AcdError, match="snog"):
        inside("distinct", music / "tune0.flac", tmp_path / "snog.flac")

    assert list(tmp_path.iterdir()) == []
