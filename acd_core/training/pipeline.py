"""`acd train` from end to end: read, train, export, check, calibrate. Reading and training resume."""

from __future__ import annotations

import hashlib
import json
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
from acd_core.training.contrastive import Contrastive
from acd_core.training.corpus import Corpus
from acd_core.training.decoys import read_decoy
from acd_core.training.finetune import micro_ap, network_of
from acd_core.training.network import Network
from acd_core.training.pairs import PairSampler, labelled_example
from acd_core.training.plan import Plan
from acd_core.training.reading import read_recording
from acd_core.training.sampler import Sampler
from acd_core.training.trainer import Trainer, torch_device
from acd_core.training.trials import QUERIES_PER_TASK, Trials, without_duplicates
from acd_core.tuning import Tuning
from acd_core.workers.parallel import parallel_map

MIN_RECORDINGS = 12
MIN_COPIES = 2
DECOY_SHARE, MIN_DECOYS = 0.4, 12
# Editing a file's copies costs about this many times as much as reading it.
_EDITING_COST = 3


@dataclass(frozen=True)
class Training:
    """One run, which writes its model to `out` and keeps its corpus and checkpoints in `work`. Both folders exist."""

    plan: Plan
    out: Path
    work: Path
    jobs: int | None
    tally: Tally
    say: Callable[[str], None]

    def train(self, paths: Iterable[PathLike]) -> None:
        device = self._prepare()
        trained, held_out = self._corpus(
            gather(paths, installed_plugins(), self.tally), "afresh", MIN_RECORDINGS
        ).split()
        minutes = [len(part.levels) * FRAME_S / 60 for part in (trained, held_out)]
        self.say(f"Training on {minutes[0]:,.0f} minutes of audio on {device}, with {minutes[1]:,.0f} held out")
        network, restorer, trainers = self.plan.trainers(trained)
        for name, trainer in trainers.items():
            self._run(name, trainer)
        networks = self._export(network, trained, held_out), export.export_restorer(restorer, trained.samples(200))
        calibration = self._calibrate(export.serialise(*networks, Calibration()), held_out)
        replace_file(self.out, export.serialise(*networks, calibration))
        self.say(f"Wrote {self.out}")

    def fine_tune(self, pairs: Sequence[Pair], paths: Iterable[PathLike], start: Path | None) -> bool:
        """Tune the model in `start`, or the shipped one. Write it only if it is no worse on the pairs held back."""
        device, plan = self._prepare(), self.plan
        base = start.read_bytes() if start else shipped_model()
        calibration = Tuning.of(base).calibration
        own_pairs.existing_files(pairs)
        taught, held_back = hold_back(pairs, lambda pair: (pair.query, pair.reference))
        tested = {name for pair in held_back for name in (pair.query, pair.reference * pair.is_copy)}
        taught = [pair for pair in taught if pair.is_copy]
        if min(len(taught), n_held_back := sum(pair.is_copy for pair in held_back)) < MIN_COPIES:
            raise UsageError(
                f"fine-tuning needs {MIN_COPIES} copies to learn from and {MIN_COPIES} among the quarter of the "
                f"queries that are held back, and these pairs have {len(taught)} and {n_held_back}"
            )
        originals = {pair.reference for pair in taught}
        found = gather([*paths, *sorted(originals)], installed_plugins(), self.tally)
        sources = [source for source in found if source.name in originals or source.name not in tested]
        corpus = self._corpus(sources, hashlib.sha256(base + repr(taught).encode()).hexdigest(), fewest=2)
        aligned = parallel_map(labelled_example, taught, start, jobs=self.jobs, cost_s=len(taught))
        examples = [example for example in self.tally.track(aligned, "Aligning", len(taught)) if example]
        if not examples:
            raise InputError("none of the pairs can be lined up: give their spans")
        self.say(f"Fine-tuning on {len(examples):,} of {len(taught):,} copies, with {len(held_back):,} pairs held back")
        lesson = Contrastive(network_of(base), Sampler(corpus, device), PairSampler(examples, device))
        self._run("descriptor", Trainer(lesson, plan.n_steps, plan.batch, plan.seed, device, fine=True))
        tuned = export.serialise(self._export(lesson.network, corpus, corpus), export.restorer_of(base), calibration)
        references = sorted({pair.reference for pair in pairs if pair.reference})
        before, after = (micro_ap(each, held_back, references, self.jobs) for each in (base, tuned))
        self.say(f"On the held-back pairs, micro-AP goes from {before:.3f} to {after:.3f}")
        if adopted := after >= before:
            replace_file(self.out, tuned)
        self.say(f"Wrote {self.out}" if adopted else f"That is worse, so {self.out} is not written")
        return adopted

    def _prepare(self) -> torch.device:
        """Fail now on whatever would fail after hours."""
        device = torch_device(self.plan.device)
        if self.jobs:
            torch.set_num_threads(self.jobs)
        return device

    def _corpus(self, sources: Sequence[Source], purpose: str, fewest: int) -> Corpus:
        """Read the audio, unless `work` holds it already for the same `purpose`."""
        corpus_path, manifest_path = self.work / "corpus.npz", self.work / "files.json"
        manifest = json.dumps([purpose, *((source.name, source.stamp.size_bytes) for source in sources)])
        if corpus_path.exists() and manifest_path.exists() and manifest_path.read_text() == manifest:
            for source in sources:
                self.tally.skip(source.name)
            return Corpus.load(corpus_path)
        if any(self.work.glob("*.pt")):
            raise UsageError(f"{self.work} holds a run on other files: delete it, or choose another folder with --work")
        recordings, names = [], [source.name for source in sources]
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
        if len(recordings) < fewest:
            raise UsageError(f"training needs at least {fewest} recordings, and these paths hold {len(recordings)}")
        corpus = Corpus.join(recordings)
        corpus.save(corpus_path)
        manifest_path.write_text(manifest)
        return corpus

    def _run(self, name: str, trainer: Trainer) -> None:
        trainer.finish(self.work / f"{name}.pt", f"the {name}", self.tally, self.say)

    def _export(self, network: Network, trained: Corpus, checked: Corpus) -> onnx.ModelProto:
        model = export.export(network, trained.samples(200))
        cosine = export.check(model, network, np.concatenate(checked.samples(20)))
        self.say(f"ONNX Runtime agrees with torch: their descriptors' cosine is at least {cosine:.3f}")
        return model

    def _calibrate(self, model: bytes, held_out: Corpus) -> Calibration:
        seed, numbers = self.plan.seed, range(max(MIN_DECOYS, int(DECOY_SHARE * len(held_out))))
        decoys = filter(None, parallel_map(read_decoy, numbers, seed, jobs=self.jobs, cost_s=len(numbers) / 40))
        trials = Trials(model, Corpus.join([*without_duplicates(held_out, model), *decoys]), seed, self.work)
        tasks = range(self.plan.n_queries // QUERIES_PER_TASK)
        results = parallel_map(Trials.run, tasks, trials, jobs=self.jobs, cost_s=len(tasks) / 4)
        return calibrate(list(chain.from_iterable(self.tally.track(results, "Calibrating", len(tasks)))), seed)
