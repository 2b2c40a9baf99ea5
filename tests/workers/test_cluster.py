"""A real Dask scheduler and two worker processes on loopback."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import distributed
import pytest

from acd_core import AcdError, Cluster, Library, LibraryError, Tally, hookimpl
from acd_core.cli.demo_music import compose, sped_up
from acd_core.dataset.build import Recipe, build
from acd_core.storage.catalogue import Catalogue, freezing
from tests.helpers.programs import ROOT, acd, ffmpeg
from tests.helpers.sounds import seconds, write


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", folder / "scheduler.json"]
    commands = [
        ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"],
        ["worker", "--nworkers", "2", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0"],
    ]
    # The workers unpickle this file's plugin.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    with ExitStack() as stack:
        for command in commands:
            options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen([sys.executable, "-m", "dask", *command, *common], process_group=0, **options)
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
        with distributed.Client(scheduler_file=folder / "scheduler.json", set_as_default=False, timeout=60) as client:
            yield client


@pytest.fixture
def address(client):
    client.wait_for_workers(2, timeout=60)
    return client.scheduler.address


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collection").resolve()
    tunes = [compose(500 + number, 12 if number else 40) for number in range(10)]
    for number, tune in enumerate(tunes):
        write(folder / f"{number}.flac", tune)
    ffmpeg(folder / "0.flac", folder / "0.mp3")
    shutil.copy(folder / "1.flac", folder / "1-again.flac")
    write(folder / "2-fast.wav", sped_up(tunes[2], 1.1))
    write(folder / "3-part.wav", seconds(tunes[3], 2, 8))
    return folder


@dataclass
class Crash:
    """Kills the worker that is about to decode one file: once, or every time if there is no `mark` to leave."""

    name: str
    mark: Path | None

    @hookimpl
    def acd_decode(self, path):
        if path.name == self.name and not (self.mark and self.mark.exists()):
            assert distributed.get_worker()
            if self.mark:
                self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    def __hash__(self):
        return id(self)


def test_the_commands_give_the_local_results(tmp_path, collection, address, client):
    def run(db, *options):
        assert acd("index", collection, "--db", db, *options).status == 0
        return [
            acd(*command, "--db", db, "--format", "jsonl", *options * (command[0] != "list")).records
            for command in (["list"], ["match", collection], ["dupes", collection])
        ]

    local = run(tmp_path / "local", "-j", 1)
    with distributed.get_task_stream(client) as tasks:
        remote = run(tmp_path / "remote", "--cluster", address)

    assert remote == local
    assert (len(local[0]), len(local[2])) == (14, 4)
    assert len({task["worker"] for task in tasks.data}) == 2
    assert not any(client.run(lambda dask_worker: [name for name in dask_worker.plugins if "acd" in name]).values())


def test_a_killed_worker_changes_nothing(tmp_path, collection, address):
    def run(name, jobs, plugins):
        results = []
        with Library(tmp_path / name, jobs=jobs, plugins=plugins) as library:
            for step in (library.add, library.match, library.duplicates):
                results.append(step(collection))
                if plugins:
                    # This fails if no worker died.
                    (tmp_path / "mark").unlink()
            return results, library.entries()

    assert run("remote", Cluster(address), [Crash("3-part.wav", tmp_path / "mark")]) == run("local", 1, [])


def test_a_dataset_is_the_same_although_a_worker_is_killed(tmp_path, collection, address, client):
    victims = list(client.run(os.getpid).values())[:1]

    class Killing(Tally):
        def track(self, steps, stage, total):
            for step in steps:
                while victims:
                    os.kill(victims.pop(), signal.SIGKILL)
                yield step

    def contents(name, **options):
        build([collection], out := tmp_path / name, Recipe(n_queries=10), **options)
        return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}

    remote = contents("remote", jobs=Cluster(address), tally=Killing())

    assert (remote == contents("local", jobs=1), victims) == (True, [])
    assert json.loads(next(data for path, data in remote.items() if path.suffix == ".json"))["sources_left_out"] == 4


def test_a_file_that_kills_every_worker_ends_the_run_and_keeps_the_rest(tmp_path, collection, address):
    with Library(tmp_path, jobs=Cluster(address), plugins=[Crash("1.flac", None)]) as library:
        library.add(collection / "0.flac")
        with pytest.raises(AcdError, match="one worker after another"):
            library.add(collection / "1.flac")

        assert [Path(entry.path).name for entry in library.entries()] == ["0.flac"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cluster", "ftp://a:b"], "not the address"),
        (["--cluster", ""], "empty"),
        (["--cluster", "a", "-j", 2], "one"),
    ],
)
def test_wrong_usage_is_explained(tmp_path, music, options, cause):
    result = acd("index", music, "--db", tmp_path, *options)

    assert (result.status, cause in result.stderr) == (2, True)


def test_a_frozen_library_stays_as_it_was_while_it_is_written_to(empty, music):
    def as_another_machine_sees_it():
        with closing(Catalogue(empty.directory, frozen=True).database) as database:
            return database.execute("SELECT count(*) FROM files").fetchone()[0]

    empty.add(music / "tune0.flac")
    with freezing(empty.directory), closing(sqlite3.connect(empty.directory / "library.sqlite")) as other:
        empty.add(music)
        other.execute("PRAGMA wal_checkpoint(PASSIVE)")
        assert as_another_machine_sees_it() == 1
    with freezing(empty.directory):
        assert as_another_machine_sees_it() == 3
    with pytest.raises(LibraryError, match="a disk that all of them share"):
        Catalogue(empty.directory / "elsewhere", frozen=True)


def test_a_second_freeze_waits_for_the_first_without_holding_up_writers(empty, music):
    def freeze():
        with freezing(empty.directory):
            return len(Catalogue(empty.directory, frozen=True).entries())

    with ThreadPoolExecutor() as threads:
        with freezing(empty.directory):
            empty.add(music / "tune0.flac")
            second = threads.submit(freeze)
            empty.add(music)
            assert not second.done()

        assert second.result(timeout=30) == 3


def test_python_exits_with_a_run_unfinished(library, music, address):
    script = "import sys, acd_core; db, address, folder = sys.argv[1:]"
    script += (
        "; matches = acd_core.Library(db, jobs=acd_core.Cluster(address)).match_many(folder); print(next(matches))"
    )
    arguments = [library.directory, address, music]

    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)

    assert (done.returncode, "tune0" in done.stdout, done.stderr) == (0, True, "")
