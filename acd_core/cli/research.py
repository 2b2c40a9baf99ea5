"""The commands that build test sets, score matches against them, and train models."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from acd_core.cli.options import (
    ClusterAddress,
    Device,
    Format,
    Jobs,
    OptionalPaths,
    Out,
    Seed,
    Work,
    needing,
    work_folder,
    workers,
)
from acd_core.errors import UsageError
from acd_core.records import DEFAULT_THRESHOLD

# Training takes this many steps unless --steps is given. Both were set by hand: more steps take longer, and a long
# fine-tuning on a few pairs can undo what the model has learnt.
_TRAINING_STEPS = 6000
_FINE_TUNING_STEPS = 200

dataset = Typer(help="Build test sets from your own audio.", no_args_is_help=True)


class ScoreFormat(StrEnum):
    """The usual formats, and the whole report as one JSON document."""

    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


@dataset.command()
def build(
    out: Annotated[Path, Option(metavar="DIR", help="A new folder, or an unfinished dataset.", file_okay=False)],
    paths: Annotated[
        list[Path] | None, Argument(metavar="SOURCE...", help="Audio files, and folders to search.", readable=False)
    ] = None,
    pairs: Annotated[
        list[Path] | None,
        Option(
            metavar="CSV", help="Your own edited pairs, or labels from `acd label pull`.", exists=True, dir_okay=False
        ),
    ] = None,
    length: Annotated[float, Option(metavar="SECONDS", min=1, max=600, help="The length of each clip.")] = 4,
    rate: Annotated[int, Option(metavar="HZ", min=8000, max=96_000, help="The clips' sample rate.")] = 16_000,
    silence: Annotated[float, Option(metavar="DB", max=0, help="Trim what stays under this level.")] = -60,
    clips: Annotated[
        int | None, Option(min=1, help="Take at most this many clips from each source.", show_default="all")
    ] = None,
    queries: Annotated[
        int | None,
        Option(
            min=5, help="How many queries each set holds.", show_default="1852, or five for each reference if fewer"
        ),
    ] = None,
    preset: Annotated[str, Option(metavar="NAME", help="paper, for an easy and a hard set, or trecvid.")] = "paper",
    transform: Annotated[
        list[str] | None, Option(metavar="NAME", help="Draw edits only from these transforms.", show_default="all")
    ] = None,
    speech: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Speech for TRECVID's mixes.", exists=True)
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Make references, training clips and edited queries, with the right answers. Run it again to resume."""
    from acd_core.cli import console
    from acd_core.dataset.build import build
    from acd_core.dataset.recipe import Recipe

    if not paths and not pairs:
        raise UsageError("name some audio, or pass --pairs")
    names = [name for listed in transform or () for name in listed.split(",")]
    recipe = Recipe(float(length), rate, float(silence), clips, queries, preset, names, seed)
    with console.counted() as tally:
        made = build(
            paths or (),
            out,
            recipe,
            pair_lists=pairs or (),
            speech=speech or (),
            jobs=workers(jobs, cluster),
            tally=tally,
        )
        sets = ", ".join(f"{size:,} {name}" for name, size in made["sets"].items())
        console.say(
            f"{out} holds {made['references']:,} reference and {made['training']:,} training clips; queries: {sets}"
        )
        if made["sources_left_out"]:
            console.say(
                f"Left out {console.count(made['sources_left_out'], 'source')} that others repeat: see left-out.csv"
            )


@dataset.command()
def transforms() -> None:
    """List the transforms, with their easy and hard ranges."""
    from acd_core.edits import installed_transforms

    for name, each in installed_transforms().items():
        easy, hard = ("{:g} to {:g}".format(*limits) for limits in (each.easy, each.hard))
        direction = "either way" if each.either_way else ""
        print(f"{name:12}easy {easy:16}hard {hard:16}{direction}".rstrip())


