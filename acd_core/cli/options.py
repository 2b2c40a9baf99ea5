"""The options that commands share."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import acd_core
from acd_core.errors import UsageError, lacking
from acd_core.plugins import installed_plugins
from acd_core.records import Effort

if TYPE_CHECKING:
    from acd_core.records import Match

Document = Callable[[Sequence["Match"], float], str]


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Explain an import that fails for want of an extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise lacking(extra, job, error.name) from error


def workers(jobs: int | None, cluster: str | None) -> "int | acd_core.Cluster | None":
    if cluster is None:
        return jobs
    if jobs:
        raise UsageError("--jobs is for this machine, and a cluster has its own workers: give only one")
    return acd_core.Cluster(cluster)


def work_folder(work: Path | None, out: Path) -> Path:
    """Make the folders that training writes to, now rather than after hours."""
    work = work or out.with_name(f"{out.stem}-work")
    for folder in (out.parent, work):
        folder.mkdir(parents=True, exist_ok=True)
    return work


def _page(path: Path | None) -> Path | None:
    """Refuse now what would fail after the search, or would write over audio."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html names the page to write, which ends in .html; not {path}")
    if path and not os.access(path.parent, os.W_OK):
        raise UsageError(f"--html needs a folder that is there and can be written to; not {path.parent}")
    return path


def resolve_format(name: str) -> Format | Document:
    formats: dict[str, Format | Document] = {each.value: each for each in Format}
    if name not in formats:
        for documents in reversed(installed_plugins().hook.acd_formats()):
            formats |= documents
    if name not in formats:
        raise UsageError(f"the format is one of {', '.join(formats)}; not {name!r}")
    return formats[name]


# `readable=False`: a file that cannot be read is reported with the rest, not as wrong usage.
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Audio files, and folders to search.", readable=False)]
Db = Annotated[
    Path | None,
    Option(
        metavar="DIR", envvar="ACD_DB", help="The library's folder.", show_default="your data folder", file_okay=False
    ),
]
Formatted = Annotated[Format, Option("--format", help="A table for people, or records for programs.")]
AnyFormat = Annotated[
    str,
    Option(
        "--format",
        metavar="FORMAT",
        help="table, jsonl or csv; or a document that a plugin writes, as for ffmpeg: chapters, vtt, mute, cut.",
    ),
]
Html = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write a page to see and hear the matches on.", dir_okay=False, callback=_page),
]
Threshold = Annotated[float, Option(min=0, max=1, help="Report matches at least this likely to be copies.")]
Efforts = Annotated[
    Effort, Option("--effort", help="low is twice as fast and misses more edits; high finds more, slowly.")
]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, help="How many processes to use.", show_default="all cores")]
ClusterAddress = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
Model = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A model from `acd train` or `acd clap train`.",
        show_default="the shipped one",
        exists=True,
        dir_okay=False,
    ),
]
Device = Annotated[str | None, Option(help="cpu or cuda.", show_default="cuda if there is one")]
Seed = Annotated[int, Option(min=0, help="For all that is drawn at random.")]
Out = Annotated[Path, Option(metavar="FILE", help="Where to write the model.", dir_okay=False)]
Work = Annotated[
    Path | None,
    Option(metavar="DIR", help="Holds what lets a run resume.", show_default="beside FILE", file_okay=False),
]
EngineName = Annotated[
    str | None, Option("--engine", metavar="NAME", help="The matching engine of a new library.", show_default="neural")
]
