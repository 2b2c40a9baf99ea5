"""Trains the restorer, the scorer and the examiner, which come with acd and judge the candidates of every model.

It reads the corpus that `acd train` has left in WORK, and writes the networks into acd_core/neural/. Run it again to
resume. It needs espeak-ng.
"""

import argparse
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from corpus import unpack
from examinations import ASSORTED_MIX, FAMILY_MIX, examinations
from families import Families, assorted, package_of
from related import pair_of, related_pairs

from acd_core.neural import judge
from acd_core.neural.model import shipped_model, shipped_session
from acd_core.support.files import replace_file
from acd_core.tally import Tally
from acd_core.training import export
from acd_core.training.corpus import Corpus
from acd_core.training.examiner import Examination, Examiner, ExaminerObjective
from acd_core.training.restorer import Restorer, RestorerObjective
from acd_core.training.sampler import Sampler
from acd_core.training.scorer import CELL_STEP, CorrectorObjective, Example, PerceptronsObjective, Scorer
from acd_core.training.trainer import Trainer, torch_device
from acd_core.training.trial_queries import CLIPS, FAINT_CLIPS, SAMPLES, WHOLE_FILES
from acd_core.training.trials import QUERIES_PER_TASK, Outcome, Trials, insiders, outsiders, without_duplicates
from acd_core.workers.parallel import parallel_map

# These values were set by hand.
RESTORER_STEPS, RESTORER_BATCH = 4800, 32
PERCEPTRON_STEPS, PERCEPTRON_BATCH = 4000, 512
CORRECTOR_STEPS, CORRECTOR_BATCH = 2400, 128
EXAMINER_STEPS, EXAMINER_BATCH = 2000, 96
# The corpus is cut into this many libraries of about three hours each, so that each is small enough to be scanned.
N_SLICES = 7
# A round of clips searches one library for QUERIES_PER_ROUND queries. The first rounds take the slices in turn, and the
# rest take libraries that are drawn at random.
CLIP_ROUNDS = [CLIPS] * 2 * N_SLICES + [FAINT_CLIPS] * 10 + [SAMPLES] * 5
N_CLIP_ROUNDS, QUERIES_PER_ROUND = len(CLIP_ROUNDS), 1500
# A round of families makes and searches FAMILIES_PER_ROUND of them. Their examples count for less, because most
# collections are not so alike.
N_FAMILY_ROUNDS, FAMILIES_PER_ROUND, FAMILY_WEIGHT = 6, 16, 0.4
# A round for the examiner searches as many families, and some libraries of assorted clips.
N_EXAMINER_ROUNDS, ASSORTED_PER_ROUND = 8, 4
DRUM_KIT_PACKAGE, DRUM_KIT = "avldrums.lv2-soundfont", "Red_Zeppelin_4_LV2.sf2"
# The scorer and the examiner are so small that a GPU would not speed them up.
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Rounds:
    """Runs rounds of trials on the corpus in `work`, and keeps the examples of each round in a file."""

    work: Path
    seed: int

    def for_scorer(self, number: int) -> Path:
        """Run one of the scorer's rounds. The rounds of clips come first, and then those of families."""
        examples = self._clips(number) if number < N_CLIP_ROUNDS else self._like_sounds(number - N_CLIP_ROUNDS)
        return self._keep(f"trials-{number}", examples)

    def for_examiner(self, number: int) -> Path:
        """Run one of the examiner's rounds, on other families than the scorer has learnt from."""
        return self._keep(f"examinations-{number}", self._examinations(N_FAMILY_ROUNDS + number))

    def _keep(self, name: str, examples: Iterator[object]) -> Path:
        """Draw the examples and save them, unless an earlier run has done so."""
        if not (path := self.work / f"{name}.pickle").exists():
            replace_file(path, pickle.dumps(list(examples)))
        return path

    def _clips(self, number: int) -> Iterator[Example]:
        corpus, rng = self._corpus, np.random.default_rng([self.seed, number])
        packages = np.array(list(map(package_of, corpus.names)))
        if (mix := CLIP_ROUNDS[number]) == CLIPS:
            # Neighbouring files are by the same people, so a slice of the corpus is full of like sounds.
            shares = (number % N_SLICES + np.arange(2)) / N_SLICES
            chosen = np.arange(*np.searchsorted(corpus.bounds, shares * corpus.bounds[-1]))
        else:
            is_from_half = np.isin(packages, rng.permutation(np.unique(packages))[::2])
            chosen = np.flatnonzero(is_from_half & (rng.random(len(corpus)) < 2 / N_SLICES))
        part = Corpus.join(corpus[n] for n in chosen)
        # The files of one package share much audio, so the backgrounds come from other packages.
        backgrounds = Corpus.join(corpus[n] for n in np.flatnonzero(~np.isin(packages, packages[chosen])))
        trials = Trials(shipped_model(), part, backgrounds, self.seed * 1000 + number, self.work, mix)
        found = list(_outcomes(trials, QUERIES_PER_ROUND))
        related = related_pairs([outcome for outcome, _ in found], part)
        yield from (example for outcome, example in found if pair_of(outcome) not in related)

    def _like_sounds(self, number: int) -> Iterator[Example]:
        backgrounds = outsiders(self._corpus)
        for family in range(number * FAMILIES_PER_ROUND, (number + 1) * FAMILIES_PER_ROUND):
            members = self._families.corpus(self.seed, family)
            trials = Trials(shipped_model(), members, backgrounds, self.seed * 1000 + family, self.work, WHOLE_FILES)
            for _, example in _outcomes(trials, 2 * len(members)):
                yield example._replace(weight=FAMILY_WEIGHT * example.weight)

    def _examinations(self, number: int) -> Iterator[Examination]:
        rng = np.random.default_rng([self.seed, number])
        backgrounds = assorted(outsiders(self._corpus), rng).sounds
        for family in range(number * FAMILIES_PER_ROUND, (number + 1) * FAMILIES_PER_ROUND):
            yield from examinations(self._families.make(self.seed, family), backgrounds, FAMILY_MIX, rng, self.work)
        for _ in range(ASSORTED_PER_ROUND):
            yield from examinations(assorted(self._insiders, rng), backgrounds, ASSORTED_MIX, rng, self.work)

    @cached_property
    def _families(self) -> Families:
        return Families(self._insiders, drum_kit=next(unpack(DRUM_KIT_PACKAGE, self.work).rglob(DRUM_KIT)))

    @cached_property
    def _insiders(self) -> Corpus:
        """The recordings that families and libraries are made of. Backgrounds come from the other third."""
        return insiders(self._corpus)

    @cached_property
    def _corpus(self) -> Corpus:
        return Corpus.load(self.work / "unique.npz")


