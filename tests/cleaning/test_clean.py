"""`acd clean` moves only what it has shown, and can put all of it back."""

import json
import os
import pty
import shutil
from pathlib import Path

import pytest

from acd_core import InputError, Tally, UsageError
from acd_core.decoding.sources import gather
from acd_core.plugins import installed_plugins
from tests.cleaning.collection import contents
from tests.helpers.programs import ROOT, acd

ALBUM = {"lossy/1.mp3": "best/1.flac", "lossy/2.mp3": "best/2.flac"}


def test_copies_move_under_their_own_folders_and_come_back(collection, inside):
    odd_name = os.fsdecode(b"odd/caf\xe9 \n.mp3")
    collection.plan(ALBUM | {odd_name: "best/1.flac"})
    before = contents(collection.music)
    modified_ns = (collection.music / "lossy/1.mp3").stat().st_mtime_ns

    assert inside(*collection.clean).status == 0
    assert collection.moved() == {*ALBUM, odd_name}
    assert os.listdir(collection.music) == ["best"]

    assert inside(*collection.undo).status == 0
    assert contents(collection.music) == before
    assert (collection.music / "lossy/1.mp3").stat().st_mtime_ns == modified_ns
    assert os.listdir(collection.out) == []


def test_without_a_terminal_it_only_previews(collection, inside, monkeypatch):
    collection.plan(ALBUM)
    monkeypatch.chdir(collection.root)

    result = inside(*collection.clean[:-1])

    assert "music/lossy/1.mp3  (11 bytes)\n    your choice; keeping music/best/1.flac\n" in result.stdout
    assert result.stdout.endswith("To move to out: 2 copies, 22 bytes\n")
    assert not collection.out.exists()


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "moved"), [("y", set(ALBUM)), ("", set())])
def test_on_a_terminal_it_asks(collection, answer, moved):
    collection.plan(ALBUM)
    ours, terminal = pty.openpty()
    os.write(ours, f"{answer}\n".encode())

    result = acd(*collection.clean[:-1], stdin=terminal)

    assert "Go ahead?" in result.stderr
    assert collection.moved() == moved


@pytest.mark.slow
def test_the_trash_gets_the_copies_with_the_records_to_restore_them(collection):
    collection.plan(ALBUM)
    environment = os.environ | {"HOME": str(collection.root), "XDG_DATA_HOME": "", "XDG_STATE_HOME": ""}
    del environment["XDG_DATA_HOME"]

    acd("clean", "--plan", collection.plan_file, "--trash", "--yes", env=environment)

    trash = collection.root / ".local/share/Trash"
    assert set(contents(trash)) == {"files/1.mp3", "files/2.mp3", "info/1.mp3.trashinfo", "info/2.mp3.trashinfo"}
    assert set(contents(collection.music)) == set(ALBUM.values())


@pytest.mark.parametrize("name", ["music/lossy", "link", "music/shelf"])
def test_a_protected_folder_is_untouched_under_any_of_its_names(collection, inside, name):
    collection.plan(ALBUM | {"other.mp3": "best/1.flac"})
    (collection.root / "link").symlink_to(collection.music / "lossy")
    (collection.music / "shelf").mkdir()
    (collection.root / "far").mkdir()
    (collection.music / "shelf/far").symlink_to(collection.root / "far")
    (collection.root / "far/album").symlink_to(collection.music / "lossy")

    result = inside(*collection.clean, "--protect", collection.root / name)

    assert collection.moved() == {"other.mp3"}
    assert "1.mp3 stays: it is in a protected folder" in result.stdout


def test_a_mistyped_protected_folder_stops_the_run(collection, inside):
    collection.plan(ALBUM)

    with pytest.raises(UsageError, match="no such folder"):
        inside(*collection.clean, "--protect", collection.music / "losy")


