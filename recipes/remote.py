"""Take the training steps on another machine, such as one with a GPU, without carrying the audio there.

`pack` compresses a corpus into small parts, and `train` trains on any of those parts and writes a checkpoint from which
`acd train` resumes.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from acd_core.training.corpus import Corpus
from acd_core.training.plan import Plan
from acd_core.training.trainer import torch_device

# The packed levels are three times coarser. Their step is 1.5 dB, which is still finer than any of the edits.
STEP_LEVELS = 3
# A part of this many frames is about 50 MB once compressed.
PART_FRAMES = 780_000
LEVEL_ARRAYS = ("levels", "copy_levels")
CHECKPOINT_EVERY_STEPS = 500


def pack(arguments: argparse.Namespace) -> None:
    """Write the recordings that are not held out, shuffled so that each part is a fair sample by itself."""
    corpus, _ = Corpus.load(arguments.corpus).split()
    order = np.random.default_rng(0).permutation(len(corpus))
    n_frames = np.diff(corpus.bounds) + np.bincount(corpus.copy_owners, np.diff(corpus.copy_bounds), len(corpus))
    parts = np.cumsum(n_frames[order]).astype(int) // PART_FRAMES
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number in np.unique(parts):
        arrays = vars(Corpus.join(corpus[n]._replace(name=str(n)) for n in order[parts == number]))
        # Neighbouring bins are alike, so their differences compress better.
        steps = {name: np.diff(arrays[name] // STEP_LEVELS, axis=1, prepend=np.uint8(0)) for name in LEVEL_ARRAYS}
        np.savez_compressed(arguments.out / f"part{number}.npz", **arrays | steps)


def unpack(path: Path) -> Corpus:
    with np.load(path) as arrays:
        levels = {
            name: np.cumsum(arrays[name], axis=1, dtype=np.uint8) * np.uint8(STEP_LEVELS) for name in LEVEL_ARRAYS
        }
        return Corpus(**{**arrays, **levels})


def train(arguments: argparse.Namespace) -> None:
    """Train the descriptor on the packed parts, and stop early if the time runs out."""
    stop_at_s = time.monotonic() + 60 * arguments.minutes
    corpus = Corpus.join(part[n] for part in map(unpack, arguments.parts) for n in range(len(part)))
    plan = Plan(arguments.steps, arguments.batch, n_queries=0)
    arguments.work.mkdir(parents=True, exist_ok=True)
    _, trainer = plan.trainer(corpus)
    if (checkpoint := arguments.work / "descriptor.pt").exists():
        trainer.resume(checkpoint)
    for loss in trainer.run():
        if trainer.step % CHECKPOINT_EVERY_STEPS == 0:
            trainer.save(checkpoint)
            print(f"step {trainer.step}: loss {loss:.3f}", flush=True)
        if time.monotonic() > stop_at_s:
            break
    trainer.save(checkpoint)
    print(f"saved at step {trainer.step} of {trainer.n_steps}, on {torch_device(None)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    packing = commands.add_parser("pack")
    packing.add_argument("corpus", type=Path, help="corpus.npz in the work folder of `acd train`")
    packing.add_argument("out", type=Path)
    packing.set_defaults(run=pack)
    training = commands.add_parser("train")
    training.add_argument("parts", type=Path, nargs="+")
    training.add_argument("--work", type=Path, required=True, help="gets the checkpoint, and is resumed from")
    training.add_argument("--steps", type=int, required=True)
    training.add_argument("--batch", type=int, default=512)
    training.add_argument("--minutes", type=float, default=float("inf"), help="save and stop after this long")
    training.set_defaults(run=train)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
