"""Runs `acd train`: reads the audio, trains, exports, checks the export, and calibrates.

Reading and training resume where an interrupted run stopped.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import torch

from acd_core.dataset import own_pairs
from acd_core.decoding.sources import PathLike, Source, gather, reading_cost_s
from acd_core.errors import InputError, UsageError
from acd_core.neural.calibration import Calibration
from acd_core.neural.frontend import FRAME_S
from acd_core.neural.model import shipped_model
from acd_core.pairs import Pair, hold_back
from acd_core.plugins import installed_plugins
from acd_core.support.files import replace_file
from acd_core.tally import Tally
from acd_core.training import export
from acd_core.training.calibrate import calibrate
from acd_core.training.contrastive import ContrastiveObjective
from acd_core.training.corpus import Corpus
from acd_core.training.finetune import micro_ap, network_of
from acd_core.training.network import Network
from acd_core.training.pairs import PairSampler, labelled_example
from acd_core.training.plan import Plan
from acd_core.training.reading import read_recording
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer, torch_device
from acd_core.training.trials import QUERIES_PER_TASK, Trials, outsiders, without_duplicates
from acd_core.tuning import Tuning
from acd_core.workers.parallel import parallel_map

# These values were set by hand.
# A sixth of the recordings are held out, and calibration needs at least two.
MIN_RECORDINGS = 12
# Fine-tuning needs this many labelled copies to learn from, and as many again to be tested on.
MIN_COPIES = 2
# So many excerpts set the ranges of the 8-bit layers, and so many are used to check the export.
_N_QUANTISING_EXCERPTS = 200
_N_CHECKING_EXCERPTS = 20
# Editing a file's copies costs about this many times as much as reading it. Like the other costs in this file, it only
# decides whether starting worker processes is worthwhile.
_EDITING_COST = 3


@dataclass(frozen=True)
class Training:
    """One training run, which writes its model to `out` and keeps its corpus and checkpoints in `work`.

    The folder `work` and the folder of `out` must exist. `say` is given each line of the run's commentary.
    """

    plan: Plan
    out: Path
    work: Path
    jobs: int | None
    tally: Tally
    say: Callable[[str], None]

    def train(self, paths: Iterable[PathLike]) -> None:
        """Train a new model on the audio under `paths`."""
        device = self._prepare()
        sources = gather(paths, installed_plugins(), self.tally)
        trained, held_out = self._corpus(sources, "afresh", MIN_RECORDINGS).split()
        minutes = [len(part.levels) * FRAME_S / 60 for part in (trained, held_out)]
        self.say(f"Training on {minutes[0]:,.0f} minutes of audio on {device}, with {minutes[1]:,.0f} held out")
        network, trainer = self.plan.trainer(trained)
        self._run(trainer)
        exported = self._export(network, trained, held_out)
        model = export.serialise(exported, Calibration())
        if self.plan.n_queries:
            model = export.serialise(exported, self._calibrate(model, held_out))
        replace_file(self.out, model)
        self.say(f"Wrote {self.out}")

    def fine_tune(self, pairs: Sequence[Pair], paths: Iterable[PathLike], start: Path | None) -> bool:
        """Fine-tune the model in `start`, or the shipped one, on labelled pairs and the audio under `paths`.

        The result is written only if it is no worse on the pairs that are held back. Return whether it was written.
        """
        device = self._prepare()
        base = start.read_bytes() if start else shipped_model()
        calibration = Tuning.of(base).calibration
        own_pairs.existing_files(pairs)
        training, held_back = hold_back(pairs, lambda pair: (pair.query, pair.reference))
        copies = [pair for pair in training if pair.is_copy]
        held_back_copies = [pair for pair in held_back if pair.is_copy]
        if min(len(copies), len(held_back_copies)) < MIN_COPIES:
            raise UsageError(
                f"fine-tuning needs {MIN_COPIES} copies to learn from and {MIN_COPIES} among the quarter of the "
                f"queries that are held back, and these pairs have {len(copies)} and {len(held_back_copies)}"
            )
        originals = {pair.reference for pair in copies}
        tested = {pair.query for pair in held_back} | {pair.reference for pair in held_back_copies}
        found = gather([*paths, *sorted(originals)], installed_plugins(), self.tally)
        sources = [source for source in found if source.name in originals or source.name not in tested]
        corpus = self._corpus(sources, hashlib.sha256(base + repr(copies).encode()).hexdigest(), min_recordings=2)
        aligned = parallel_map(labelled_example, copies, start, jobs=self.jobs, cost_s=len(copies))
        examples = [example for example in self.tally.track(aligned, "Aligning", len(copies)) if example]
        if not examples:
            raise InputError("none of the pairs can be lined up: give their spans")
        self.say(f"Fine-tuning on {len(examples):,} of {len(copies):,} copies, with {len(held_back):,} pairs held back")

        network = network_of(base)
        objective = ContrastiveObjective(network, Sampler(corpus, device), PairSampler(examples, device))
        plan = self.plan
        self._run(Trainer(objective, plan.n_steps, plan.batch, plan.seed, device, from_export=True))
        tuned = export.serialise(self._export(network, corpus, corpus), calibration)

        references = sorted({pair.reference for pair in pairs if pair.reference})
        before = micro_ap(base, held_back, references, self.jobs)
        after = micro_ap(tuned, held_back, references, self.jobs)
        self.say(f"On the held-back pairs, micro-AP goes from {before:.3f} to {after:.3f}")
        if after < before:
            self.say(f"That is worse, so {self.out} is not written")
            return False
        replace_file(self.out, tuned)
        self.say(f"Wrote {self.out}")
        return True

    def _prepare(self) -> torch.device:
        """Choose the device before any audio is read, so that a wrong one is refused at once."""
        device = torch_device(self.plan.device)
        if self.jobs:
            torch.set_num_threads(self.jobs)
        return device

    def _corpus(self, sources: Sequence[Source], purpose: str, min_recordings: int) -> Corpus:
        """Read the audio, unless `work` already holds the same files, read for the same `purpose`."""
        corpus_path = self.work / "corpus.npz"
        manifest_path = self.work / "files.json"
        manifest = json.dumps([purpose, *((source.name, source.stamp.size_bytes) for source in sources)])
        if corpus_path.exists() and manifest_path.exists() and manifest_path.read_text() == manifest:
            for source in sources:
                self.tally.skip_unchanged(source.name)
            return Corpus.load(corpus_path)
        if any(self.work.glob("*.pt")):
            raise UsageError(f"{self.work} holds a run on other files: delete it, or choose another folder with --work")
        recordings = []
        names = [source.name for source in sources]
        cost_s = _EDITING_COST * reading_cost_s(sources)
        results = parallel_map(read_recording, names, self.plan.seed, jobs=self.jobs, cost_s=cost_s)
        for name, result in self.tally.track(zip(names, results, strict=True), "Reading", len(names)):
            if isinstance(result, Exception):
                self.tally.fail(name, result)
            elif result is None:
                self.tally.skip(name)
            else:
                self.tally.read(name)
                recordings.append(result)
        if len(recordings) < min_recordings:
            raise UsageError(
                f"training needs at least {min_recordings} recordings, and these paths hold {len(recordings)}"
            )
        corpus = Corpus.join(recordings)
        corpus.save(corpus_path)
        manifest_path.write_text(manifest)
        return corpus

    def _run(self, trainer: Trainer) -> None:
        trainer.finish(self.work / "descriptor.pt", "the descriptor", self.tally, self.say)

    def _export(self, network: Network, trained: Corpus, checked: Corpus) -> onnx.ModelProto:
        model = export.export(network, trained.excerpts(_N_QUANTISING_EXCERPTS))
        cosine = export.check(model, network, np.concatenate(checked.excerpts(_N_CHECKING_EXCERPTS)))
        self.say(f"ONNX Runtime agrees with torch: their descriptors' cosine is at least {cosine:.3f}")
        return model

    def _calibrate(self, model: bytes, held_out: Corpus) -> Calibration:
        corpus = Corpus.join(without_duplicates(held_out, model))
        trials = Trials(model, corpus, outsiders(corpus), self.plan.seed, self.work)
        tasks = range(math.ceil(self.plan.n_queries / QUERIES_PER_TASK))
        results = parallel_map(Trials.run, tasks, trials, jobs=self.jobs, cost_s=len(tasks) / 4)
        return calibrate(list(chain.from_iterable(self.tally.track(results, "Calibrating", len(tasks)))))