def train(
    paths: OptionalPaths = None,
    pairs: Annotated[
        list[Path] | None,
        Option(metavar="CSV", help="Fine-tune on these labelled pairs, and on any PATH.", exists=True, dir_okay=False),
    ] = None,
    start: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="FILE",
            help="The model to fine-tune.",
            show_default="the shipped one",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    out: Out = Path("model.onnx"),
    work: Work = None,
    steps: Annotated[
        int | None,
        Option(
            min=1,
            help="How many steps to train for. Each takes about a second on one core.",
            show_default=f"{_TRAINING_STEPS}, or {_FINE_TUNING_STEPS} with --pairs",
        ),
    ] = None,
    batch: Annotated[int, Option(min=4, help="How many crops each step learns from.")] = 64,
    queries: Annotated[int, Option(min=0, help="How many edited clips to calibrate the score on, if any.")] = 10_000,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Train a model on your own audio. Run it again to resume."""
    from acd_core.cli import console

    if start and not pairs:
        raise UsageError("--from needs --pairs to fine-tune on")
    if not paths and not pairs:
        raise UsageError("name some audio, or pass --pairs")
    with needing("train", "training"):
        from acd_core.pairs import read_file_pairs
        from acd_core.training.pipeline import Training
        from acd_core.training.plan import Plan
    plan = Plan(steps or (_FINE_TUNING_STEPS if pairs else _TRAINING_STEPS), batch, queries, seed, device)
    with console.counted() as tally:
        training = Training(plan, out, work_folder(work, out), jobs, tally, console.say)
        if pairs:
            training.fine_tune([pair for path in pairs for pair in read_file_pairs(path)], paths or (), start)
        else:
            training.train(paths or ())


def score(
    truth: Annotated[
        Path, Argument(metavar="TRUTH", help="A dataset, or a CSV with query and reference.", exists=True)
    ],
    matches: Annotated[
        Path,
        Argument(
            metavar="MATCHES",
            help="JSON Lines from acd, or a CSV with query, reference and score.",
            exists=True,
            dir_okay=False,
        ),
    ],
    format_: Annotated[
        ScoreFormat, Option("--format", help="A table for people, or records for programs.")
    ] = ScoreFormat.TABLE,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw precision against recall: .png, .svg or .pdf.", dir_okay=False)
    ] = None,
    precision: Annotated[
        list[float] | None, Option(metavar="P", help="Give the recall at this precision.", show_default="0.9 and 0.99")
    ] = None,
    threshold: Annotated[
        float, Option(metavar="P", help="The scored system's threshold, for its actual detection cost (NDCR).")
    ] = DEFAULT_THRESHOLD,
    query_hours: Annotated[
        float | None, Option(metavar="HOURS", help="The queries' total length, for NDCR, if TRUTH does not give it.")
    ] = None,
    reference_hours: Annotated[
        float | None, Option(metavar="HOURS", help="The references' total length, for NDCR, if TRUTH is not a dataset.")
    ] = None,
    judged_only: Annotated[bool, Option("--judged-only", help="Ignore pairs that TRUTH does not list.")] = False,
    seed: Annotated[int, Option(min=0, help="The seed for the bootstrap that gives the intervals.")] = 0,
) -> None:
    """Score matches against the truth, by edit and difficulty."""
    from acd_core import scoring
    from acd_core.cli import console, score_output

    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise UsageError("a plot's name ends in .png, .svg or .pdf")
        with needing("label", "plotting"):
            from acd_core.scoring.plot import plot as draw
    report = scoring.score(
        truth,
        matches,
        precisions=precision or (0.9, 0.99),
        threshold=threshold,
        query_hours=query_hours,
        reference_hours=reference_hours,
        judged_only=judged_only,
        seed=seed,
    )
    if format_ == ScoreFormat.TABLE:
        score_output.show_table(report)
    elif format_ == ScoreFormat.JSON:
        score_output.show_json(report)
    else:
        score_output.show_records(report, Format(format_))
    for name in report.unanswered_sets:
        console.say(f"Nothing matches the {name} set, which counts as missed. To score one set, name its CSV as TRUTH")
    if report.overall.figures.values["min_ndcr"] is None and format_ == ScoreFormat.TABLE:
        console.say("NDCR needs --query-hours and --reference-hours")
    if plot:
        draw(report, plot)
