"""The command-line options that choose an encoder."""

from typing import Annotated

from typer import Option

EncoderName = Annotated[
    str, Option("--encoder", metavar="NAME", help="An audio encoder on Hugging Face, or a folder that holds one.")
]
Layers = Annotated[
    int | None,
    Option(
        min=1, help="Use only this many of the encoder's layers.", show_default="half if it is frozen, and all of CLAP"
    ),
]
