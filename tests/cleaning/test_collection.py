"""From a search of real audio to reclaimed space, and back."""

import os
import shutil

import numpy as np
import pytest

from acd_core import Library
from acd_core.cli.demo_music import compose
from tests.cleaning.collection import contents
from tests.helpers.programs import ffmpeg
from tests.helpers.sounds import hum, write

pytestmark = pytest.mark.slow


@pytest.fixture
def music(tmp_path, monkeypatch):
    """A folder `music` with an album of two tracks, in the current folder, for a user who has no library yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACD_DB", str(tmp_path / "default"))
    for number in (1, 2):
        write(tmp_path / f"music/album/{number}.flac", compose(300 + number, 8))
    return tmp_path / "music"


def test_only_the_removable_copies_go(music, inside):
    (music / "lossy").mkdir()
    for number in (1, 2):
        ffmpeg(music / f"album/{number}.flac", music / f"lossy/{number}.mp3", "-b:a", "160k")
    ffmpeg(music / "album/2.flac", music / "with lyrics.mp3", "-b:a", "160k", "-metadata", "lyrics=la")
    write(music / "longer.flac", np.concatenate([compose(301, 8), hum(0, 0.3)]))
    before = contents(music)

    listing = inside("dupes", "music", "--db", "db")
    inside("clean", "music", "--db", "db", "--to", "out", "--yes")

    n_bytes = len(before["lossy/1.mp3"]) + len(before["lossy/2.mp3"])
    assert (
        f"music/lossy/ is a copy of music/album/  (2 files, {n_bytes / 1000:.1f} kB, all removable)" in listing.stdout
    )
    assert f"2 removable copies: `acd clean` can free {n_bytes / 1000:.1f} kB" in listing.stderr
    assert set(contents("out/music")) == {"lossy/1.mp3", "lossy/2.mp3"}
    with Library("db") as library:
        assert library.missing() == []
    inside("clean", "--undo", "out")
    assert contents(music) == before


def test_an_album_that_is_held_twice_is_kept_in_one_folder(music, inside):
    shutil.copytree(music / "album", music / "again")
    for year, name in enumerate(["again/1.flac", "album/1.flac", "album/2.flac", "again/2.flac"]):
        os.utime(music / name, (0, year * 3e7))

    inside("clean", "music", "--to", "out", "--yes")

    assert set(contents(music)) == {"again/1.flac", "again/2.flac"}


def test_of_two_equal_copies_the_protected_one_is_kept(music, inside):
    (music / "archive").mkdir()
    shutil.copy(music / "album/1.flac", music / "archive")

    inside("clean", "music", "--protect", "music/archive", "--to", "out", "--yes")

    assert set(contents(music)) == {"archive/1.flac", "album/2.flac"}


def test_the_default_library_is_used_only_for_paths_that_it_holds(music, inside):
    inside("index", "music/album")
    write(music / "new/3.flac", compose(303, 8))

    assert "2 unchanged" in inside("clean", "music/album").stderr
    assert "1 file read" in inside("clean", "music/new").stderr
    assert inside("list").stderr == "2 files\n"


def test_a_tag_that_is_added_between_two_runs_is_not_lost(music, inside):
    from mediafile import MediaFile

    ffmpeg(music / "album/1.flac", music / "copy.mp3", "-b:a", "160k")
    assert "1 copy" in inside("clean", "music", "--db", "db").stdout
    file = MediaFile(music / "copy.mp3")
    file.lyrics = "la"
    file.save()

    assert "nothing to move" in inside("clean", "music", "--db", "db").stderr


def test_an_album_is_not_broken_up_for_an_older_and_larger_heap(music, inside):
    for number, name in enumerate("abc"):
        write(music / f"downloads/{name}.flac", hum(number))
    os.utime(shutil.copy(music / "album/1.flac", music / "downloads"), (0, 0))

    inside("clean", "music", "--to", "out", "--yes")

    assert set(contents("out/music")) == {"downloads/1.flac"}


def test_of_two_equal_copies_the_one_with_a_cue_sheet_is_kept(music, inside):
    shutil.copy(music / "album/1.flac", music / "rip.flac")
    (music / "rip.cue").write_text('FILE "rip.flac" WAVE')

    inside("clean", "music", "--to", "out", "--yes")

    assert set(contents("out/music")) == {"album/1.flac"}
