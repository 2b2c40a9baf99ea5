"""A copy is deleted only if its keeper remains, whatever their names lead to and whenever the run is killed."""

import os
import subprocess
import sys
from itertools import count

import pytest

from acd_core.decoding.sources import File
from acd_core.duplicates.removal import RemovalError, Remover
from tests.helpers.mounts import BIND, OVERLAY, mounted

# This script deletes a and b. It dies without any clean-up after as many renames and deletions as its argument says.
KILLED_SCRIPT = """
import os, sys
from pathlib import Path
from acd_core.duplicates.removal import Remover
from acd_core.decoding.sources import File

n_left = int(sys.argv[1])
def die(event, arguments):
    global n_left
    if event in ("os.rename", "os.remove"):
        n_left -= 1
        if n_left < 0:
            os._exit(9)
sys.addaudithook(die)
Remover(Path("journal")).delete([File.at(Path("music", name)) for name in "ab"], [File.at(Path("music/keeper"))])
"""
# This script tries to delete each of its two arguments, with the other as the keeper.
BOTH_WAYS_SCRIPT = """
import sys
from pathlib import Path
from acd_core.duplicates.removal import RemovalError, Remover
from acd_core.decoding.sources import File

one, other = sys.argv[1:]
for copy, keeper in ((one, other), (other, one)):
    try:
        Remover(Path("journal")).delete([File.at(Path(copy))], [File.at(Path(keeper))])
    except RemovalError as error:
        print(error)
"""


def fill(folder):
    folder.mkdir(parents=True)
    for name in ("a", "b", "keeper"):
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "music")


@pytest.fixture
def recorded():
    return {}


@pytest.fixture
def remover(tmp_path, recorded):
    return Remover(tmp_path / "journal", recorded.__setitem__)


def names(folder):
    return set(os.listdir(folder))


def test_a_copy_is_deleted_and_recorded(remover, folder, recorded):
    remover.delete([File.at(folder / "a")], [File.at(folder / "keeper")])

    assert names(folder) == {"b", "keeper"}
    assert recorded == {folder / "a": None}


@pytest.mark.parametrize("action", ["delete", "prove"])
@pytest.mark.parametrize("keeper", ["view/a", "link"])
def test_a_file_is_never_its_own_keeper(remover, folder, recorded, tmp_path, action, keeper):
    (tmp_path / "view").symlink_to(folder)
    (tmp_path / "link").symlink_to(folder / "a")

    with pytest.raises(RemovalError, match="keeper's own file"):
        getattr(remover, action)([File.at(folder / "b"), File.at(folder / "a")], [File.at(tmp_path / keeper)])

    assert names(folder) == {"a", "b", "keeper"}
    assert recorded == {}


def test_a_mount_that_still_answers_for_a_name_that_has_gone_proves_nothing(remover, folder, monkeypatch):
    monkeypatch.setattr(File, "has_changed", lambda self: False)

    with pytest.raises(RemovalError, match="keeper's own file"):
        remover.delete([File.at(folder / "a")], [File.at(folder / "a")])


@pytest.mark.slow
@pytest.mark.parametrize("mount", [OVERLAY, BIND], ids=["overlay", "bind"])
def test_one_file_through_two_mounts_stays(folder, tmp_path, mount):
    done = mounted(mount, tmp_path, sys.executable, "-c", BOTH_WAYS_SCRIPT, "music/a", "view/a")

    assert done.stdout.count("keeper's own file") == 2
    assert names(folder) == {"a", "b", "keeper"}


@pytest.mark.parametrize("changed", ["a", "keeper"])
def test_a_file_that_was_rewritten_with_the_same_size_and_time_has_changed(remover, folder, changed):
    files = {name: File.at(folder / name) for name in ("a", "keeper")}
    path = folder / changed
    # A disk's clock may tick only every few milliseconds, so the file is rewritten until its change time moves.
    while File.at(path) == files[changed]:
        path.write_text(changed.upper())
        os.utime(path, ns=(0, files[changed].stamp.modified_ns))

    with pytest.raises(RemovalError, match="has changed"):
        remover.delete([files["a"]], [files["keeper"]])

    assert names(folder) == {"a", "b", "keeper"}


def kill_before_step(number, root):
    """Run a deletion that dies before the step with this number. Return False if it finished sooner."""
    return subprocess.run([sys.executable, "-c", KILLED_SCRIPT, str(number)], cwd=root, check=False).returncode != 0


@pytest.mark.slow
def test_after_a_kill_at_any_step_each_copy_is_back_or_recorded_as_deleted(tmp_path):
    outcomes = set()
    for number in count():
        folder = fill(tmp_path / str(number) / "music")
        recorded = {}
        if not kill_before_step(number, folder.parent):
            break

        assert Remover(folder.parent / "journal", recorded.__setitem__).recover() == []
        assert sorted([*names(folder), *(path.name for path in recorded)]) == ["a", "b", "keeper"]
        outcomes.add(len(recorded))

    assert outcomes == {0, 1, 2}


def test_a_copy_waits_aside_while_its_name_is_taken_or_its_disk_is_away(remover, folder, tmp_path):
    kill_before_step(2, tmp_path)
    (folder / "a").write_text("new")
    (aside,) = remover.recover()
    assert aside.read_text() == "a"

    (folder / "a").unlink()
    folder.rename(tmp_path / "away")
    assert aside in remover.recover()

    (tmp_path / "away").rename(folder)
    assert remover.recover() == []
    assert (folder / "a").read_text() == "a"


def test_a_move_that_is_interrupted_is_recorded(remover, folder, recorded):
    with pytest.raises(KeyboardInterrupt), remover.moving(folder / "a", folder / "c"):
        (folder / "a").rename(folder / "c")
        raise KeyboardInterrupt

    assert recorded == {folder / "a": folder / "c"}
