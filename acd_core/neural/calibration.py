"""From the evidence for a run to the probability that it is a copy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from acd_core.neural.frontend import BINS_PER_OCTAVE
from acd_core.neural.sketch import ROW_FRAMES, ROW_S
from acd_core.neural.track import Doubles, Run

# A score is for a query of this length against this much audio; more of either is more chances to be wrong.
BASE_QUERY_S = 4.0
# A smaller library gets no further credit, since what little it holds is often much like the query.
BASE_LIBRARY_S = 3600.0
N_EVIDENCE = 15


def evidence(run: Run) -> Doubles:
    """Return N_EVIDENCE measures. A model's weights are in this order, so a change needs a new METHOD."""
    seed = run.seed
    mass = run.masses.sum() + 1e-9
    n_rows = mass**2 / (run.masses @ run.masses + 1e-9)
    lagged = run.lagged.sum(axis=1) / mass
    tempo_octaves = math.log2(ROW_FRAMES * max(len(run.frames) - 1, 1) / max(np.ptp(run.frames), 1))
    pitch_octaves = run.pitch_bins / BINS_PER_OCTAVE
    per_row = run.products / (run.masses + 0.2 * mass / n_rows)
    return np.array(
        [
            # How well, and for how long, the two agree.
            math.log(max(run.agreement, 0.02)),
            math.log(max(n_rows, 1) * ROW_S),
            math.log(max(seed.strength, 1)),
            # How well they also agree on wrong lines.
            math.log(seed.spread + 0.1),
            seed.other_pitch / max(seed.strength, 1),
            seed.other_time / max(seed.strength, 1),
            math.log(max(run.agreement - lagged.max(), 0.02)),
            # What the network thinks.
            seed.candidate.similarity,
            # A chance match stops short, and rests on a few moments.
            run.missed_share,
            per_row.std() / max(run.agreement, 0.02),
            # Real copies tend to keep their tempo or pitch, or to change both as one speed.
            min(abs(tempo_octaves), abs(pitch_octaves), abs(tempo_octaves - pitch_octaves), 0.1),
            min(abs(tempo_octaves), 0.05),
            min(abs(pitch_octaves), 0.03),
            # How well the query fits other places, and how well this one's poorer moments agree.
            math.log(min(max(seed.crowd, 5), 20)),
            np.quantile(per_row, 0.2),
        ]
    )


def log_chances(query_s: float, library_s: float) -> float:
    return math.log(max(query_s / BASE_QUERY_S, 1) * max(library_s / BASE_LIBRARY_S, 1))


@dataclass(frozen=True)
class Calibration:
    """A logistic model of `evidence`, fitted where one query in five held a copy."""

    weights: Sequence[float]
    bias: float
    # The fields of a Boundary, if people's labels have moved it.
    boundary: Mapping[str, float] = field(default_factory=dict)

    def log_odds(self, measures: Sequence[float]) -> float:
        """Take a run's `evidence`, followed by its `log_chances`."""
        return float(np.dot(measures[:-1], self.weights)) + self.bias - measures[-1]

    def probability(self, measures: Sequence[float]) -> float:
        return 1 / (1 + math.exp(-max(self.log_odds(measures), -500)))
