"""Refits a model to people's verdicts without retraining its networks.

Two parts can change: the calibration, which turns evidence into a score, and the boundary between easy and hard edits.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product

import numpy as np
import onnx

from acd_core.engine import Boundary
from acd_core.errors import UsageError
from acd_core.neural.calibration import Calibration
from acd_core.neural.fitting import fit
from acd_core.neural.model import METADATA_KEY, OnnxDescriptor
from acd_core.odds import MIN_SCORE
from acd_core.pairs import hold_back
from acd_core.records import Kind, Match

# A label is a match with the kind that a person gave it, or with None if the person said that it is no copy.
type Label = tuple[Match, Kind | None]

# All of these values were set by hand.
# A part is refitted only if it has this many labels to fit, and this many more to test the fit on.
MIN_LABELS = 6
MIN_HELD_BACK = 2
# These L2 penalties hold the calibration near the base model's. With smaller ones, a few labels would move it far.
WEIGHT_PENALTY = 10.0
BIAS_PENALTY = 1.0
# A match without evidence, such as an exact copy, is taken to be this certain.
_SURE_LOG_ODDS = 20.0
# This turns a match's margin from the boundary into the log odds that its edit is easy.
_LOG_ODDS_PER_MARGIN = 8
# The boundary's search scales each limit by these powers of two, from about a third to about three times.
_LIMIT_OCTAVES = np.linspace(-1.6, 1.6, 17)
# Moving a limit by an octave costs as much as this many errors, so of equally good boundaries the nearest wins.
_ERRORS_PER_OCTAVE = 0.1


@dataclass(frozen=True)
class Tuning:
    """The part of a model file that labels can change."""

    calibration: Calibration

    @classmethod
    def of(cls, model: bytes | None) -> Tuning:
        """Read the tuning in a model file. Raise UsageError if the file is not a model of the default engine."""
        if not model or not (descriptor := OnnxDescriptor.load(model)):
            raise UsageError("only a model from `acd train`, or the shipped one, can learn from labels")
        return cls(Calibration.of(descriptor.calibration))

    @property
    def boundary(self) -> Boundary:
        return Boundary(**self.calibration.boundary)

    def into(self, model: bytes) -> bytes:
        """Return `model` with this tuning in place of its own."""
        proto = onnx.load_from_string(model)
        (entry,) = (each for each in proto.metadata_props if each.key == METADATA_KEY)
        entry.value = json.dumps(json.loads(entry.value) | {"calibration": asdict(self.calibration)})
        return bytes(proto.SerializeToString())

    def log_odds(self, match: Match | None) -> float:
        """Return a match's log odds under this tuning. None stands for a pair in which nothing was found."""
        if match is None:
            return math.log(MIN_SCORE)
        return self.calibration.log_odds(match.evidence) if match.evidence else _SURE_LOG_ODDS

    def logits(self, match: Match | None) -> dict[Kind | None, float]:
        """Return a logit for each possible verdict, with None for no copy. Their softmax gives the probabilities."""
        half = self.log_odds(match) / 2
        if match is None or not match.kind.is_edited:
            return {None: -half, match.kind if match else Kind.EDITED_HARD: half}
        easy_log_odds = _LOG_ODDS_PER_MARGIN * self.boundary.margin(match.tempo, match.semitones, match.fidelity)
        easy = half - float(np.logaddexp(0, -easy_log_odds))
        hard = half - float(np.logaddexp(0, easy_log_odds))
        return {None: -half, Kind.EDITED_EASY: easy, Kind.EDITED_HARD: hard}


@dataclass(frozen=True)
class Evaluation:
    """The cost of one part of a tuning on the held-back labels, before and after refitting. Lower is better.

    Both costs are NaN if there were too few labels to refit.
    """

    name: str
    measure: str
    n_labels: int
    n_held_back: int
    before: float = math.nan
    after: float = math.nan

    @property
    def adopted(self) -> bool:
        return self.after < self.before

    def __str__(self) -> str:
        if math.isnan(self.after):
            needed = f"{MIN_LABELS} labels and {MIN_HELD_BACK} more that are held back"
            return f"The {self.name} is kept: it needs {needed}, and has {self.n_labels} and {self.n_held_back}"
        return (
            f"The {self.name} is {'refitted' if self.adopted else 'kept'}: on {self.n_held_back} held-back labels, its "
            f"{self.measure} is {self.before:.3f}, and after refitting to {self.n_labels} others {self.after:.3f}"
        )


