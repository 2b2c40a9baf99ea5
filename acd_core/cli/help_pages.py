"""Shapes the help of every command, including the commands that plugins add.

Commands are listed under task headings, and the value that an option takes is named in plain words. Left to itself,
typer shows Python's type names, such as `<list[Path]>` and `<bool>`.
"""

import re
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from acd_core.cli.options import ANY_FORMAT_HELP, installed_documents

# The headings of `acd --help` and their commands, in the order in which they are shown.
HEADINGS = {
    "Find and remove copies": ("clean", "dupes", "compare", "match", "distinct", "demo"),
    "Work with timelines": ("stream", "log", "repeats", "sync"),
    "Keep a library to search in": ("index", "list", "info", "remove", "check", "upgrade"),
    "Measure and train": ("dataset", "score", "train", "label", "clap"),
    "Find similar sounds and synthetic speech": ("similar", "similar-train", "similar-score", "spoof"),
}
# Any other command is listed here, unless its plugin names a heading with typer's `rich_help_panel`.
OTHER_HEADING = "Commands from other plugins"

# Maps the words in typer's name for a type to what the help shows. Any other type is shown as TEXT.
_VALUE_NAMES = {"int": "N", "float": "NUMBER", "file": "FILE", "dir": "DIR", "directory": "DIR", "path": "PATH"}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"acd {version('audio-copy-detection')}")
        raise typer.Exit


def program_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Declare the options that come before a command."""


class _PlainHelp:
    """Mixes the plain wording into typer's command and group classes."""

    def format_help(self: Any, ctx: Any, formatter: Any) -> None:
        for parameter in self.get_params(ctx):
            # A metavar would not be enough: typer shows an argument's type beside its metavar.
            parameter.display_type_rich = partial(_value_name, parameter)
            if isinstance(parameter, TyperArgument):
                parameter.metavar = _argument_name(parameter)
            elif parameter.help == ANY_FORMAT_HELP and (documents := installed_documents()):
                parameter.help += f" The documents are {', '.join(documents)}."
        super().format_help(ctx, formatter)  # type: ignore[misc]

    def collect_usage_pieces(self: Any, ctx: Any) -> list[str]:
        arguments = [_argument_name(each) for each in self.params if isinstance(each, TyperArgument)]
        subcommand = [self.subcommand_metavar] if isinstance(self, TyperGroup) else []
        return ["[OPTIONS]", *arguments, *subcommand]


class _Command(_PlainHelp, TyperCommand):
    pass


class _Group(_PlainHelp, TyperGroup):
    pass


class Program(_Group):
    """The top-level command, which lists the others under `HEADINGS`."""

    def list_commands(self, ctx: Any) -> list[str]:
        placed = [name for names in HEADINGS.values() for name in names if name in self.commands]
        return placed + [name for name in self.commands if name not in placed]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        heading_of = {name: heading for heading, names in HEADINGS.items() for name in names}
        for name, command in self.commands.items():
            if isinstance(command, TyperCommand | TyperGroup) and not isinstance(command.rich_help_panel, str):
                command.rich_help_panel = heading_of.get(name, OTHER_HEADING)
        super().format_help(ctx, formatter)


def use_plain_help(app: typer.Typer) -> None:
    """Give the plain wording to every command under `app`, except those that bring a class of their own."""
    for command in app.registered_commands:
        if command.cls in (None, TyperCommand):
            command.cls = _Command
    for group in app.registered_groups:
        if group.typer_instance is not None:
            # An unset class is a placeholder object, which is false.
            if not group.cls and not group.typer_instance.info.cls:
                group.cls = _Group
            use_plain_help(group.typer_instance)


def _argument_name(argument: TyperArgument) -> str:
    """Name an argument as usage lines do: PATH, or [PATH] if it is optional, with "..." if it can be repeated."""
    name = (argument.metavar or str(argument.name).upper()).strip("[].")
    if not argument.required:
        name = f"[{name}]"
    return name if argument.nargs == 1 else f"{name}..."


def _value_name(parameter: TyperArgument | TyperOption, ctx: Any) -> str | None:
    """Name the value that a parameter takes, or return None for a flag or an argument that its own name explains."""
    is_option = isinstance(parameter, TyperOption)
    if is_option and parameter.metavar:
        return parameter.metavar
    type_name = parameter.display_type(ctx)
    if choices := re.search(r"[^<\[]+\|[^>\]]+", type_name):
        # The spaces let a long list wrap between its words.
        return choices[0].replace("|", " | ")
    if not isinstance(parameter, TyperOption) or parameter.is_flag or parameter.count:
        return None
    return next((_VALUE_NAMES[word] for word in re.findall(r"\w+", type_name.lower()) if word in _VALUE_NAMES), "TEXT")
