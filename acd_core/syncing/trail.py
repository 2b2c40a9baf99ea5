"""A *trail*: the anchors that lie on one line."""

from __future__ import annotations

import numpy as np

from acd_core.syncing.probes import Anchor, Line, Prober

# The values in this file were set by hand.
# A trail's first tempo counts as much as anchors spread over this share of a probe's length.
_PRIOR_SHARE = 0.5
# Where a line is in doubt, A is probed at steps of this length.
STEP_S = 1.0
# Music repeats itself, so a line may hold on a passage that is only alike. Where two lines hold, one that has under
# this share of the other's fit gives way.
ALIKE_SHARE = 0.7
# A usual fit is the median of this many.
_N_FITS = 5


class Trail:
    """Anchors in order of time, and the line that fits them. `semitones` is None if A's pitch follows its speed."""

    def __init__(self, prober: Prober, first: Anchor, semitones: float | None) -> None:
        self.prober, self.semitones = prober, semitones
        self.line: Line = first.line
        self._prior_tempo = first.line.tempo
        # Each row holds an anchor's time in A, its time in B, and its fit.
        self._anchors = np.array([(first.line.a_s, first.line.b_s, first.fit)])

    def __len__(self) -> int:
        return len(self._anchors)

    @property
    def start_s(self) -> float:
        return float(self._anchors[0, 0])

    @property
    def end_s(self) -> float:
        return float(self._anchors[-1, 0])

    @property
    def spread(self) -> float:
        """The sum of the anchors' squared distances from their middle, which says how well they fix the tempo."""
        return float(len(self) * self._anchors[:, 0].var())

    @property
    def b_span(self) -> tuple[float, float]:
        return self.line.in_b(self.start_s), self.line.in_b(self.end_s)

    @property
    def latest_fits(self) -> list[float]:
        return list(self._anchors[-_N_FITS:, 2])

    def fit_at(self, a_s: float) -> float:
        """Return how well a moment of A fits the line, which is 0 if the line does not hold there."""
        anchor = self.prober.measure(a_s, self.line)
        return anchor.fit if anchor and self.holds(anchor) else 0

    def fit_between(self, start_s: float, end_s: float) -> float:
        """Return the usual fit over a stretch of A, which is measured afresh since the anchors may be sparse."""
        return float(np.median([self.fit_at(a_s) for a_s in np.linspace(start_s, end_s, _N_FITS).tolist()]))

    def cut(self, a_s: float, direction: int) -> None:
        """Give up all from a moment on, or back if `direction` is -1. The trail must have an anchor on the other side.

        What is left is then probed step by step up to that moment.
        """
        self._anchors = self._anchors[(a_s - self._anchors[:, 0]) * direction > 0]
        self._fit()
        edge_s = self.end_s if direction > 0 else self.start_s
        for step_s in np.arange(edge_s, a_s, direction * STEP_S)[1:].tolist():
            self.probe(step_s)

    def probe(self, a_s: float) -> bool:
        """Probe a moment beyond either end, and say whether that has added an anchor."""
        return self.add(self.prober.measure(a_s, self.line))

    def holds(self, anchor: Anchor) -> bool:
        return abs(anchor.line.b_s - self.line.in_b(anchor.line.a_s)) <= self.prober.tolerance_s

    def add(self, anchor: Anchor | None) -> bool:
        """Add an anchor from beyond either end if it lies on the line, and say whether it does."""
        if not (anchor and self.holds(anchor)):
            return False
        row = anchor.line.a_s, anchor.line.b_s, anchor.fit
        self._anchors = np.insert(self._anchors, 0 if anchor.line.a_s < self.start_s else len(self), row, axis=0)
        self._fit()
        return True

    def absorb(self, later: Trail) -> bool:
        """Take over a later trail's anchors if they lie on this one's line, and say whether they do."""
        a_s, b_s = later._anchors[:, :2].T
        if later.prober is not self.prober or np.abs(b_s - self.line.in_b(a_s)).max() > self.prober.tolerance_s:
            return False
        self._anchors = np.concatenate([self._anchors, later._anchors[a_s > self.end_s]])
        self._fit()
        return True

    def _fit(self) -> None:
        middle = self._anchors.mean(axis=0)
        a_s, b_s = (self._anchors - middle)[:, :2].T
        prior = (_PRIOR_SHARE * self.prober.length_s) ** 2
        tempo = (a_s @ b_s + prior * self._prior_tempo) / (self.spread + prior)
        self.line = Line(float(middle[0]), float(middle[1]), float(tempo))
