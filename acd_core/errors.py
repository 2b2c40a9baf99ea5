"""The errors that acd raises on purpose. Each message is fit to show to a user."""

import shlex
import sys


class AcdError(Exception):
    """The base of acd's errors. It is raised itself when something could not be read, written or run."""


class DecodeError(AcdError):
    """A file holds no audio that can be read. The message is the cause, without the path."""


class LibraryError(AcdError):
    """A library is missing, damaged or from a newer release."""


class UsageError(AcdError, ValueError):
    """The request itself is wrong, whatever the files hold."""


class InputError(AcdError):
    """A table, a dataset or a set of labels cannot be used as it stands."""


def cause_of(error: str | Exception) -> str:
    """Return an error's message, without the error number and the path that an OSError adds to it."""
    return getattr(error, "strerror", None) or str(error)


def lacking(extra: str, job: str, module: str | None) -> UsageError:
    """Return the error for a `job` that needs the missing `module`, with the command that installs the pip `extra`."""
    # This works wherever acd was installed from, because pip sees that acd is there and adds only what is missing.
    command = shlex.join([sys.executable, "-m", "pip", "install", f"audio-copy-detection[{extra}]"])
    return UsageError(f"{job} needs {module}: run `{command}`")
