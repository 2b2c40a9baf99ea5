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

type Ints = NDArray[np.int32]

# Determinising a string that keeps repeating takes quadratic time, so a song of over about 4 minutes is added in parts.
# That length was set by hand.
PART_PHONES = 3072
# The parts overlap by more phones than a window of a query has frames (520), so no factor that a window holds is lost.
OVERLAP_PHONES = 576
# In OpenFst, label 0 is epsilon. Phone p has label p + 1, and the labels of the songs start here.
_FIRST_SONG_LABEL = 1 << 16


class Transducer(NamedTuple):
    """A deterministic transducer, as flat arrays that compiled code can read. State 0 is the start.

    The arcs that leave state s are numbered from `arcs[s]` up to `arcs[s + 1]`. Arc a reads `phones[a]`, and leads to
    state `targets[a]`. The songs that hold the phones read on the way to s are `songs[outputs[s] : outputs[s + 1]]`,
    given as indexes into the list that the transducer was built from.
    """

    arcs: Ints
    phones: Ints
    targets: Ints
    outputs: Ints
    songs: Ints

    @classmethod
    def build(cls, songs: Sequence[Integers]) -> Transducer:
        """Return the minimal transducer for the factors of these strings of phones."""
        # Each arc either reads a phone or writes a song, never both, so the transducer can be optimised as an acceptor.
        fst = kaldifst.determinize(kaldifst.compile("".join(_factor_arcs(songs)), acceptor=True))
        kaldifst.minimize(fst)
        rows = [line for line in fst.to_str(is_acceptor=True, fst_field_separator=" ").splitlines() if " " in line]
        sources, targets, labels = np.loadtxt(io.StringIO("\n".join(rows)), np.int32, ndmin=2).T
        # Renumber the states so that the start is state 0, and sort the arcs by their source and label.
        states = np.arange(fst.num_states, dtype=np.int32)
        states[[0, fst.start]] = fst.start, 0
        order = np.lexsort((labels, states[sources]))
        sources, targets, labels = states[sources][order], states[targets][order], labels[order]
        reads = labels < _FIRST_SONG_LABEL
        arcs, outputs = (np.searchsorted(sources[kept], np.arange(len(states) + 1)) for kept in (reads, ~reads))
        return cls(
            arcs=arcs.astype(np.int32),
            phones=(labels[reads] - 1).astype(np.int32),
            targets=targets[reads].astype(np.int32),
            outputs=outputs.astype(np.int32),
            songs=(labels[~reads] - _FIRST_SONG_LABEL).astype(np.int32),
        )

    def save(self, path: Path) -> None:
        """Write the lengths of the five arrays and then the arrays themselves, all as 32-bit integers."""
        path.write_bytes(np.concatenate([list(map(len, self)), *self], dtype="<i4").data)

    @classmethod
    def load(cls, path: Path) -> Transducer:
        """Map a file that `save` wrote."""
        numbers = np.asarray(np.memmap(path, "<i4", "c"))
        return cls(*np.split(numbers[5:], np.cumsum(numbers[:4])))


def _factor_arcs(songs: Sequence[Integers]) -> Iterator[str]:
    """Yield an acceptor of all factors in OpenFst's text format, where a line is an arc's source, target and label.

    Each song is a chain with a state for each phone. Every state of the chain can be entered from the start, state 0,
    and can be left for the final state, state 1, by an arc with the song's label.
    """
    state = 2
    for song, phones in enumerate(songs):
        for first in range(0, max(len(phones) - OVERLAP_PHONES, 1), PART_PHONES - OVERLAP_PHONES):
            for position, label in enumerate((phones[first : first + PART_PHONES] + 1).tolist()):
                yield f"0 {state} {label}\n{state} 1 {_FIRST_SONG_LABEL + song}\n"
                if position > 0:
                    yield f"{state - 1} {state} {label}\n"
                state += 1
    yield "1\n"
