"""The command `acd clean`. It imports its slow modules itself, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from typer import Option

from acd_core.cli.options import Efforts, Jobs, OptionalPaths, Protect, Track
from acd_core.decoding import decoder_process
from acd_core.errors import UsageError
from acd_core.records import Effort


def clean(
    paths: OptionalPaths = None,
    to: Annotated[
        Path | None,
        Option(metavar="DIR", help="Move the copies here, under their own folder structure.", file_okay=False),
    ] = None,
    trash: Annotated[bool, Option("--trash", help="Move the copies to the system's trash.")] = False,
    protect: Protect = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Go ahead without asking.")] = False,
    plan: Annotated[
        Path | None,
        Option(metavar="FILE", help="Apply the decisions that were saved from a report.", exists=True, dir_okay=False),
    ] = None,
    undo: Annotated[
        Path | None, Option(metavar="DIR", help="Put back everything that was moved to this folder.", file_okay=False)
    ] = None,
    db: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Keep the analysis in this library, so that the next run is quick.",
            show_default="the default library, if it holds these paths",
            file_okay=False,
        ),
    ] = None,
    effort: Efforts = Effort.NORMAL,
    track: Track = None,
    jobs: Jobs = None,
) -> None:
    """Move the removable copies out of a collection, after a preview. Nothing is ever deleted."""
    if undo and (paths or to or trash or plan or protect):
        raise UsageError("--undo takes only the folder that the copies were moved to")
    if not undo and bool(paths) == bool(plan):
        raise UsageError("name either the files and folders to clean, or a --plan")
    if to and trash:
        raise UsageError("the copies go either --to a folder or to the --trash")
    if paths:
        decoder_process.prepare()
    from acd_core.cli import cleaning_run

    if undo:
        cleaning_run.undo(undo)
        return
    run = cleaning_run.CleaningRun(to, trash=trash, protect=protect or [], ask=not yes)
    if plan:
        run.follow_decisions(plan, db)
    else:
        run.search(paths or [], db, effort, jobs, track)
