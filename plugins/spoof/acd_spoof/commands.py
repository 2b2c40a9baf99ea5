"""The `acd spoof` commands. Each imports the heavy parts only when it runs, so that `--help` is quick."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from acd_core import UsageError
from acd_core.cli.options import Device, Format, Formatted, Out, Seed, Work, needing, work_folder
from acd_label_studio.commands import Token, Url
from acd_pretrained import FROZEN_DEPTH
from acd_pretrained.options import EncoderName, Layers
from acd_spoof.systems import System

spoof = Typer(help="Train a detector of synthetic speech, and use it.", no_args_is_help=True)

DEFAULT_MODEL = Path("spoof.safetensors")
DEFAULT_PROJECT = Path("spoof-labelling")
Sets = Annotated[
    list[Path], Argument(metavar="SET...", help="Audio, class folders, CSV or ASVspoof protocols.", exists=True)
]
Audio = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The folder of a protocol's audio.",
        show_default="the protocol's folder",
        exists=True,
        file_okay=False,
    ),
]
Model = Annotated[Path, Option(metavar="FILE", help="A model from `acd spoof train`.", exists=True, dir_okay=False)]
Systems = Annotated[System, Option(help="How to choose from the pool.")]
Folder = Annotated[Path, Option("--work", metavar="DIR", help="The folder for the clips and labels.", file_okay=False)]


@spoof.command()
def train(
    seed_set: Sets,
    pool: Annotated[
        list[Path] | None, Option(metavar="SET", help="Labelled speech to choose more from.", exists=True)
    ] = None,
    test: Annotated[
        list[Path] | None, Option(metavar="SET", help="Labelled speech to measure each round on.", exists=True)
    ] = None,
    system: Systems = System.NEGATIVE_ENERGY,
    share: Annotated[float, Option(min=0, max=1, help="How much of the pool to choose in all.")] = 0.5,
    rounds: Annotated[int, Option(min=1, help="The number of rounds in which to choose from the pool.")] = 8,
    steps: Annotated[int, Option(min=1, help="Training steps in each round.")] = 300,
    encoder_name: EncoderName = "facebook/wav2vec2-large-xlsr-53",
    layers: Layers = None,
    fine_tune: Annotated[
        bool | None, Option("--fine-tune/--frozen", help="Train the encoder too.", show_default="on CUDA")
    ] = None,
    audio: Audio = None,
    out: Out = DEFAULT_MODEL,
    work: Work = None,
    device: Device = None,
    seed: Seed = 0,
    format_: Formatted = Format.TABLE,
) -> None:
    """Train on labelled speech, and on what is chosen from a pool. Run it again to resume."""
    from acd_core.cli import console, output
    from acd_core.support.files import replace_file
    from acd_spoof.sets import BONAFIDE, SPOOF, read_set, require_both

    with console.counted() as tally:
        seed_labels = read_set(seed_set, audio, tally, labelled=True)
        pool_labels = read_set(pool or (), audio, tally, labelled=True)
        test_labels = read_set(test or (), audio, tally, labelled=True)
        require_both("seed", seed_labels)
        for name, labels in (("seed", seed_labels), ("pool", pool_labels), ("test", test_labels)):
            if sizes := Counter(labels.values()):
                console.say(f"The {name} set: {sizes[BONAFIDE]:,} {BONAFIDE}, {sizes[SPOOF]:,} {SPOOF}")
        with needing("pretrained", "the countermeasure"):
            from acd_core.training.toolkit import torch_device
            from acd_pretrained.encoder import Encoder
            from acd_spoof.learning import Learner, Plan
        chosen_device = torch_device(device)
        if fine_tune is None:
            fine_tune = chosen_device.type == "cuda"
        plan = Plan(system, share, rounds, steps, fine_tune, seed)
        encoder = Encoder(encoder_name, layers, depth=1 if fine_tune else FROZEN_DEPTH).to(chosen_device)
        learner = Learner(encoder, seed_labels, pool_labels, test_labels, plan, work_folder(work, out), tally)
        records = []
        n_chosen = 0
        for number, done in enumerate(learner.run(console.say)):
            n_chosen += len(done.added)
            error = done.equal_error_rate
            records.append(
                {"round": number, "n_chosen": n_chosen, "n_pool": len(learner.pool), "equal_error_rate": error}
            )
            if format_ == Format.TABLE:
                measured = "" if error is None else f", equal error rate {error:.1%}"
                print(f"Round {number}: {n_chosen:,} of {len(learner.pool):,} from the pool{measured}", flush=True)
        replace_file(out, learner.detector.serialise(with_encoder=plan.fine_tune))
        if format_ != Format.TABLE:
            output.write_records(records, list(records[0]), format_)
        console.say(f"Wrote {out}")


@spoof.command()
def score(
    paths: Sets,
    model: Model = DEFAULT_MODEL,
    threshold: Annotated[float, Option(min=0, max=1, help="Flag speech that scores at least this.")] = 0.5,
    audio: Audio = None,
    device: Device = None,
    format_: Formatted = Format.TABLE,
) -> None:
    """Flag synthetic speech. Where the sets have labels, also give the equal error rate."""
    import numpy as np

    from acd_core.cli import console, output
    from acd_core.odds import probability
    from acd_core.scoring import equal_error_rate
    from acd_spoof.sets import SPOOF, read_set

    with needing("pretrained", "the countermeasure"):
        from acd_spoof.detector import Detector, log_odds
    with console.counted() as tally:
        labels = read_set(paths, audio, tally, labelled=False)
        odds: dict[str, float] = {}

        def records() -> Iterator[dict[str, Any]]:
            for name, logits in Detector.load(model, device).classify(list(labels), tally):
                odds[name] = log_odds(logits)
                yield {"file": name, "score": probability(odds[name]), "flagged": probability(odds[name]) >= threshold}

        if format_ == Format.TABLE:
            for each in records():
                tally.hide()
                flag = ("synthetic  ", "red") if each["flagged"] else " " * 11
                output.line(flag, f"{each['score']:.2f}  ", output.short(each["file"]))
        else:
            output.write_records(records(), ("file", "score", "flagged"), format_)
        n_flagged = sum(probability(each) >= threshold for each in odds.values())
        console.say(f"{n_flagged:,} of {len(odds):,} flagged as synthetic")
        known = [name for name in odds if labels[name]]
        if len({labels[name] for name in known}) > 1:
            is_spoof = np.array([labels[name] == SPOOF for name in known])
            error = equal_error_rate(np.array([odds[name] for name in known]), is_spoof)
            console.say(f"Equal error rate on {console.count(len(known), 'labelled file')}: {error:.1%}")


@spoof.command()
def send(
    pool: Sets,
    model: Model = DEFAULT_MODEL,
    count: Annotated[int, Option(min=1, help="How many files to ask about.")] = 100,
    system: Systems = System.NEGATIVE_ENERGY,
    folder: Folder = DEFAULT_PROJECT,
    url: Url = None,
    token: Token = None,
    audio: Audio = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Choose the unlabelled files that are most worth a label, and send them to Label Studio. Run it again for more."""
    from acd_core.cli import console
    from acd_spoof.sets import read_set

    if not system.is_active:
        raise UsageError(f"the {system} system does not choose")
    with needing("label", "labelling"):
        from acd_spoof.labelling import Project
    with needing("pretrained", "the countermeasure"):
        from acd_spoof.detector import Detector, cached_features
    project = Project.open(folder, url, token)
    with console.counted() as tally:
        sent = project.sent()
        labels = read_set(pool, audio, tally, labelled=False)
        detector = Detector.load(model, device)
        names = [name for name, label in labels.items() if not label and name not in sent]
        features = cached_features(detector.encoder, names, folder, tally)
        chosen, _ = system.choose({name: detector.logits(each) for name, each in features.items()}, count, seed)
        if chosen:
            project.send(chosen, tally)
        console.say(f"Sent {console.count(len(chosen), 'file')} to {project.studio.url}")


@spoof.command()
def pull(folder: Folder = DEFAULT_PROJECT, token: Token = None) -> None:
    """Write people's answers to a CSV that `acd spoof train` reads."""
    from acd_core.cli import console

    with needing("label", "labelling"):
        from acd_spoof.labelling import Project
    project = Project.open(folder, None, token)
    console.say(f"Wrote {console.count(project.pull(), 'label')} to {project.labels}")
