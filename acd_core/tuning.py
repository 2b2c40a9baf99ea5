"""Learns from people's verdicts without retraining: the calibration, and the line between easy and hard."""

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

# A match, and its kind as a person gave it, or None for no copy.
Label = tuple[Match, Kind | None]

MIN_LABELS, MIN_HELD_BACK = 6, 2
# A few labels may move the calibration, but not far.
STIFFNESS, BIAS_STIFFNESS = 10.0, 1.0
_SURE_LOG_ODDS = 20.0


@dataclass(frozen=True)
class Tuning:
    """The part of a model file that labels can change."""

    calibration: Calibration

    @classmethod
    def of(cls, model: bytes | None) -> Tuning:
        if not model or not (descriptor := OnnxDescriptor.load(model)):
            raise UsageError("only a model from `acd train`, or the shipped one, can learn from labels")
        return cls(Calibration(**descriptor.calibration))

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
        """Score a match again. None stands for a pair in which nothing was found."""
        if match is None:
            return math.log(MIN_SCORE)
        return self.calibration.log_odds(match.evidence) if match.evidence else _SURE_LOG_ODDS

    def logits(self, match: Match | None) -> dict[Kind | None, float]:
        """Return a logit for each verdict that is in question. Their softmax gives the probabilities."""
        half = self.log_odds(match) / 2
        if match is None or not match.kind.is_edited:
            return {None: -half, match.kind if match else Kind.EDITED_HARD: half}
        ease = 8 * self.boundary.margin(match.tempo, match.semitones, match.fidelity)
        easy, hard = (half - float(np.logaddexp(0, x)) for x in (-ease, ease))
        return {None: -half, Kind.EDITED_EASY: easy, Kind.EDITED_HARD: hard}


@dataclass(frozen=True)
class Trial:
    """How one part did on the held-back labels, before and after. Less is better."""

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


def refit(base: Tuning, current: Tuning, labels: Sequence[Label]) -> tuple[Tuning, list[Trial]]:
    """Fit each part near `base`, and take it in place of the `current` one only if it is better."""
    scored = [label for label in labels if label[0].evidence]
    edited = [(match, kind) for match, kind in labels if kind and kind.is_edited]
    trials = []
    parts: list[tuple[str, str, Sequence[Label], Callable[..., Tuning], Callable[..., float]]] = [
        ("calibration", "log loss", scored, _calibrated, _log_loss),
        ("easy/hard boundary", "error rate", edited, _bounded, _error_rate),
    ]
    for name, measure, usable, fitted, cost in parts:
        taught, held_back = hold_back(usable, lambda label: (label[0].query, label[0].reference))
        trial = Trial(name, measure, len(taught), len(held_back))
        if len(taught) >= MIN_LABELS and len(held_back) >= MIN_HELD_BACK:
            candidate = fitted(base, current, taught)
            trial = replace(trial, before=cost(current, held_back), after=cost(candidate, held_back))
            current = candidate if trial.adopted else current
        trials.append(trial)
    return current, trials


def _calibrated(base: Tuning, current: Tuning, labels: Sequence[Label]) -> Tuning:
    features = np.array([match.evidence[:-1] for match, _ in labels])
    copies = np.array([kind is not None for _, kind in labels])
    offsets = np.array([base.log_odds(match) for match, _ in labels])
    change = fit(features, copies, np.ones(len(labels)), offsets, stiffness=STIFFNESS, bias_stiffness=BIAS_STIFFNESS)
    weights = np.add(base.calibration.weights, change.weights).tolist()
    return Tuning(replace(current.calibration, weights=weights, bias=base.calibration.bias + change.bias))


def _log_loss(tuning: Tuning, labels: Sequence[Label]) -> float:
    return float(np.mean([np.logaddexp(0, tuning.log_odds(match) * (-1 if kind else 1)) for match, kind in labels]))


def _bounded(base: Tuning, current: Tuning, labels: Sequence[Label]) -> Tuning:
    """Try each limit from a third to three times its size, and take the fewest errors, then the least change."""
    changes = np.array([(abs(math.log2(m.tempo)), abs(m.semitones), -m.fidelity) for m, _ in labels])
    easy = np.array([kind == Kind.EDITED_EASY for _, kind in labels])
    old = base.boundary
    octaves = np.array(list(product(np.linspace(-1.6, 1.6, 17), repeat=3)))
    limits = np.array([old.tempo_octaves, old.semitones, -old.fidelity]) * 2**octaves
    n_errors = np.array([np.count_nonzero((changes <= each).all(axis=1) != easy) for each in limits])
    tempo_octaves, semitones, fidelity = np.abs(
        limits[(n_errors + 0.1 * np.abs(octaves).sum(axis=1)).argmin()]
    ).tolist()
    return Tuning(replace(current.calibration, boundary=asdict(Boundary(tempo_octaves, semitones, fidelity))))


def _error_rate(tuning: Tuning, labels: Sequence[Label]) -> float:
    boundary = tuning.boundary
    return float(np.mean([boundary.kind(m.tempo, m.semitones, m.fidelity) != kind for m, kind in labels]))
