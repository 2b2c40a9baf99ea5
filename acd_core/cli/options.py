"""The options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


# `readable=False`: a file that cannot be read is reported with the rest, not as wrong usage.
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Audio files, and folders to search.", readable=False)]
Db = Annotated[
    Path | None,
    Option(
        metavar="DIR", envvar="ACD_DB", help="The library's folder.", show_default="your data folder", file_okay=False
    ),
]
Formatted = Annotated[Format, Option("--format", help="A table for people, or records for programs.")]
Threshold = Annotated[float, Option(min=0, max=1, help="Report matches at least this likely to be copies.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="How many processes to use.", show_default="all cores")]
Model = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="A model from `acd train`.", show_default="the shipped one", exists=True, dir_okay=False
    ),
]
EngineName = Annotated[
    str | None, Option("--engine", metavar="NAME", help="The matching engine of a new library.", show_default="neural")
]
