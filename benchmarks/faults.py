"""Stops add, remove, merge and upgrade at seeded moments, by kill -9 or a full disk, and checks what is left.

Half of the kills come at a random time, which reaches inside SQLite and Annoy. The rest come just before a random line
of the code that writes, so that its briefest steps are hit too.
"""

import argparse
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import soundfile

from acd_core import AcdError, Library, Tally, check
from acd_core.cli.demo_music import RATE_HZ, compose
from acd_core.excerpts import excerpts
from acd_core.neural import annoy_index, segments
from acd_core.neural.model import shipped_model

# The number of files in all, and the number that the library holds before each job.
N_FILES, N_HELD = 7, 4
WRITING_CODE = ("writer.py", "upgrade.py", "acd_core/segments.py", "annoy_index.py", "catalogue.py")
# With this limit, the job `add` builds no index file, and the job `merge` replaces the one that is there.
segments.MIN_SEGMENT_VECTORS = 32


class AcknowledgingTally(Tally):
    """Writes each file's name to a pipe as soon as the library reports it as read."""

    def __init__(self, pipe: int) -> None:
        super().__init__()
        self.pipe = pipe

    def read(self, name: str, *, damaged: bool = False) -> None:
        os.write(self.pipe, f"{name}\n".encode())


class Trial:
    """A small library, the jobs that change it, and the checks of what a stopped job leaves behind."""

    def __init__(self, folder: Path, db: Path) -> None:
        self.db, self.start, self.model = db, folder / "start", folder / "other.onnx"
        self.tunes = {str(folder / f"{number}.flac"): compose(number, 6) for number in range(N_FILES)}
        for name, tune in self.tunes.items():
            soundfile.write(name, tune, RATE_HZ)
        other = onnx.load_from_string(shipped_model())
        other.doc_string = "another release"
        onnx.save(other, self.model)
        names = list(self.tunes)
        self.held = names[:N_HELD]
        # These are the files that the library holds once each job has finished.
        self.after = {"add": names[:-1], "merge": names, "remove": self.held[::3], "upgrade": self.held}
        with Library(self.start, jobs=1) as library:
            library.add(self.held)
            library.mark_distinct(*self.held[::3])

    def do(self, job: str, tally: Tally) -> None:
        with Library(self.db, jobs=1) as library:
            if job == "upgrade":
                library.upgrade(self.model)
            elif job == "remove":
                library.remove(set(self.held) - set(self.after[job]))
            else:
                library.add(self.after[job], tally=tally)
            tally.read("done")

    def stopped(self, job: str, arm: Callable[[], object]) -> tuple[int, list[str]]:
        """Do `job` on a fresh copy, in a child that calls `arm` first. Return its status and what it acknowledged."""
        shutil.rmtree(self.db, ignore_errors=True)
        shutil.copytree(self.start, self.db)
        ours, theirs = os.pipe()
        if not (child := os.fork()):
            try:
                # Start the decoders, which would otherwise take up most of the moments.
                excerpts(self.held[0], [(0, 1)], RATE_HZ)
                finish = arm()
                self.do(job, AcknowledgingTally(theirs))
                os.write(theirs, f"{finish() if callable(finish) else ''}\n".encode())
                os._exit(0)
            except (AcdError, OSError):
                os._exit(1)
            except BaseException:
                traceback.print_exc()
                os._exit(2)
        os.close(theirs)
        with open(ours) as pipe:
            acknowledged = pipe.read().splitlines()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), acknowledged

    def holds(self) -> tuple[set[str], bool]:
        """Return the library's files and whether it has the new model. Check that a search finds just those files."""
        with Library(self.db, create=False, jobs=1, effort="low") as library:
            names = {entry.path for entry in library.entries()}
            queries = [tune[RATE_HZ:] for tune in self.tunes.values()]
            assert {match.reference for match in library.match(queries, sample_rate_hz=RATE_HZ)} == names
            assert len(library.verdicts()) == 1
            return names, not library.info()["model_is_shipped"]

    def verify(self, job: str, acknowledged: list[str]) -> None:
        """Check that a stopped job lost nothing that it had acknowledged, and that running it again finishes it."""
        finished = set(self.after[job]), job == "upgrade"
        names, is_new = self.holds()
        assert names >= (set(self.held) & finished[0]) | (set(acknowledged) & self.tunes.keys())
        assert "done" not in acknowledged or (names, is_new) == finished
        assert job != "remove" or names in (set(self.held), finished[0])
        self.do(job, Tally())
        assert self.holds() == finished
        checkup = check(self.db, jobs=1)
        assert not checkup.faults + checkup.repairs, checkup
        assert len(list(self.db.glob("engine-*"))) == 1


