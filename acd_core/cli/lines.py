"""The pieces from which the commands' tables are printed."""

from __future__ import annotations

import os

from rich.console import Console
from rich.text import Text

from acd_core.records import Comparison, Duplicate, Kind, Match
from acd_core.support.text import printable

stdout = Console(highlight=False)

_COLOURS = {Kind.EXACT: "green", Kind.NEAR_EXACT: "green", Kind.EDITED_EASY: "yellow", Kind.EDITED_HARD: "magenta"}
# The kind and the score that begin a match's line are this many characters wide. The lines under it are indented alike.
KIND_AND_SCORE_WIDTH = 19
INDENT = " " * KIND_AND_SCORE_WIDTH


def line(*parts: str | tuple[str, str]) -> None:
    """Print a line of plain strings and (string, style) pairs. It is never wrapped, so that a path can be copied."""
    stdout.print(Text.assemble(*parts), soft_wrap=True)


def short(path: str) -> str:
    """Return a path fit to print, relative to the current folder if it lies inside it."""
    return printable(path.removeprefix(os.path.join(os.getcwd(), "")))


def kind_and_score(match: Match) -> tuple[str, str]:
    return f"{match.kind:<11}  {match.score:.2f}  ", _COLOURS[match.kind]


def show_differences(match: Match, indent: int = 0) -> None:
    """Show how two files differ, apart from the tempo and the pitch, which the match's own line gives."""
    differences = match.differences if isinstance(match, Comparison | Duplicate) else ()
    if rest := [each for each in differences if each not in match.changes()]:
        line(INDENT + " " * indent, ", ".join(rest))