def _outcomes(trials: Trials, n_queries: int) -> Iterator[tuple[Outcome, Example]]:
    """Run the trials with a stand-in for the scorer, which keeps every run's cells and gives it even odds."""
    cells_by_measures = {}

    def keep(cells: np.ndarray, measures: list[float]) -> float:
        cells_by_measures[tuple(measures)] = np.rint(cells / CELL_STEP).clip(-127, 127).astype(np.int8)
        return 0.0

    with mock.patch.object(judge, "score", keep):
        outcomes = [outcome for task in range(round(n_queries / QUERIES_PER_TASK)) for outcome in trials.run(task)]
    for outcome in outcomes:
        *measures, _, _, log_chances = outcome.measures
        cells = cells_by_measures[tuple(measures)]
        yield outcome, Example(cells, np.float32(measures), log_chances, outcome.is_copy, outcome.weight)


def train_restorer(work: Path, seed: int, device: torch.device) -> None:
    corpus, _ = Corpus.load(work / "corpus.npz").split()
    torch.manual_seed(seed)
    restorer = Restorer()
    objective = RestorerObjective(restorer, Sampler(corpus, device), corpus, device)
    trainer = Trainer(objective, RESTORER_STEPS, RESTORER_BATCH, seed, device)
    trainer.finish(work / "restorer.pt", "the restorer", Tally(), print)
    _ship("restorer", export.export_restorer(restorer, corpus.excerpts(200)))


def train_scorer(rounds: Rounds, jobs: int | None) -> None:
    work, seed = rounds.work, rounds.seed
    examples = _examples(Rounds.for_scorer, N_CLIP_ROUNDS + N_FAMILY_ROUNDS, rounds, jobs)
    torch.manual_seed(seed)
    scorer = Scorer(examples)
    trainer = Trainer(PerceptronsObjective(scorer, examples), PERCEPTRON_STEPS, PERCEPTRON_BATCH, seed, CPU)
    trainer.finish(work / "perceptrons.pt", "the scorer's perceptrons", Tally(), print)
    trainer = Trainer(CorrectorObjective(scorer, examples), CORRECTOR_STEPS, CORRECTOR_BATCH, seed, CPU)
    trainer.finish(work / "corrector.pt", "the scorer's corrector", Tally(), print)
    _ship("scorer", export.export_scorer(scorer))


def train_examiner(rounds: Rounds, jobs: int | None) -> None:
    examples = _examples(Rounds.for_examiner, N_EXAMINER_ROUNDS, rounds, jobs)
    torch.manual_seed(rounds.seed)
    examiner = Examiner()
    trainer = Trainer(ExaminerObjective(examiner, examples), EXAMINER_STEPS, EXAMINER_BATCH, rounds.seed, CPU)
    trainer.finish(rounds.work / "examiner.pt", "the examiner", Tally(), print)
    _ship("examiner", export.export_examiner(examiner))


def _examples(run: Callable[[Rounds, int], Path], n_rounds: int, rounds: Rounds, jobs: int | None) -> list[Any]:
    paths = parallel_map(run, range(n_rounds), rounds, jobs=jobs, cost_s=100 * n_rounds)
    return [example for path in paths for example in pickle.loads(path.read_bytes())]


def _ship(name: str, network: bytes) -> None:
    """Put a network into acd. Each is trained on the matches that are found with those before it."""
    replace_file(Path(judge.__file__).with_name(f"{name}.onnx"), network)
    shipped_session.cache_clear()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="holds corpus.npz, and gets the checkpoints")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="how many processes run trials (default: all cores)")
    arguments = parser.parse_args()
    work = arguments.work
    train_restorer(work, arguments.seed, torch_device(None))
    if not (unique := work / "unique.npz").exists():
        Corpus.join(without_duplicates(Corpus.load(work / "corpus.npz"), shipped_model())).save(unique)
    # The workers cannot share the download.
    unpack(DRUM_KIT_PACKAGE, work)
    train_scorer(Rounds(work, arguments.seed), arguments.jobs)
    train_examiner(Rounds(work, arguments.seed), arguments.jobs)


if __name__ == "__main__":
    main()
