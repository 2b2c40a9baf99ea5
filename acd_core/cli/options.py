"""The options and arguments that commands share, as annotations for typer."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import MAXYEAR, UTC, datetime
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

# Turns the matches of one query, and its length in seconds, into text such as a list of chapters.
type Document = Callable[[Sequence["Match"], float], str]

# The help page adds the names of the installed documents to this text.
ANY_FORMAT_HELP = "table for people, jsonl or csv for programs, or a document about one file, such as ffmpeg takes."


class Format(StrEnum):
    """The ways to show results: a table for people, or records for programs."""

    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


@contextmanager
def needing(extra: str, job: str) -> Iterator[None]:
    """Turn an import that fails inside the block into advice to install `extra`, which `job` needs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise lacking(extra, job, error.name) from error


def workers(jobs: int | None, cluster: str | None) -> "int | acd_core.Cluster | None":
    """Turn --jobs and --cluster into the `jobs` argument of a Library."""
    if cluster is None:
        return jobs
    if jobs:
        raise UsageError("--jobs is for this machine, and a cluster has its own workers: give only one")
    return acd_core.Cluster(cluster)


def tracks_of_pair(tracks: list[str] | None) -> tuple[str | None, str | None]:
    """Turn a value of `TwoTracks` into the track of A and that of B."""
    if tracks and len(tracks) > 2:
        raise UsageError("give --track once for both files, or once for each")
    return (tracks[0], tracks[-1]) if tracks else (None, None)


def parse_start_time(text: str | None) -> datetime | None:
    """Read a value of `StartTime`."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        start_time = datetime.fromisoformat(text.strip())
        if start_time.astimezone(UTC).year < MAXYEAR:
            return start_time
    raise UsageError(
        f"--start-time takes a date and a time, as in 2027-01-31T18:00:00 or 2027-01-31T17:00Z; not {text!r}"
    )


def work_folder(work: Path | None, out: Path) -> Path:
    """Return the folder for a training run's state. Make it and the model's folder now, so that a fault shows early."""
    work = work or out.with_name(f"{out.stem}-work")
    for folder in (out.parent, work):
        folder.mkdir(parents=True, exist_ok=True)
    return work


def _check_page_path(path: Path | None) -> Path | None:
    """Refuse, before the search begins, a page that could not be written or that might replace an audio file."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html names the page to write, which ends in .html; not {path}")
    if path and not os.access(path.parent, os.W_OK):
        raise UsageError(f"--html needs a folder that is there and can be written to; not {path.parent}")
    return path


def installed_documents() -> dict[str, Document]:
    """Return the formats that plugins add, by name. A later plugin's format replaces an earlier one of its name."""
    documents: dict[str, Document] = {}
    for offered in reversed(installed_plugins().hook.acd_formats()):
        documents |= offered
    return documents


def resolve_format(name: str) -> Format | Document:
    """Return what a value of `AnyFormat` names, or raise UsageError."""
    if name in list(Format):
        return Format(name)
    documents = installed_documents()
    if name not in documents:
        raise UsageError(f"the format is one of {', '.join([*Format, *documents])}; not {name!r}")
    return documents[name]


# With `readable=False`, a file that cannot be read is reported with the other failures, and not as wrong usage.
Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Audio files, and folders to search.", readable=False)]
OptionalPaths = Annotated[
    list[Path] | None, Argument(metavar="[PATH]...", help="Audio files, and folders to search.", readable=False)
]
Db = Annotated[
    Path | None,
    Option(
        metavar="DIR", envvar="ACD_DB", help="The library's folder.", show_default="your data folder", file_okay=False
    ),
]
Protect = Annotated[
    list[Path] | None,
    Option(metavar="DIR", help="Never remove anything from this folder. It may be repeated."),
]
MinSeconds = Annotated[float, Option(metavar="S", min=0, help="Leave out shared passages that are shorter than this.")]
Track = Annotated[
    str | None,
    Option(
        "--track",
        metavar="N|LANGUAGE",
        help="The audio track to read, by its number from 0 or by a language such as eng.",
        show_default="the one that a player would choose",
    ),
]
TwoTracks = Annotated[
    list[str] | None,
    Option(
        "--track",
        metavar="N|LANGUAGE",
        help="The audio track to read, by its number from 0 or by a language such as eng. Give it twice for A and B.",
        show_default="the one that a player would choose",
    ),
]
StartTime = Annotated[
    str | None,
    Option(metavar="TIME", help="When the audio starts by the clock, as in 2027-01-31T18:00 or with a zone."),
]
Formatted = Annotated[Format, Option("--format", help="A table for people, or records for programs.")]
AnyFormat = Annotated[str, Option("--format", metavar="FORMAT", help=ANY_FORMAT_HELP)]
Html = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Also write a page to see and hear the matches on.",
        dir_okay=False,
        callback=_check_page_path,
    ),
]
Threshold = Annotated[
    float, Option(metavar="P", min=0, max=1, help="Report matches at least this likely to be copies.")
]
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
Device = Annotated[
    str | None, Option(help="Where to run the network: cpu or cuda.", show_default="cuda if there is one")
]
Seed = Annotated[int, Option(min=0, help="The seed for everything that is drawn at random.")]
Out = Annotated[Path, Option(metavar="FILE", help="Where to write the model.", dir_okay=False)]
Work = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Where to keep the state from which a run resumes.",
        show_default="beside the model",
        file_okay=False,
    ),
]
EngineName = Annotated[
    str | None, Option("--engine", metavar="NAME", help="The matching engine of a new library.", show_default="neural")
]
