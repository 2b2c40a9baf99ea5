"""The commands that build test sets, score against them and train."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from acd_core.cli.options import ClusterAddress, Device, Jobs, Out, Seed, Work, needing, work_folder, workers
from acd_core.errors import UsageError
from acd_core.records import DEFAULT_THRESHOLD

if TYPE_CHECKING:
    from acd_core.scoring import Report

dataset = Typer(help="Build test sets from your own audio.", no_args_is_help=True)


class ScoreFormat(StrEnum):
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
    length: Annotated[float, Option(metavar="SECONDS", min=1, max=600, help="Of each clip.")] = 4,
    rate: Annotated[int, Option(metavar="HZ", min=8000, max=96_000, help="The clips' sample rate.")] = 16_000,
    silence: Annotated[float, Option(metavar="DB", max=0, help="Trim what stays under this level.")] = -60,
    clips: Annotated[int | None, Option(min=1, help="At most so many from each source.", show_default="all")] = None,
    queries: Annotated[
        int | None, Option(min=5, help="In each set.", show_default="1852, or five for each reference if fewer")
    ] = None,
    preset: Annotated[str, Option(help="paper, for an easy and a hard set, or trecvid.")] = "paper",
    transform: Annotated[
        list[str] | None, Option(metavar="NAME", help="Draw only from these.", show_default="all")
    ] = None,
    speech: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Speech for TRECVID's mixes.", exists=True)
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
) -> None:
    """Make references, training clips and edited queries, with their truth. Run it again to resume."""
    from acd_core.cli import console
    from acd_core.dataset.build import Recipe, build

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
        print(f"{name:12}easy {easy:16}hard {hard:16}{'either way' * each.either_way}".rstrip())


def train(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="Audio files, and folders to search.", readable=False)
    ] = None,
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
        Option(min=1, help="Each takes about a second on one core.", show_default="6000, or 200 with --pairs"),
    ] = None,
    batch: Annotated[int, Option(min=4, help="Crops in each step.")] = 64,
    queries: Annotated[int, Option(min=50, help="Edited clips to fit the calibration on.")] = 10_000,
    device: Device = None,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Train a model on your own audio. Run it again to resume."""
    from acd_core.cli import console

    if not pairs and (start or not paths):
        raise UsageError("--from needs --pairs to fine-tune on" if start else "name some audio, or pass --pairs")
    with needing("train", "training"):
        from acd_core.pairs import read_file_pairs
        from acd_core.training.pipeline import Training
        from acd_core.training.plan import Plan
    plan = Plan(steps or (200 if pairs else 6000), batch, queries, seed, device)
    with console.counted() as tally:
        training = Training(plan, out, work_folder(work, out), jobs, tally, console.say)
        if pairs:
            training.fine_tune([pair for path in pairs for pair in read_file_pairs(path)], paths or (), start)
        else:
            training.train(paths or ())


def score(
    truth: Annotated[Path, Argument(help="A dataset, or a CSV with query and reference.", exists=True)],
    matches: Annotated[
        Path,
        Argument(help="JSON Lines from acd, or a CSV with query, reference and score.", exists=True, dir_okay=False),
    ],
    format_: Annotated[ScoreFormat, Option("--format")] = ScoreFormat.TABLE,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw precision against recall: .png, .svg or .pdf.", dir_okay=False)
    ] = None,
    precision: Annotated[
        list[float] | None, Option(help="Give the recall at this precision.", show_default="0.9 and 0.99")
    ] = None,
    threshold: Annotated[float, Option(help="The system's own, for the actual NDCR.")] = DEFAULT_THRESHOLD,
    query_hours: Annotated[float | None, Option(help="For NDCR, if TRUTH does not say.")] = None,
    reference_hours: Annotated[float | None, Option(help="For NDCR, if TRUTH is not a dataset.")] = None,
    judged_only: Annotated[bool, Option("--judged-only", help="Ignore pairs that TRUTH does not list.")] = False,
    seed: Annotated[int, Option(min=0, help="For the bootstrap.")] = 0,
) -> None:
    """Score matches against the truth, by edit and difficulty."""
    from acd_core import scoring
    from acd_core.cli import console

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
    _show(report, format_)
    for name in report.unanswered_sets:
        console.say(f"Nothing matches the {name} set, which counts as missed. To score one set, name its CSV as TRUTH")
    if report.overall.figures.values["min_ndcr"] is None and format_ == ScoreFormat.TABLE:
        console.say("NDCR needs --query-hours and --reference-hours")
    if plot:
        draw(report, plot)


def _show(report: "Report", format_: ScoreFormat) -> None:
    from acd_core.cli import output
    from acd_core.cli.options import Format
    from acd_core.support.text import printable

    if format_ == ScoreFormat.JSON:
        print(json.dumps(report.record(), indent=1))
        return
    parts = [("all", "all", report.overall)]
    parts += [("difficulty", *each) for each in report.by_difficulty.items()]
    parts += [("edit", *each) for each in report.by_edit.items()]
    if format_ != ScoreFormat.TABLE:
        rows = []
        for by, name, part in parts:
            row: dict[str, object] = {"slice": f"{by}:{name}", "n_queries": part.n_queries, "n_copies": part.n_copies}
            for metric, value in part.figures.values.items():
                low, high = part.figures.intervals.get(metric, (None, None))
                row |= {metric: value, f"{metric}_low": low, f"{metric}_high": high}
            rows.append(row)
        output.write_records(rows, list(rows[0]), Format(format_))
        return
    values, intervals = report.overall.figures.values, report.overall.figures.intervals
    metrics = [name for name, value in values.items() if value is not None]
    print(f"{report.overall.n_copies:,} copies among {report.overall.n_queries:,} queries, with 95% intervals")
    for name in metrics:
        print(
            f"  {name:16}{values[name]:7.3f}   " + "{:.3f} to {:.3f}".format(*intervals.get(name, [values[name]] * 2))
        )
    if len(parts) > 1:
        print(f"\n{'':14}{'copies':>7}" + "".join(f"  {name}" for name in metrics))
    for _, name, part in parts[1:]:
        cells = (
            f"{float('nan') if (x := part.figures.values[each]) is None else x:{len(each) + 2}.3f}" for each in metrics
        )
        print(f"{printable(name):14}{part.n_copies:7,}{''.join(cells)}")
