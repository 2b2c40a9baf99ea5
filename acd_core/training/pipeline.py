"""`acd train` from end to end: read, train, export, check, calibrate. Each stage resumes."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean

import numpy as np
import onnx
import torch

from acd_core.dataset import own_pairs
from acd_core.errors import InputError, UsageError
from acd_core.files import replace_file
from acd_core.neural.calibration import N_EVIDENCE, Calibration
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.model import shipped_model
from acd_core.pairs import Pair, hold_back
from acd_core.parallel import spread
from acd_core.plugins import installed_plugins
from acd_core.sources import PathLike, Source, gather, reading_cost_s
from acd_core.tally import Tally
from acd_core.training import export
from acd_core.training.calibrate import calibrate
from acd_core.training.corpus import Corpus, read_levels
from acd_core.training.finetune import micro_ap, network_of
from acd_core.training.network import Network
from acd_core.training.pairs import Example, PairSampler, edited_examples, labelled_example, plan_edits
from acd_core.training.trainer import Trainer
from acd_core.tuning import Tuning

MIN_RECORDINGS = 12
MIN_COPIES = 2
MIN_RECORDING_S = 0.5
CHECKPOINT_EVERY_S = 30


@dataclass(frozen=True)
class Plan:
    n_steps: int
    batch: int
    n_queries: int
    seed: int = 0
    device: str | None = None
    # Copies that are made with the dataset's transforms, beside the cheap edits.
    n_real_edits: int = 0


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
    out.parent.mkdir(parents=True, exist_ok=True)
    plugins = installed_plugins()
    corpus = _corpus(gather(paths, plugins, tally), work, "afresh", jobs, tally, fewest=MIN_RECORDINGS)
    trained, held_out = corpus.split()
    minutes = [len(part.levels) * FRAME_S / 60 for part in (trained, held_out)]
    say(f"Training on {minutes[0]:,.0f} minutes of audio on {device}, with {minutes[1]:,.0f} held out")
    model = _learn(trained, held_out, None, [], work, plan, jobs, tally, say)
    uncalibrated = export.serialise(model, Calibration([0.0] * N_EVIDENCE, 0.0))
    calibration, recall = calibrate(uncalibrated, held_out, plan.n_queries, plan.seed, plugins, tally)
    replace_file(out, export.serialise(model, calibration))
    say(f"Wrote {out}, which finds {recall:.0%} of edited clips of the held-out audio")


def fine_tune(
    pairs: Sequence[Pair],
    paths: Iterable[PathLike],
    start: Path | None,
    out: Path,
    work: Path,
    plan: Plan,
    *,
    jobs: int | None,
    tally: Tally,
    say: Callable[[str], None],
) -> bool:
    """Tune the model in `start`, or the shipped one. Write it only if it is no worse on the pairs held back."""
    _device(plan.device)
    out.parent.mkdir(parents=True, exist_ok=True)
    base = start.read_bytes() if start else shipped_model()
    calibration = Tuning.of(base).calibration
    own_pairs.files(pairs)
    taught, held_back = hold_back(pairs, lambda pair: (pair.query, pair.reference))
    tested = {name for pair in held_back for name in (pair.query, pair.reference * pair.is_copy)}
    taught = [pair for pair in taught if pair.is_copy]
    if min(len(taught), n_held_back := sum(pair.is_copy for pair in held_back)) < MIN_COPIES:
        raise UsageError(
            f"fine-tuning needs {MIN_COPIES} copies to learn from and {MIN_COPIES} among the quarter of the queries "
            f"that are held back, and these pairs have {len(taught)} and {n_held_back}"
        )
    originals = {pair.reference for pair in taught}
    found = gather([*paths, *sorted(originals)], installed_plugins(), tally)
    sources = [source for source in found if source.name in originals or source.name not in tested]
    purpose = hashlib.sha256(base + repr(taught).encode()).hexdigest()
    corpus = _corpus(sources, work, purpose, jobs, tally, fewest=2)
    aligned = spread(labelled_example, taught, start, jobs=jobs, cost_s=len(taught))
    examples = [example for example in tally.track(aligned, "Aligning", len(taught)) if example]
    if not examples:
        raise InputError("none of the pairs can be lined up: give their spans")
    say(f"Fine-tuning on {len(examples):,} of {len(taught):,} copies, with {len(held_back):,} pairs held back")
    model = _learn(corpus, corpus, network_of(base), examples, work, plan, jobs, tally, say)
    tuned = export.serialise(model, calibration)
    references = sorted({pair.reference for pair in pairs if pair.reference})
    before, after = (micro_ap(each, held_back, references, jobs) for each in (base, tuned))
    say(f"On the held-back pairs, micro-AP goes from {before:.3f} to {after:.3f}")
    if adopted := after >= before:
        replace_file(out, tuned)
    say(f"Wrote {out}" if adopted else f"That is worse, so {out} is not written")
    return adopted


def _learn(
    trained: Corpus,
    checked: Corpus,
    start: Network | None,
    examples: Sequence[Example],
    work: Path,
    plan: Plan,
    jobs: int | None,
    tally: Tally,
    say: Callable[[str], None],
) -> onnx.ModelProto:
    """Train, export, and check the export on `checked`."""
    device, tasks = _device(plan.device), plan_edits(trained, plan.n_real_edits, plan.seed)
    edited = tally.track(spread(edited_examples, tasks, None, jobs=jobs, cost_s=len(tasks)), "Editing", len(tasks))
    pairs = PairSampler([*examples, *chain.from_iterable(edited)], device)
    if jobs:
        torch.set_num_threads(jobs)
    # Reverb tails decay into denormal numbers, which most CPUs are very slow at.
    torch.set_flush_denormal(True)
    trainer = Trainer(
        trained, n_steps=plan.n_steps, batch=plan.batch, seed=plan.seed, device=device, start=start, pairs=pairs
    )
    _run(trainer, plan.n_steps, work / "checkpoint.pt", tally, say)
    torch.set_flush_denormal(False)

    model = export.export(trainer.network, trained.samples(200))
    cosine = export.check(model, trainer.network, np.concatenate(checked.samples(20)))
    say(f"ONNX Runtime agrees with torch: their descriptors' cosine is at least {cosine:.3f}")
    torch.set_num_threads(1)
    return model


def _device(name: str | None) -> torch.device:
    if name not in (None, "cpu", "cuda"):
        raise UsageError(f"the device is cpu or cuda, not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("torch finds no CUDA device")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def _corpus(
    sources: Sequence[Source], work: Path, purpose: str, jobs: int | None, tally: Tally, *, fewest: int
) -> Corpus:
    """Read the audio, unless `work` holds it already for the same `purpose`."""
    work.mkdir(parents=True, exist_ok=True)
    corpus_path, manifest_path = work / "corpus.npz", work / "files.json"
    manifest = json.dumps([purpose, *((source.name, source.stamp.size_bytes) for source in sources)])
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
    if len(recordings) < fewest:
        raise UsageError(f"training needs at least {fewest} recordings, and these paths hold {len(recordings)}")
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
