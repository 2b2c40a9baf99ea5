"""`--jobs` and Ctrl-C in `beet acd-dupes`, with real beets in this process."""

import shutil
from collections import defaultdict

import beets
import pytest
from beets import ui
from beets.library import Item, Library
from beets.plugins import BeetsPlugin

import acd_core
from acd_core.cli.console import ShownTally
from acd_core.cli.demo_music import compose
from beetsplug.acd import AcdPlugin, removing
from tests.helpers.programs import Result
from tests.helpers.sounds import write


@pytest.fixture
def copies(tmp_path):
    """Four files with the same samples. The first is imported first, so it is the keeper."""
    keeper = write(tmp_path / "music/0.flac", compose(300, 6))
    return [keeper, *(shutil.copy(keeper, tmp_path / f"music/{number}.flac") for number in (1, 2, 3))]


@pytest.fixture
def dupes(copies, tmp_path, monkeypatch, capsys):
    """Run `beet acd-dupes` on a library of `copies`."""
    monkeypatch.setenv("BEETSDIR", str(tmp_path))
    # A plugin registers its listeners with the class, where they would outlast the test.
    monkeypatch.setattr(BeetsPlugin, "listeners", defaultdict(list))
    monkeypatch.setattr(BeetsPlugin, "_raw_listeners", defaultdict(list))
    beets.config.clear()
    beets.config.read()
    lib = Library(tmp_path / "library.db", str(tmp_path / "music"))
    for path in copies:
        lib.add(Item.from_path(path))

    def run(*arguments):
        (command,) = AcdPlugin().commands()
        command.root_parser = ui.SubcommandsOptionParser()
        status = 0
        try:
            command.func(lib, *command.parser.parse_args(list(arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    yield run
    lib._close()


def interrupt(monkeypatch, owner, name, *, after_calls):
    """Make a function work `after_calls` times, and then raise what Ctrl-C raises."""
    real = getattr(owner, name)
    calls = []

    def interrupted(*arguments, **options):
        if len(calls) == after_calls:
            raise KeyboardInterrupt
        calls.append(arguments)
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


def test_jobs_limits_the_processes_of_the_search(dupes, monkeypatch):
    used = []
    monkeypatch.setattr(acd_core.Library, "duplicates", lambda index, *_, **__: used.append(index.jobs) or [])

    dupes()
    dupes("--jobs", "3")

    assert used == [None, 3]


def test_no_jobs_at_all_is_wrong_usage(dupes):
    result = dupes("-j", "0")

    assert result.status == 2
    assert "1 or more" in result.stderr


@pytest.mark.slow
def test_an_interrupted_search_says_what_was_read(dupes, monkeypatch):
    interrupt(monkeypatch, ShownTally, "read", after_calls=2)

    result = dupes()

    assert result.status == 130
    assert result.stderr.startswith("Interrupted: 2 files read, 0 failed.")


@pytest.mark.parametrize(("flag", "step", "outcome"), [("-d", "delete", "deleted"), ("-maside", "move_track", "moved")])
def test_an_interrupted_action_names_what_is_already_done(dupes, copies, monkeypatch, tmp_path, flag, step, outcome):
    monkeypatch.chdir(tmp_path)
    interrupt(monkeypatch, removing, step, after_calls=1)

    result = dupes(flag, "--yes")

    assert result.status == 130
    assert [path.exists() for path in copies] == [True, False, True, True]
    assert result.stderr.splitlines()[1:3] == [
        f"Already {outcome}: {copies[1]}",
        f"Done with 1 of 3, and stopped part of the way through {copies[2]}",
    ]


def test_an_interrupted_question_changes_nothing(dupes, copies, monkeypatch):
    interrupt(monkeypatch, ui, "input_options", after_calls=0)

    result = dupes("-d")

    assert result.status == 130
    assert "Nothing was changed" in result.stderr
    assert all(path.exists() for path in copies)


def test_a_mistyped_query_is_not_said_to_have_no_groups(dupes):
    assert dupes("title:nonesuch").stderr == "No track matches the query\n4 files read, 0 failed\n"
