"""The `acd clap train` command. It imports the heavy parts only when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from acd_core.cli.options import Device, Out, Paths, Seed, Work, needing, work_folder
from acd_pretrained import FROZEN_DEPTH
from acd_pretrained.options import EncoderName, Layers

clap = Typer(help="The CLAP baseline for copy detection.", no_args_is_help=True)


@clap.command()
def train(
    paths: Paths,
    out: Out = Path("clap.safetensors"),
    encoder_name: EncoderName = "laion/clap-htsat-unfused",
    layers: Layers = None,
    steps: Annotated[int, Option(min=0, help="Training steps. With 0, the frozen encoder is only calibrated.")] = 500,
    clips: Annotated[int, Option(min=1, help="Use at most this many clips from the start of each file.")] = 2,
    work: Work = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Train two dense layers on a frozen encoder, for `--model`. Run it again to resume."""
    from acd_core.cli import console
    from acd_core.support.files import replace_file
    from acd_learning.files import find_audio

    with needing("pretrained", "the CLAP baseline"):
        from acd_clap import training
        from acd_core.training.toolkit import torch_device
        from acd_pretrained.encoder import Encoder
    encoder = Encoder(encoder_name, layers, depth=FROZEN_DEPTH).to(torch_device(device))
    with console.counted() as tally:
        names = find_audio(paths, tally)
        plan = training.Plan(steps, clips, seed)
        replace_file(out, training.train(names, encoder, plan, work_folder(work, out), tally, console.say))
        console.say(f"Wrote {out}")
