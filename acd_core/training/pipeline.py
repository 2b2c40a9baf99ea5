"""`acd train` from end to end: read, train, export, check, calibrate. Each stage resumes."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from acd_core.errors import UsageError
from acd_core.neural.calibration import N_EVIDENCE, Calibration
from acd_core.neural.frontend import FRAME_S
from acd_core.parallel import spread
from acd_core.plugins import load_plugins
from acd_core.sources import PathLike, Source, gather, reading_cost_s
from acd_core.tally import Tally
from acd_core.training import export
from acd_core.training.calibrate import calibrate
from acd_core.training.corpus import Corpus, read_levels
from acd_core.training.trainer import Trainer

MIN_RECORDINGS = 12
MIN_RECORDING_S = 0.5
CHECKPOINT_EVERY_S = 30


@dataclass(frozen=True)
class Plan:
    n_steps: int
    batch: int
    n_queries: int
    seed: int = 0
    device: str | None = None


def train(
    paths: Iterable[PathLike],
    out: Path,
    work: Path,
    plan: Plan,
    *,
    jobs: int | None,
    tally: Tally,
    say: Callable[[str], None],
) -> None:
    """Write a calibrated model to `out`, keeping the corpus and the checkpoint in `work`."""
    device = _device(plan.device)
    plugins = load_plugins()
    sources = gather(paths, plugins, tally)
    for folder in (work, out.parent):
        folder.mkdir(parents=True, exist_ok=True)
    trained, held_out = _corpus(sources, work, jobs, tally).split()
    minutes = [len(part.levels) * FRAME_S / 60 for part in (trained, held_out)]
    say(f"Training on {minutes[0]:,.0f} minutes of audio on {device}, with {minutes[1]:,.0f} held out")

    if jobs:
        torch.set_num_threads(jobs)
    # Reverb tails decay into denormal numbers, which most CPUs are very slow at.
    torch.set_flush_denormal(True)
    trainer = Trainer(trained, n_steps=plan.n_steps, batch=plan.batch, seed=plan.seed, device=device)
    _run(trainer, plan.n_steps, work / "checkpoint.pt", tally, say)
    torch.set_flush_denormal(False)

    model = export.export(trainer.network, trained.samples(200))
    cosine = export.check(model, trainer.network, np.concatenate(held_out.samples(20)))
    say(f"ONNX Runtime agrees with torch: their descriptors' cosine is at least {cosine:.3f}")
    uncalibrated = export.serialise(model, Calibration([0.0] * N_EVIDENCE, 0.0))
    torch.set_num_threads(1)
    calibration, recall = calibrate(uncalibrated, held_out, plan.n_queries, plan.seed, plugins, tally)
    partial = out.with_name(f"{out.name}.partial")
    partial.write_bytes(export.serialise(model, calibration))
    partial.replace(out)
    say(f"Wrote {out}, which finds {recall:.0%} of edited clips of the held-out audio")


def _device(name: str | None) -> torch.device:
    if name not in (None, "cpu", "cuda"):
        raise UsageError(f"the device is cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("torch finds no CUDA device")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def _corpus(sources: Sequence[Source], work: Path, jobs: int | None, tally: Tally) -> Corpus:
    """Read the audio, unless `work` holds it already."""
    corpus_path, manifest_path = work / "corpus.npz", work / "files.json"
    manifest = json.dumps([(source.name, source.stamp.size_bytes) for source in sources])
    if corpus_path.exists() and manifest_path.exists() and manifest_path.read_text() == manifest:
        for source in sources:
            tally.skip(source.name)
        return Corpus.load(corpus_path)
    if (work / "checkpoint.pt").exists():
        raise UsageError(f"{work} holds a run on other files: delete it, or choose another folder with --work")
    recordings = []
    results = spread(read_levels, sources, None, jobs=jobs, cost_s=reading_cost_s(sources))
    for source, levels in tally.track(zip(sources, results, strict=True), "Reading", len(sources)):
        if isinstance(levels, Exception):
            tally.fail(source.name, levels)
        elif len(levels) * FRAME_S < MIN_RECORDING_S:
            tally.skip(source.name)
        else:
            tally.read(source.name)
            recordings.append((source.name, levels))
    if len(recordings) < MIN_RECORDINGS:
        raise UsageError(f"training needs at least {MIN_RECORDINGS} recordings, and these paths hold {len(recordings)}")
    corpus = Corpus.join(recordings)
    corpus.save(corpus_path)
    manifest_path.write_text(manifest)
    return corpus


def _run(trainer: Trainer, n_steps: int, checkpoint: Path, tally: Tally, say: Callable[[str], None]) -> None:
    if checkpoint.exists():
        trainer.resume(checkpoint)
        say(f"Resuming after step {trainer.step:,}")
    losses, saved_at_s = [], time.monotonic()
    for loss in tally.track(trainer.run(), "Training", n_steps - trainer.step):
        losses.append(loss)
        if trainer.step == n_steps or time.monotonic() - saved_at_s > CHECKPOINT_EVERY_S:
            trainer.save(checkpoint)
            say(f"Step {trainer.step:,} of {n_steps:,}: loss {fmean(losses):.3f}")
            losses, saved_at_s = [], time.monotonic()
