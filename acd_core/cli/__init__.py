"""The `acd` program."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer


def make_app() -> typer.Typer:
    import typer

    from acd_core.plugins import installed_plugins

    app = typer.Typer(
        help="Find exact, re-encoded and edited copies of music, speech and sound effects.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    # In the order of registration, so that the built-in commands are listed first.
    for plugin in installed_plugins().hook.acd_commands.get_hookimpls():
        plugin.function(app)
    return app


def main() -> None:
    from acd_core.errors import AcdError, UsageError

    # Starting BLAS threads costs time, and acd runs one process for each core instead.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Each round of the collector walks all that has been imported, and so would its last ones on the way out.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A closed stream is None, and whatever is opened next would take its number.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    # File names are written back as the bytes that they are, whatever their encoding.
    sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="surrogateescape")  # type: ignore[union-attr]
    # Unwind as Ctrl-C does, so that workers stop and temporary libraries are deleted.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        make_app()(prog_name="acd")
    except KeyboardInterrupt:
        sys.exit(130)
    except (AcdError, OSError) as error:
        from acd_core.cli.console import complain

        complain(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