def refit(base: Tuning, current: Tuning, labels: Sequence[Label]) -> tuple[Tuning, list[Evaluation]]:
    """Refit the calibration and the boundary to `labels`, and return the new tuning with an evaluation of each part.

    Each part is fitted near that of `base`, and replaces that of `current` only if it does better on held-back labels.
    """
    with_evidence = [(match, kind) for match, kind in labels if match.evidence]
    edited = [(match, kind) for match, kind in labels if kind and kind.is_edited]
    evaluations = []
    parts: list[tuple[str, str, Sequence[Label], Callable[..., Tuning], Callable[..., float]]] = [
        ("calibration", "log loss", with_evidence, _fit_calibration, _log_loss),
        ("easy/hard boundary", "error rate", edited, _fit_boundary, _error_rate),
    ]
    for name, measure, usable, fit_part, cost in parts:
        training, held_back = hold_back(usable, lambda label: (label[0].query, label[0].reference))
        evaluation = Evaluation(name, measure, len(training), len(held_back))
        if len(training) >= MIN_LABELS and len(held_back) >= MIN_HELD_BACK:
            candidate = fit_part(base, current, training)
            evaluation = replace(evaluation, before=cost(current, held_back), after=cost(candidate, held_back))
            if evaluation.adopted:
                current = candidate
        evaluations.append(evaluation)
    return current, evaluations


def _fit_calibration(base: Tuning, current: Tuning, labels: Sequence[Label]) -> Tuning:
    """Return `current` with the linear term of the base calibration, corrected by a logistic regression."""
    # The last measure is the log of the query's chances of a false match, whose weight is fixed.
    features = np.array([match.evidence[:-1] for match, _ in labels])
    copies = np.array([kind is not None for _, kind in labels])
    offsets = np.array([base.log_odds(match) for match, _ in labels])
    change = fit(features, copies, np.ones(len(labels)), offsets, stiffness=WEIGHT_PENALTY, bias_stiffness=BIAS_PENALTY)
    weights = np.add(base.calibration.weights, change.weights).tolist()
    return Tuning(replace(current.calibration, weights=weights, bias=base.calibration.bias + change.bias))


def _log_loss(tuning: Tuning, labels: Sequence[Label]) -> float:
    return float(np.mean([np.logaddexp(0, tuning.log_odds(match) * (-1 if kind else 1)) for match, kind in labels]))


def _fit_boundary(base: Tuning, current: Tuning, labels: Sequence[Label]) -> Tuning:
    """Return `current` with the boundary that makes the fewest errors, from a grid around the base boundary."""
    # Fidelity is negated, so that an edit is easy when all three numbers are at most their limits.
    changes = np.array([(abs(math.log2(match.tempo)), abs(match.semitones), -match.fidelity) for match, _ in labels])
    easy = np.array([kind == Kind.EDITED_EASY for _, kind in labels])
    old = base.boundary
    octaves = np.array(list(product(_LIMIT_OCTAVES, repeat=3)))
    limits = np.array([old.tempo_octaves, old.semitones, -old.fidelity]) * 2**octaves
    n_errors = np.array([np.count_nonzero((changes <= each).all(axis=1) != easy) for each in limits])
    costs = n_errors + _ERRORS_PER_OCTAVE * np.abs(octaves).sum(axis=1)
    tempo_octaves, semitones, fidelity = np.abs(limits[costs.argmin()]).tolist()
    return Tuning(replace(current.calibration, boundary=asdict(Boundary(tempo_octaves, semitones, fidelity))))


def _error_rate(tuning: Tuning, labels: Sequence[Label]) -> float:
    boundary = tuning.boundary
    wrong = [boundary.kind(match.tempo, match.semitones, match.fidelity) != kind for match, kind in labels]
    return float(np.mean(wrong))