def test_covers_cue_sheets_and_lyrics_go_only_with_the_last_of_their_audio(collection, inside):
    companions = {"lossy/Folder.JPG", "lossy/a.cue", "lossy/1.lrc", "lossy/2.txt"}
    collection.add(*companions, "lossy/back garden.jpg", "lossy/notes.txt", "lossy/game.bin", "best/3.lrc")
    collection.add("lossy/game.cue", text='FILE "game.bin" BINARY')
    collection.plan({"lossy/1.mp3": "best/1.flac"})
    collection.add("lossy/2.mp3")

    assert "lossy incomplete: it loses 1 of its 2 tracks" in inside(*collection.clean).stdout
    assert collection.moved() == {"lossy/1.mp3"}

    collection.plan({"lossy/2.mp3": "best/2.flac"})

    assert "a lyrics file, whose audio all goes; the keepers have no such file" in inside(*collection.clean).stdout
    assert collection.moved() == {*ALBUM, *companions}


def test_the_cover_above_an_albums_discs_goes_with_the_last_disc(collection, inside):
    collection.add("set/front cover.png")
    collection.plan({"set/CD1/1.mp3": "best/1.flac", "set/CD2/1.mp3": "best/2.flac"})

    inside(*collection.clean)

    assert os.listdir(collection.music) == ["best"]


def test_a_cover_stays_for_audio_in_a_subfolder(collection, inside):
    collection.add("lossy/cover.jpg", "lossy/bonus/3.mp3")
    collection.plan(ALBUM)

    inside(*collection.clean)

    assert collection.moved() == set(ALBUM)


def test_a_track_that_one_folder_holds_twice_leaves_no_gap(collection, inside):
    collection.plan({"best/1 (1).flac": "best/1.flac"})

    assert "incomplete" not in inside(*collection.clean).stdout


def test_a_copy_that_a_link_leads_to_stays(collection, inside):
    collection.plan(ALBUM)
    (collection.music / "favourite.mp3").symlink_to("lossy/1.mp3")

    inside(*collection.clean)

    assert collection.moved() == {"lossy/2.mp3"}


def test_neither_a_move_nor_an_undo_overwrites_anything(collection, inside):
    for text in ("first", "second"):
        collection.add("a.mp3", text=text)
        collection.plan({"a.mp3": "a.flac"})
        inside(*collection.clean)
    collection.add("a.mp3", text="third")

    result = inside(*collection.undo)

    assert result.status == 1
    assert "another file has its name" in result.stderr
    assert contents(collection.out / "music") == {"a.mp3": b"first", "a (2).mp3": b"second"}
    assert (collection.music / "a.mp3").read_text() == "third"


def test_an_undo_does_not_take_a_link_to_the_held_file_for_the_original(collection, inside):
    collection.plan({"a.mp3": "a.flac"})
    inside(*collection.clean)
    (collection.music / "a.mp3").symlink_to(collection.out / "music/a.mp3")

    assert inside(*collection.undo).status == 1
    assert (collection.music / "a.mp3").read_text() == "a.mp3"


def test_an_undo_waits_for_a_drive_that_is_not_mounted(collection, inside, monkeypatch):
    collection.plan(ALBUM)
    is_mount = os.path.ismount
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: path == str(collection.music) or is_mount(path))
        inside(*collection.clean)

    assert "is not mounted" in inside(*collection.undo).stderr
    assert collection.moved() == set(ALBUM)


def test_a_plan_can_be_applied_again_after_an_undo(collection, inside):
    collection.plan(ALBUM)
    inside(*collection.clean)
    assert "2 files of the plan had gone already" in inside(*collection.clean).stderr
    inside(*collection.undo)

    inside(*collection.clean)

    assert collection.moved() == set(ALBUM)


@pytest.mark.parametrize("changed", ["lossy/1.mp3", "best/2.flac"])
def test_a_plan_is_refused_if_a_file_has_changed_even_with_its_size_and_time_kept(collection, inside, changed):
    collection.plan(ALBUM)
    path = collection.music / changed
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_text(changed.upper())
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    with pytest.raises(InputError, match=f"changed or gone.*\n.*{changed}"):
        inside(*collection.clean)

    assert not collection.out.exists()


