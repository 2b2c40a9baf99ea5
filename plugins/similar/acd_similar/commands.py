"""The `acd similar` commands. Each imports the heavy parts only when it runs, so that `--help` is quick."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import acd_core
from acd_core.cli.options import Db, Format, Formatted, Jobs, Out, Seed, Work, needing, work_folder
from acd_core.decoding import decoder_process
from acd_similar.choices import Distance, Pairs

Sets = Annotated[
    list[Path],
    Argument(metavar="SET...", help="A folder with a folder for each class, or a CSV of file and label.", exists=True),
]
ModelFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A model from `acd similar-train`.",
        show_default="the shipped one",
        exists=True,
        dir_okay=False,
    ),
]
Distances = Annotated[Distance, Option(help="The distance to rank by.")]


def similar(
    queries: Annotated[list[Path], Argument(metavar="QUERY...", help="Audio files, and folders.", readable=False)],
    db: Db = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many files to list for each query.")] = 10,
    distance: Distances = Distance.EUCLIDEAN,
    model: ModelFile = None,
    format_: Formatted = Format.TABLE,
    jobs: Jobs = None,
) -> None:
    """List a library's sounds of the same kind as a query, nearest first."""
    decoder_process.prepare()
    from acd_core.cli import console, output
    from acd_learning.files import find_audio
    from acd_similar.search import Neighbour, Similar

    with acd_core.Library(db, create=False, jobs=jobs) as library, console.counted() as tally:
        names = find_audio(queries, tally)
        found = []
        searcher = Similar(library, model, tally=tally)
        for name in tally.track(names, "Searching", len(names)):
            try:
                found += searcher.search(name, count, distance=distance)
                tally.read(name)
            except (acd_core.DecodeError, OSError) as error:
                tally.fail(name, error)
        if not found and not tally.failures:
            console.say("The library holds no other sound")
        if format_ != Format.TABLE:
            output.write_records(map(asdict, found), [each.name for each in fields(Neighbour)], format_)
            return
        for each in found:
            if each.rank == 1:
                output.line((f"Sounds most like {output.short(each.query)}", "bold"))
            output.line(f"{each.rank:4}  ", (f"{each.distance:.2f}  ", "dim"), output.short(each.file))


def similar_train(
    sets: Sets,
    out: Out = Path("similar.onnx"),
    pairs: Annotated[
        Pairs, Option(help="Use as many pairs of different classes as of the same class (balanced), or use all pairs.")
    ] = Pairs.UNBALANCED,
    steps: Annotated[int, Option(min=1, help="Training steps. Each takes a few milliseconds.")] = 300,
    work: Work = None,
    seed: Seed = 0,
) -> None:
    """Train `acd similar` on your own classes of sound. Run it again to resume."""
    from acd_core.cli import console
    from acd_core.support.files import replace_file
    from acd_similar.sets import read_set

    with console.counted() as tally:
        examples = read_set(sets, tally)
        with needing("train", "training"):
            from acd_similar.training import Plan, train
        replace_file(out, train(examples, Plan(pairs, steps, seed), work_folder(work, out), tally, console.say))
        console.say(f"Wrote {out}")


def similar_score(
    sets: Sets, model: ModelFile = None, distance: Distances = Distance.EUCLIDEAN, format_: Formatted = Format.TABLE
) -> None:
    """Measure `acd similar` on labelled sounds, by searching for each among those of other recordings."""
    from acd_core.cli import console, output
    from acd_learning.vectors import VectorCache
    from acd_similar.model import Model
    from acd_similar.sets import describe_classes, measure, read_set

    with console.counted() as tally:
        examples = read_set(sets, tally)
        network = Model(model)
        console.say(f"Classes: {describe_classes(examples)}")
        cache = VectorCache(None, network.name, network.describe_file)
        vectors = cache.of_files([each.path for each in examples], tally)
        figures = measure(examples, vectors, distance)
        output.show_info({name: round(value, 4) for name, value in figures.items()}, format_)
