"""The help of every command, including those of plugins."""

import re
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer

from acd_core import hookimpl
from acd_core.cli import help_pages, make_app
from acd_core.plugins import installed_plugins


def command_lines(command, words=()):
    """Yield the words that lead to `command` and to each command under it."""
    yield words
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_lines(subcommand, (*words, name))


def commands_by_heading(page):
    panels = re.findall(r"╭─ (.*?) ─+╮\n(.*?)╰", page, re.DOTALL)
    return {heading: re.findall(r"^│ (\S+)", rows, re.MULTILINE) for heading, rows in panels if heading != "Options"}


@pytest.fixture
def outside_plugin():
    """Install a plugin that knows nothing of headings or plain wording, but for one command with its own heading."""

    @hookimpl
    def acd_commands(app):
        @app.command()
        def peaks(files: list[Path], count: int = 1, gain: float = 1, label: str = "", loud: bool = False): ...

        @app.command(rich_help_panel="Play")
        def play(): ...

    @hookimpl
    def acd_formats():
        return {"playlist": lambda matches, length_s: ""}

    plugin = SimpleNamespace(acd_commands=acd_commands, acd_formats=acd_formats)
    installed_plugins().register(plugin, "outside")
    yield
    installed_plugins().unregister(name="outside")


def test_the_version_is_the_installed_one(inside):
    assert inside("--version").stdout == f"acd {version('audio-copy-detection')}\n"


def test_every_bundled_command_is_under_a_task_heading(inside):
    shown = commands_by_heading(inside("--help").stdout)

    assert list(shown.items()) == [(heading, list(names)) for heading, names in help_pages.HEADINGS.items()]


def test_an_outside_plugins_commands_come_last_or_under_their_own_heading(inside, outside_plugin):
    shown = list(commands_by_heading(inside("--help").stdout).items())

    assert shown[-2:] == [(help_pages.OTHER_HEADING, ["peaks"]), ("Play", ["play"])]


def test_no_help_shows_a_python_type(outside_plugin, capsys):
    program = typer.main.get_command(make_app())
    every = list(command_lines(program))
    assert {("peaks",), ("spoof", "train"), ("dataset", "build")} < set(every)

    for words in every:
        program([*words, "--help"], standalone_mode=False)
        page = capsys.readouterr().out

        assert "Usage:" in page, words
        assert re.findall(r"<[a-zA-Z]\S*|\blist\[|\b(?:bool|int|float|str)\b|[{}]", page) == [], words


def test_values_are_named_in_plain_words(inside, outside_plugin):
    page = " ".join(inside("peaks", "--help").stdout.split())

    for expected in ("peaks [OPTIONS] FILES...", "--count N", "--gain NUMBER", "--label TEXT", "--no-loud [default"):
        assert expected in page


@pytest.mark.parametrize(
    ("command", "formats"),
    [
        ("match", "table jsonl csv chapters vtt mute cut cut-video playlist"),
        ("stream", "table jsonl csv chapters vtt mute cut cut-video playlist"),
        ("dupes", "table jsonl csv"),
        ("score", "table json jsonl csv"),
    ],
)
def test_the_help_names_every_format(inside, outside_plugin, command, formats):
    (row,) = re.findall(r"│ --format(.*?)│ --", inside(command, "--help").stdout, re.DOTALL)

    assert set(formats.split()) <= set(re.findall(r"[\w-]+", row))
