"""Decides whether `--output` may replace a file. It may replace text, such as an earlier output, and nothing else."""

import os
import re
import sys
from pathlib import Path

from acd_core import UsageError
from acd_core.plugins import installed_plugins

# This much of the start of a file is examined, which is far more than the header of any audio format.
_HEAD_BYTES = 1 << 16
# SQLite's log and its index can be empty or absent, so they are recognised by name and not by content.
_DATABASE_NAME = re.compile(r".*\.sqlite(-wal|-shm|-journal)?")
# This matches control characters other than white space and the start of a colour, and bytes that are not UTF-8.
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]")
# Text in an older encoding has a few such characters, and in random bytes they are about half. This share was set by
# hand between the two.
_MAX_NOT_TEXT_SHARE = 0.1


def check_replaceable(output: Path) -> None:
    """Raise UsageError if writing the matches to `output` would destroy something."""
    if cause := _objection(output):
        raise UsageError(f"--output takes the matches, and would overwrite {output} with text: {cause}")


def _objection(output: Path) -> str:
    """Say why `output` must not be replaced, or return "" if it may be."""
    target = Path(os.path.realpath(output))
    audio_suffixes = set().union(*installed_plugins().hook.acd_suffixes())
    if output.suffix.lower() in audio_suffixes or target.suffix.lower() in audio_suffixes:
        return "it is named like audio"
    if _DATABASE_NAME.fullmatch(target.name):
        return "it is named like a library's database"
    # A device or a pipe has nothing to lose, and reading from one could wait for ever.
    if not output.is_file():
        return ""
    if os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno())):
        return "it is the input"
    with output.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    return "" if _is_text(head) else "it holds something else"


def _is_text(head: str) -> bool:
    # An earlier CSV output is known by its header, because it holds file names as they are, whatever their bytes.
    if head.startswith("query,reference,score,"):
        return True
    return "\0" not in head and len(_NOT_TEXT.findall(head)) <= _MAX_NOT_TEXT_SHARE * len(head)
