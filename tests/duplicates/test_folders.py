"""A folder is called a copy only if all of its audio is."""

import os

import pytest

from acd_core import Duplicate, Kind
from acd_core.duplicates.folders import folder_copies, space_to_gain_bytes


@pytest.fixture
def records(tmp_path):
    """Gives a function that makes each key a removable copy of its value."""

    def make(keeper_of, kind=Kind.NEAR_EXACT):
        for name in (*keeper_of, *keeper_of.values()):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("12345")
        fields = {"whole_file": True, "removable": not kind.is_edited, "query_size_bytes": 5}
        return [
            Duplicate(str(tmp_path / copy), str(tmp_path / keeper), 1, kind, 0, 9, 0, 9, 1, 1, 1, 0, **fields)
            for copy, keeper in keeper_of.items()
        ]

    return make


@pytest.fixture
def found(tmp_path):
    def name(path):
        return os.path.relpath(path, tmp_path)

    return lambda records: [(name(each.folder), name(each.original)) for each in folder_copies(records)]


def album(copy, keeper):
    return {f"{copy}/{number}.mp3": f"{keeper}/{number}.flac" for number in (1, 2)}


def test_only_the_poorer_of_two_like_folders_is_the_copy(records, found):
    assert found(records(album("a", "z"))) == [("a", "z")]


def test_a_folder_with_a_file_of_its_own_is_no_copy(records, found, tmp_path):
    copies = records(album("a", "z"))
    (tmp_path / "a/unreadable.mp3").write_text("")

    assert ("a", "z") not in found(copies)


def test_the_masters_are_no_copy_of_a_fuller_lossy_folder(records, found, tmp_path):
    copies = records(album("lossy", "masters"))
    (tmp_path / "lossy/3.mp3").write_text("")

    assert found(copies) == []


def test_edits_do_not_make_a_copy(records, found):
    assert found(records(album("a", "z"), Kind.EDITED_EASY)) == []


def test_tracks_that_come_from_several_folders_do_not_make_a_copy(records, found):
    assert found(records({"best of/1.mp3": "x/1.flac", "best of/2.mp3": "y/1.flac"})) == []


def test_a_copied_tree_is_given_once(records, found):
    copies = records(
        album("backup/x/1", "music/x/1") | album("backup/x/2", "music/x/2") | album("backup/y/3", "music/y/3")
    )

    assert found(copies) == [("backup", "music")]


def test_a_file_with_another_hard_link_frees_no_space(records, tmp_path):
    copies = records(album("a", "z"))
    os.link(tmp_path / "a/1.mp3", tmp_path / "seeding.mp3")

    assert space_to_gain_bytes(copies) == 5
