"""Albums, through the real `beet` command."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from acd_core.cli.demo_music import compose
from tests.helpers.beet_command import album, tagged
from tests.helpers.pairs_of_copies import encoded, music, save

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def songs():
    return [compose(200 + number, 12) for number in range(6)]


def test_an_albums_last_track_stays_with_its_cover_and_fields_until_they_are_merged(bare, tmp_path, songs):
    album(tmp_path / "in/Best", songs[:2])
    album(tmp_path / "in/Lossy", songs[:2], "mp3", "-b:a", "128k")
    bare("import", "-A", tmp_path / "in")
    (cover := bare.home / "music/Demo/Lossy/cover.jpg").write_text("picture")
    bare("modify", "-ayMI", "album:Lossy", f"artpath={cover}", "shelf=3")

    assert "its keeper lacks a cover and the field shelf" in bare.dupes("-d", "--yes").stdout
    assert bare.files("music/Demo/Lossy") == {"02 Lossy2.mp3", "cover.jpg"}

    bare.dupes("-M", "-d", "--yes")
    assert bare.listed("$album $shelf", "-a") == {"Best 3"}
    assert [path.parent.name for path in bare.home.rglob("cover.jpg")] == ["Best"]


def test_albums_go_only_if_the_keeper_has_every_track(bare, tmp_path, songs):
    album(tmp_path / "in/Best", songs[:4])
    album(tmp_path / "in/Lossy", songs[:4], "mp3", "-b:a", "128k")
    # At ffmpeg's default quality (40 kbps here), one of these counts as an edit.
    album(tmp_path / "in/Bonus", [*songs[:2], songs[4]], "ogg", "-q:a", "8")
    album(tmp_path / "in/Other", [songs[0], songs[5], compose(1, 12)], "mp3", "-b:a", "128k")
    bare("import", "-A", tmp_path / "in")
    (cover := bare.home / "music/cover.jpg").write_bytes(b"one cover for all")
    bare("modify", "-ayWM", f"artpath={cover}")

    shown = bare.dupes("-a", "-F", "-d", "--yes", "-f", "$album $acd_kind").stdout

    assert set(shown.splitlines()[:3]) == {"Best keeper", "Lossy near-exact", "Bonus partial"}
    assert bare.listed("$album", "-a") == {"Best", "Bonus", "Other"}
    assert cover.exists()

    bare.dupes("-a", "-M", "-d", "--yes")

    assert bare.listed("$title", "album:Best") == {"Best1", "Best2", "Best3", "Best4", "Bonus3"}
    assert {Path(path).name for path in bare.listed("$path")} | {"cover.jpg"} == bare.files()
    assert bare.listed("$album", "-a") == {"Best", "Other"}


@pytest.mark.parametrize("better", [("flac",), ("mp3", "-b:a", "160k")])
def test_a_better_album_is_not_deleted_for_a_longer_one(bare, tmp_path, songs, better):
    album(tmp_path / "in/Plain", songs[:2], *better)
    album(tmp_path / "in/Deluxe", songs[:3], "mp3", "-b:a", "96k")
    bare("import", "-A", tmp_path / "in")

    assert "left alone: its keeper falls short" in bare.dupes("-a", "-d", "--yes").stdout
    assert len(bare.files()) == 5


def test_merging_albums_overwrites_nothing_and_outlasts_an_update(bare, tmp_path, songs):
    album(tmp_path / "in/Best", songs[:3])
    for name in ("Bonus", "Again"):
        album(tmp_path / "in" / name, [*songs[:2], songs[4]], "mp3", "-b:a", "128k", lyrics="la", catalognum="X1")
    bare("import", "-A", tmp_path / "in")
    (own := bare.home / "music/Demo/Best/cover.jpg").write_text("own")
    (other := bare.home / "music/Demo/Again/cover.jpg").write_text("other")
    bare("modify", "-ayM", "album:Again", f"artpath={other}", "rating=1")
    bare("modify", "-yM", "title:Best1", "rating=5")

    shown = bare.dupes("-a", "-M", "-o", "backup", "-d", "--yes").stdout
    bare.dupes("-a", "-M", "-d", "--yes")
    bare("update")

    assert f"{other} (the cover)" in shown
    assert own.read_text() == "own"
    assert "cover.jpg" in bare.files("backup")
    assert bare.listed("$album $lyrics $rating $catalognum", "title:Best1") == {"Best la 5 "}
    assert bare.listed("$album") == {"Best"}
    assert len(bare.listed("$path")) == 4


def test_a_folder_that_also_holds_the_keeper_is_not_listed_for_piping(bare, tmp_path, songs):
    album(tmp_path / "in/Best", songs[:2])
    for path in album(tmp_path / "in/Lossy", songs[:2], "mp3", "-b:a", "128k").iterdir():
        shutil.move(path, tmp_path / "in/Best")
    bare("import", "-AC", "--group-albums", tmp_path / "in")
    bare.configure(tiebreak={"albums": ["format:MP3"], "items": None}, tag=None)

    assert bare.dupes("-a", "-p").stdout == ""
    assert bare.dupes("-a", "-f", "$album").stdout == "Best\n"


def test_equal_copies_are_all_kept_from_one_album(bare, tmp_path, songs):
    for name in ("One", "Two"):
        album(tmp_path / "in" / name, songs[:3])
    bare("import", "-A", tmp_path / "in")
    os.utime(bare.path("Two2"), (1, 1))

    assert "This takes the whole of Demo - Two" in bare.dupes("-d", "--yes").stdout
    assert bare.listed("$title") == {"One1", "One2", "One3"}


def test_an_album_of_flacs_that_were_made_from_mp3s_goes_for_the_real_one(bare, tmp_path):
    for name, steps in (("Fake", ["mp3-128", "flac"]), ("Real", ["flac"])):
        (folder := tmp_path / "in" / name).mkdir(parents=True)
        for number in (1, 2):
            path = encoded(save(tmp_path / "master.wav", music(number)), tmp_path / "in" / f"{name}{number}", *steps)
            tagged(path.rename(folder / path.name), album=name, track=number)
    bare("import", "-A", tmp_path / "in/Fake", tmp_path / "in/Real")

    bare.dupes("-a", "-d", "--yes")

    assert bare.listed("$album") == {"Real"}


def test_an_image_is_a_copy_of_the_album_of_its_tracks(bare, tmp_path, songs):
    album(tmp_path / "in/Tracks", songs[:3])
    album(tmp_path / "in/Image", [np.concatenate(songs[:3])])
    bare("import", "-A", tmp_path / "in")

    assert "Shared passages" in bare.dupes("-d", "--yes").stdout
    assert "an image of 3 tracks" in bare.dupes("-a", "-d", "--yes").stdout
    assert bare.files() == {"01 Tracks1.flac", "02 Tracks2.flac", "03 Tracks3.flac"}
