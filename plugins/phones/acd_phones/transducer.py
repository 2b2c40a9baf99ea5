"""The factor transducer, which maps any stretch of a song's phones to the songs that hold it. OpenFst builds it."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import kaldifst
import numpy as np
from numpy.typing import NDArray

from acd_core.audio import Integers

Ints = NDArray[np.int32]

# Determinising a string that keeps repeating takes quadratic time, so a song of over about 4 minutes goes in as
# several. They overlap by more phones than a window of a query has frames, and so lose no factor that it can hold.
PART_PHONES, OVERLAP_PHONES = 3072, 576
# Label 0 is epsilon. Phones follow, and songs from here on.
_FIRST_SONG_LABEL = 1 << 16


class Transducer(NamedTuple):
    """State 0 is the start. State s reads `phones[a]` to go to `targets[a]`, for a from arcs[s] to arcs[s + 1].

    Or it ends by writing one of `songs[outputs[s] : outputs[s + 1]]`, which are places in the list it was built from.
    """

    arcs: Ints
    phones: Ints
    targets: Ints
    outputs: Ints
    songs: Ints

    @classmethod
    def build(cls, songs: Sequence[Integers]) -> Transducer:
        """Each arc has one label that is not epsilon, so the transducer can be optimised as an acceptor."""
        fst = kaldifst.determinize(kaldifst.compile("".join(_factor_arcs(songs)), acceptor=True))
        kaldifst.minimize(fst)
        rows = [line for line in fst.to_str(is_acceptor=True, fst_field_separator=" ").splitlines() if " " in line]
        sources, targets, labels = np.loadtxt(io.StringIO("\n".join(rows)), np.int32, ndmin=2).T
        # Swap the start with state 0.
        states = np.arange(fst.num_states, dtype=np.int32)
        states[[0, fst.start]] = fst.start, 0
        order = np.lexsort((labels, states[sources]))
        sources, targets, labels = states[sources][order], states[targets][order], labels[order]
        reads = labels < _FIRST_SONG_LABEL
        arcs, outputs = (np.searchsorted(sources[kept], np.arange(len(states) + 1)) for kept in (reads, ~reads))
        parts = arcs, labels[reads] - 1, targets[reads], outputs, labels[~reads] - _FIRST_SONG_LABEL
        return cls(*(part.astype(np.int32) for part in parts))

    def save(self, path: Path) -> None:
        """Write the five lengths, and then the five arrays."""
        path.write_bytes(np.concatenate([list(map(len, self)), *self], dtype="<i4").data)

    @classmethod
    def load(cls, path: Path) -> Transducer:
        numbers = np.asarray(np.memmap(path, "<i4", "c"))
        return cls(*np.split(numbers[5:], np.cumsum(numbers[:4])))


def _factor_arcs(songs: Sequence[Integers]) -> Iterator[str]:
    """Yield, in OpenFst's text format, a chain for each song that can be entered and left anywhere."""
    state = 2
    for song, phones in enumerate(songs):
        for first in range(0, max(len(phones) - OVERLAP_PHONES, 1), PART_PHONES - OVERLAP_PHONES):
            for place, label in enumerate((phones[first : first + PART_PHONES] + 1).tolist()):
                yield f"0 {state} {label}\n{state} 1 {_FIRST_SONG_LABEL + song}\n"
                if place:
                    yield f"{state - 1} {state} {label}\n"
                state += 1
    yield "1\n"
