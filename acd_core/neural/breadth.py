"""How widely one chunk of a query is searched."""

from __future__ import annotations

from dataclasses import dataclass

from acd_core.neural.frontend import BINS_PER_OCTAVE
from acd_core.neural.retrieve import Probe
from acd_core.records import Effort


@dataclass(frozen=True)
class Breadth:
    """Each stage's count is a part of the one before."""

    probes: tuple[Probe, ...]
    n_neighbours: int
    n_places: int
    # The descriptors' best places are verified until this many have failed.
    n_long_shots: int
    # Then their best are screened, and the screen's best verified.
    n_screened: int = 0
    n_finalists: int = 0
    # How many seeds are followed although they are weak.
    n_hopefuls: int = 1


def _probes(*pitches_bins: int, tempos: tuple[float, ...] = ()) -> tuple[Probe, ...]:
    """A shift comes with the same change of tempo or with none, so each probe goes half way."""
    shifts = [Probe(2 ** (bins / BINS_PER_OCTAVE / 2), bins) for each in pitches_bins for bins in (each, -each)]
    return (Probe(), *shifts, *(Probe(tempo) for each in tempos for tempo in (each, 1 / each)))


# Between chunks, to be early in a stream.
GLANCE = Breadth(_probes(), 16, 24, 2)
# For a chunk that a close copy already explains, and for a stored recording.
QUICK = Breadth(_probes(), 24, 48, 3)
THOROUGH = {
    Effort.NORMAL: Breadth(_probes(7), 32, 288, 2, 224, 3, 2),
    Effort.HIGH: Breadth(_probes(4, 8, tempos=(1.3,)), 160, 3000, 6, 3000, 16, 8),
}
