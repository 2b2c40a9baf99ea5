"""A kill, a full disk or a move between drives loses nothing, at whichever moment it comes."""

import errno
import os
import sys
from itertools import count

import pytest

from acd_core.cli import make_app
from tests.cleaning.collection import Collection, contents
from tests.helpers.mounts import BIND, mounted

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")]

# Each of these audit events comes just before a change to a disk.
CHANGES = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.utime", "os.chown")
KILLED = 9


def fill(root):
    """Make an album with a lossy copy, a cover, and an identical copy, which is proven by setting it aside."""
    collection = Collection(root)
    collection.add("best/2.flac", "twin/2.flac", text="the same bytes")
    collection.add("lossy/cover.jpg")
    collection.plan({"lossy/1.mp3": "best/1.flac", "twin/2.flac": "best/2.flac"})
    return collection


def run_with_fault(collection, arguments, fault, n_steps_before, *, between_drives):
    """Run acd in a fork, with a fault at one of its changes to the disk. Return False if it made fewer changes."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == KILLED
    steps = count(-n_steps_before)
    has_failed = False

    def watch(event, details):
        nonlocal has_failed
        if event not in CHANGES or str(collection.root) not in str(details[0]):
            return
        if event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if event == "os.rename" and between_drives and len({"/out/" in str(path) for path in details[:2]}) == 2:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        if next(steps) == 0:
            if fault == "kill":
                os._exit(KILLED)
            has_failed = True
            raise OSError(errno.ENOSPC, "No space left on device")

    try:
        sys.addaudithook(watch)
        make_app("clean")(list(map(str, arguments)), standalone_mode=False)
    finally:
        os._exit(KILLED if has_failed else 0)


@pytest.mark.parametrize("between_drives", [False, True], ids=["one drive", "two drives"])
@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("command", ["clean", "undo"])
def test_after_a_fault_at_any_step_every_file_is_whole_and_comes_back(tmp_path, inside, command, fault, between_drives):
    for number in count():
        collection = fill(tmp_path.resolve() / str(number))
        before = contents(collection.music)
        if command == "undo":
            inside(*collection.clean)
        if not run_with_fault(collection, getattr(collection, command), fault, number, between_drives=between_drives):
            break

        after = list(contents(collection.root).values())
        assert all(after.count(each) >= list(before.values()).count(each) for each in before.values())
        assert contents(collection.music / "best") == {"1.flac": b"best/1.flac", "2.flac": b"the same bytes"}
        # Every second time, the same command first finishes the job.
        if command == "clean" and number % 2:
            inside(*collection.clean)
            assert {"lossy/1.mp3", "twin/2.flac"} <= collection.moved()
            assert not any("(2)" in name for name in collection.moved())
        if (collection.out / ".acd-clean").exists():
            assert inside(*collection.undo).status == 0
        assert contents(collection.music) == before
        assert contents(collection.out) == {}

    assert number > 10


def test_a_real_drive_that_fills_up_keeps_what_fitted_and_gives_it_back(tmp_path):
    collection = Collection(tmp_path.resolve())
    for number in range(5):
        collection.add(f"{number}.mp3", text=str(number) * 100_000)
    collection.plan({f"{number}.mp3": "best.flac" for number in range(5)})
    before = contents(collection.music)
    acd = f"{sys.executable} -m acd_core clean"
    # The drive is filled to its last byte before the undo.
    script = f"{acd} --plan plan.json --to out --yes; ls music; cat /dev/zero > out/filler; {acd} --undo out"

    done = mounted("mkdir -p out && mount -t tmpfs -o size=256k tmpfs out", tmp_path, "sh", "-c", script)

    assert "the disk is full" in done.stderr
    assert "\n2.mp3\n3.mp3\n4.mp3\nbest.flac\n" in done.stdout
    assert "Put back 2 files" in done.stderr
    assert contents(collection.music) == before


def test_a_file_is_not_moved_for_itself_through_another_mount(tmp_path):
    collection = Collection(tmp_path.resolve())
    plan = collection.plan({"a.mp3": "keeper.mp3"})
    collection.add("keeper.mp3", text="a.mp3")
    plan.write_text(collection.plan({"a.mp3": "keeper.mp3"}).read_text().replace("music/keeper.mp3", "view/a.mp3"))

    done = mounted(BIND, tmp_path, sys.executable, "-m", "acd_core", *collection.clean)

    assert "keeper's own file" in done.stderr
    assert (collection.music / "a.mp3").exists()
