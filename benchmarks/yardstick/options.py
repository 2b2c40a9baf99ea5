"""The command-line options that say which set to build, and where its audio is."""

import argparse
from pathlib import Path

from .sources import DEFAULT_PACKAGE_CACHE

# The published figures are for this seed and fold.
REPORTED_SEED = 1
REPORTED_FOLD = 0


def add_audio_options(parser: argparse.ArgumentParser, *, songs: bool = False) -> None:
    parser.add_argument("--esc10", type=Path, required=True, metavar="FOLDER", help="a download of ESC-10 or ESC-50")
    if songs:
        parser.add_argument(
            "--songs", type=Path, required=True, metavar="FOLDER", help="a clone of UltraStar-Deluxe/songs"
        )
    parser.add_argument(
        "--cache",
        type=Path,
        default=DEFAULT_PACKAGE_CACHE,
        metavar="FOLDER",
        help="where the Debian packages are unpacked and kept (default: %(default)s)",
    )


def add_draw_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help="another seed draws other queries")
    parser.add_argument(
        "--fold", type=int, choices=range(3), default=REPORTED_FOLD, help="which third of the recordings are outsiders"
    )