def kill_before_line(fatal: int) -> Callable[[], str]:
    """Arrange for this process to be killed just before it runs line number `fatal` of the code that writes.

    Return a function that says how many such lines have run so far, and how many seconds have passed.
    """
    n_lines, started_s = 0, time.monotonic()

    def count(frame, event, argument):
        nonlocal n_lines
        if (n_lines := n_lines + (event == "line")) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    # The lines of these functions are not counted. They run often, and either change nothing or act as a single step.
    passed_over = ("_explained", "transaction", "settings", "stamp", "_stamp", "build", "<")
    sys.settrace(
        lambda frame, *_: (
            count
            if frame.f_code.co_filename.endswith(WRITING_CODE) and not frame.f_code.co_name.startswith(passed_over)
            else None
        )
    )
    return lambda: f"{n_lines} {time.monotonic() - started_s}"


def kill_after(delay_s: float) -> None:
    """Arrange for this process to end after a delay. SIGALRM's default action ends it as abruptly as SIGKILL does."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, delay_s)


def leave_room(disk: Path | None, n_bytes: int) -> None:
    """Fill the disk but for `n_bytes`. Without a disk to fill, limit each file of this process to that size."""
    if disk is None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))
    else:
        with (disk / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - n_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--full-disks", type=int, default=60)
    parser.add_argument(
        "--disk", type=Path, help="a file system of about 40 MB to fill; without one, the size of files is limited"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, outcomes = random.Random(arguments.seed), Counter()
    annoy_index._tested()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir=arguments.disk) as place:
        trial = Trial(Path(folder), Path(place, "db"))
        sizes = {job: trial.stopped(job, partial(kill_before_line, -1))[1][-1].split() for job in trial.after}
        while (number := outcomes.total()) < arguments.kills + arguments.full_disks:
            job = list(trial.after)[number % len(trial.after)]
            if number >= arguments.kills:
                most_bytes = 1.5e7 if job == "upgrade" else 3e5
                fault, arm = "full disk", partial(leave_room, arguments.disk, int(most_bytes * rng.random() ** 2))
            elif number // len(trial.after) % 2:
                fault, arm = "kill at a time", partial(kill_after, rng.uniform(1e-4, float(sizes[job][1])))
            else:
                fault, arm = "kill at a line", partial(kill_before_line, rng.randint(1, int(sizes[job][0])))
            status, acknowledged = trial.stopped(job, arm)
            if arguments.disk:
                (arguments.disk / "ballast").unlink(missing_ok=True)
            # A job that was over before its fault came does not count.
            if status:
                try:
                    assert status in ((1,) if fault == "full disk" else (-signal.SIGKILL, -signal.SIGALRM)), status
                    trial.verify(job, acknowledged)
                except BaseException:
                    print(f"failed after {job} with {arm}", file=sys.stderr)
                    raise
                outcomes[fault, job] += 1
    for outcome, number in sorted(outcomes.items()):
        print(f"{number:4}", *outcome, sep="  ")
    print(f"All {outcomes.total()} libraries opened, held what was acknowledged, and were finished by a rerun")


if __name__ == "__main__":
    main()
