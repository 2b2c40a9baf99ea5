"""The errors that acd raises on purpose. Each message is fit to show to a user."""

import shlex
import sys


class AcdError(Exception):
    """Something could not be read or written."""


class DecodeError(AcdError):
    """A file holds no audio that can be read. The message is the cause, without the path."""


class LibraryError(AcdError):
    """A library is missing, damaged or from a newer release."""


class UsageError(AcdError, ValueError):
    """The request itself is wrong, whatever the files hold."""


class InputError(AcdError):
    """A table, a dataset or a set of labels cannot be used as it stands."""


def cause_of(error: str | Exception) -> str:
    """Leave out the number and the path that the system's errors carry."""
    return getattr(error, "strerror", None) or str(error)


def lacking(extra: str, job: str, module: str | None) -> UsageError:
    """Name the command that adds an extra. pip sees that acd is there already, wherever it came from."""
    command = shlex.join([sys.executable, "-m", "pip", "install", f"audio-copy-detection[{extra}]"])
    return UsageError(f"{job} needs {module}: run `{command}`")
