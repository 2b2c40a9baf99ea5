"""Work on a cluster gives the same results as local work. The tests start a real Dask scheduler and two workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import distributed
import pytest

from acd_core import AcdError, Cluster, Library, Tally, hookimpl
from acd_core.cli.demo_music import compose, sped_up
from acd_core.dataset.build import Recipe, build
from tests.helpers.programs import ROOT, acd, ffmpeg
from tests.helpers.sounds import seconds, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", folder / "scheduler.json"]
    commands = [
        ["scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0"],
        ["worker", "--nworkers", "2", "--nthreads", "1", "--dashboard-address", "127.0.0.1:0"],
    ]
    # The workers must be able to import this file, to unpickle the plugin that it defines.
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


@dataclass(eq=False)
class KillWorker:
    """A plugin that kills the worker which is about to decode the file called `name`.

    With a `marker`, it creates that file and kills no more while the file exists. Without one, it kills every time.
    """

    name: str
    marker: Path | None

    @hookimpl
    def acd_decode(self, path):
        if path.name == self.name and not (self.marker and self.marker.exists()):
            # This raises an error outside a worker, so the test's own process is never killed.
            assert distributed.get_worker()
            if self.marker:
                self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_the_commands_give_the_local_results(tmp_path, collection, address, client):
    def run(db, *options):
        assert acd("index", collection, "--db", db, *options).status == 0
        output = ("--db", db, "--format", "jsonl")
        return {
            "list": acd("list", *output).records,
            "match": acd("match", collection, *output, *options).records,
            "dupes": acd("dupes", collection, *output, *options).records,
        }

    local = run(tmp_path / "local", "-j", 1)
    with distributed.get_task_stream(client) as tasks:
        remote = run(tmp_path / "remote", "--cluster", address)

    assert remote == local
    assert len(local["list"]) == 14
    assert len(local["dupes"]) == 4
    assert len({task["worker"] for task in tasks.data}) == 2
    jobs_left = client.run(lambda dask_worker: [name for name in dask_worker.plugins if "acd" in name])
    assert not any(jobs_left.values())


def test_a_killed_worker_changes_nothing(tmp_path, collection, address):
    marker = tmp_path / "killed"

    def run(name, jobs, plugins):
        results = []
        with Library(tmp_path / name, jobs=jobs, plugins=plugins) as library:
            for step in (library.add, library.match, library.duplicates):
                results.append(step(collection))
                if plugins:
                    # This fails if no worker was killed, and lets the next step kill another.
                    marker.unlink()
            return results, library.entries()

    assert run("remote", Cluster(address), [KillWorker("3-part.wav", marker)]) == run("local", 1, [])


def test_a_dataset_is_the_same_although_a_worker_is_killed(tmp_path, collection, address, client):
    pids_to_kill = list(client.run(os.getpid).values())[:1]

    class KillingTally(Tally):
        """Kills one worker as soon as the first result has arrived."""

        def track(self, steps, stage, total):
            for step in steps:
                if pids_to_kill:
                    os.kill(pids_to_kill.pop(), signal.SIGKILL)
                yield step

    def contents(name, **options):
        out = tmp_path / name
        build([collection], out, Recipe(n_queries=10), **options)
        return {path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()}

    remote = contents("remote", jobs=Cluster(address), tally=KillingTally())

    assert pids_to_kill == []
    assert remote == contents("local", jobs=1)
    assert json.loads(remote[Path("dataset.json")])["sources_left_out"] == 4


def test_a_file_that_kills_every_worker_ends_the_run_and_keeps_the_rest(tmp_path, collection, address):
    with Library(tmp_path, jobs=Cluster(address), plugins=[KillWorker("1.flac", marker=None)]) as library:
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

    assert result.status == 2
    assert cause in result.stderr


def test_python_exits_with_a_run_unfinished(library, music, address):
    script = """
import sys, acd_core
db, address, folder = sys.argv[1:]
matches = acd_core.Library(db, jobs=acd_core.Cluster(address)).match_many(folder)
print(next(matches))
"""
    arguments = [library.directory, address, music]

    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)

    assert done.returncode == 0
    assert "tune0" in done.stdout
    assert done.stderr == ""
