"""The `acd` program: it gathers the commands that plugins register, and turns errors into exit statuses."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from typing import TYPE_CHECKING

from acd_core.support.garbage import collect_rarely

if TYPE_CHECKING:
    import typer

# Shells report a program that a signal has ended with this number plus the signal's.
_SIGNAL_STATUS_BASE = 128


def make_app(first_argument: str = "") -> typer.Typer:
    """Return the program, with the commands of every installed plugin, or only the one that `first_argument` names."""
    import typer

    from acd_core.cli import help_pages
    from acd_core.plugins import installed_plugins

    app = typer.Typer(
        help="Find exact, re-encoded and edited copies of music, speech and sound effects.",
        epilog="To see acd at work, run `acd demo`. `acd COMMAND --help` lists a command's options.",
        cls=help_pages.Program,
        callback=help_pages.program_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # Calling the hook would run the built-ins last, and they would replace a plugin's command of the same name.
    for plugin in installed_plugins().hook.acd_commands.get_hookimpls():
        plugin.function(app)
    _drop_other_commands(app, first_argument)
    help_pages.use_plain_help(app)
    return app


def _drop_other_commands(app: typer.Typer, name: str) -> None:
    """If `name` is a command, keep only that one. typer would build the options of every command before running any."""
    from typer.main import get_command_name

    if named := [
        command
        for command in app.registered_commands
        if command.callback and name == (command.name or get_command_name(command.callback.__name__))
    ]:
        app.registered_commands = named
        # A group that has no name adds its commands to the program's own, so it could replace this one.
        app.registered_groups = [
            group for group in app.registered_groups if not isinstance(group.name, str) or group.name == name
        ]


def main() -> None:
    """Run the program. The exit status is 1 if something could not be read or written, and 2 for wrong usage."""
    from acd_core.errors import AcdError, UsageError

    _prepare_process()
    try:
        make_app(*sys.argv[1:2])(prog_name="acd")
    except KeyboardInterrupt:
        sys.exit(_SIGNAL_STATUS_BASE + signal.SIGINT)
    except (AcdError, OSError) as error:
        from acd_core.cli.console import complain

        complain(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _prepare_process() -> None:
    from acd_core.decoding import decoder_process

    decoder_process.allow_fork()
    # Starting BLAS threads costs time, and acd runs one process for each core instead.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_rarely()
    atexit.register(_skip_last_collections)
    # A standard stream that was closed at launch is None, and the next file to be opened would take its descriptor.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    # File names are printed with their original bytes, even if those are not valid in the locale's encoding.
    # A locale that knows only ASCII is given UTF-8, since a tag may hold any character.
    encoding = sys.getfilesystemencoding().replace("ascii", "utf-8")
    sys.stdout.reconfigure(encoding=encoding, errors="surrogateescape")  # type: ignore[union-attr]
    # SIGTERM unwinds the stack as Ctrl-C does, so that workers stop and temporary libraries are deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNAL_STATUS_BASE + number))


def _skip_last_collections() -> None:
    """Freeze all objects, which leaves them out of the collections that Python runs as it exits."""
    # Triton, which torch loads for training, would list each of its frozen objects on stderr as a leak.
    if "triton" not in sys.modules:
        gc.freeze()