@pytest.mark.parametrize("keeper_of", [{"a": "b", "b": "a"}, {"a": "b", "b": "c"}, {"a": "a"}, {"a": "x/../a"}])
def test_a_plan_is_refused_if_a_keeper_would_not_stay(collection, inside, keeper_of):
    collection.add("x/other")
    collection.plan(keeper_of)

    with pytest.raises(InputError, match="removes the keepers"):
        inside(*collection.clean)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_that_an_editor_has_saved_again_still_works(collection, inside, encoding):
    plan = collection.plan({"é.mp3": "é.flac"})
    plan.write_text(json.dumps(json.loads(plan.read_text()), ensure_ascii=False, indent=2), encoding, newline="\r\n")

    inside(*collection.clean)

    assert collection.moved() == {"é.mp3"}


@pytest.mark.parametrize("text", ["", "<html>", "[]", '{"acd_plan": 1}', "[" * 100_000], ids=range(5))
def test_another_file_is_not_taken_for_a_plan(collection, inside, text):
    collection.plan_file.write_text(text)

    with pytest.raises(InputError, match="is not a plan"):
        inside(*collection.clean)


@pytest.mark.parametrize("folder", ["music", ".", "music/best", "elsewhere", "backup"])
def test_the_copies_cannot_go_among_files_that_must_stay(collection, inside, folder):
    collection.add("../elsewhere/song.mp3", "../backup/safe/notes.txt")
    collection.plan(ALBUM, protect=[str(collection.root / "backup/safe")])

    with pytest.raises(UsageError, match="the copies cannot go"):
        inside("clean", "--plan", collection.plan_file, "--to", collection.root / folder, "--yes")


def test_no_copy_goes_in_favour_of_a_discarded_file(collection, inside):
    collection.plan({"a.mp3": ".Trash-1000/files/a.flac"})

    assert "its keeper has been discarded" in inside(*collection.clean).stdout
    assert collection.moved() == set()


def test_an_undo_that_misses_renamed_files_can_be_tried_again(collection, inside):
    collection.plan(ALBUM)
    inside(*collection.clean)
    renamed = (collection.out / "music").rename(collection.out / "renamed")
    assert inside(*collection.undo).status == 1

    renamed.rename(collection.out / "music")

    assert inside(*collection.undo).stderr == "Put back 2 files\n"


def test_discarded_files_are_searched_only_if_they_are_named(collection, inside):
    collection.out = collection.music / "out"
    collection.plan({"a.mp3": "a.flac"})
    collection.add(".Trash-1000/files/b.mp3", ".local/share/Trash/files/c.mp3", "Trash/d.mp3")
    inside(*collection.clean)

    def found(folder):
        return {file.path.name for file in gather(folder, installed_plugins(), Tally())}

    assert found(collection.music) == {"a.flac", "d.mp3"}
    assert found(collection.out) == {"a.mp3"}


def test_a_holding_folder_of_format_1_can_be_undone(collection, inside):
    shutil.copytree(ROOT / "tests/cleaning/stored/holding-folder-format-1", collection.out)
    moves = collection.out / ".acd-clean/moves.json"
    moves.write_text(moves.read_text().replace("/home/me", str(collection.root)))

    assert inside(*collection.undo).status == 0
    assert contents(collection.music) == {"album/1.lrc": b"[00:01.00]la\n"}


def test_a_plan_of_format_1_can_be_applied(collection, inside):
    collection.add("a.mp3", "a.flac")
    saved = Path(ROOT, "tests/cleaning/stored/plan-format-1.json").read_text()
    collection.plan_file.write_text(saved.replace("/home/me", str(collection.root)))

    inside(*collection.clean)

    assert collection.moved() == {"a.mp3"}
