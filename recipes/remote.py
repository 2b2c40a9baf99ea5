"""Take the training steps on another machine, with little to carry there. See docs/training.md."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from acd_core.training.corpus import Corpus
from acd_core.training.trainer import Trainer

# Three levels make 1.5 dB, a finer step than any of the edits.
STEP_LEVELS = 3
# About 50 MB once compressed.
PART_FRAMES = 780_000


def pack(arguments: argparse.Namespace) -> None:
    """Write the recordings that are not held out, shuffled so that each part is a fair sample by itself."""
    corpus, _ = Corpus.load(arguments.corpus).split()
    order = np.random.default_rng(0).permutation(len(corpus))
    parts = np.cumsum(np.diff(corpus.bounds)[order]) // PART_FRAMES
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number in np.unique(parts):
        part = Corpus.join((str(n), corpus[n]) for n in order[parts == number])
        # Neighbouring bins are alike, so their differences compress better.
        steps = np.diff(part.levels // STEP_LEVELS, axis=1, prepend=np.uint8(0))
        np.savez_compressed(arguments.out / f"part{number}.npz", steps=steps, bounds=part.bounds, names=part.names)


def unpack(path: Path) -> Corpus:
    with np.load(path) as arrays:
        levels = np.cumsum(arrays["steps"], axis=1, dtype=np.uint8) * np.uint8(STEP_LEVELS)
        return Corpus(levels, arrays["bounds"], arrays["names"])


def train(arguments: argparse.Namespace) -> None:
    stop_at_s = time.monotonic() + 60 * arguments.minutes
    corpus = Corpus.join((part.names[n], part[n]) for part in map(unpack, arguments.parts) for n in range(len(part)))
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    trainer = Trainer(corpus, n_steps=arguments.steps, batch=arguments.batch, seed=0, device=device)
    if arguments.checkpoint.exists():
        trainer.resume(arguments.checkpoint)
    for loss in trainer.run():
        if trainer.step % 500 == 0:
            trainer.save(arguments.checkpoint)
            print(f"step {trainer.step}: loss {loss:.3f}", flush=True)
        if time.monotonic() > stop_at_s:
            break
    trainer.save(arguments.checkpoint)
    print(f"saved step {trainer.step} of {arguments.steps}, on {device}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    packing = commands.add_parser("pack")
    packing.add_argument("corpus", type=Path, help="corpus.npz in the work folder of `acd train`")
    packing.add_argument("out", type=Path)
    packing.set_defaults(run=pack)
    training = commands.add_parser("train")
    training.add_argument("parts", type=Path, nargs="+")
    training.add_argument("--checkpoint", type=Path, required=True, help="resumed from if it exists")
    training.add_argument("--steps", type=int, required=True)
    training.add_argument("--batch", type=int, default=512)
    training.add_argument("--minutes", type=float, default=float("inf"), help="save and stop after this long")
    training.set_defaults(run=train)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
