"""Finds a few seconds of A anywhere in B, whatever the two differ in, with the library's search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from acd_core.audio import NARROWBAND_HZ, SILENCE_DB
from acd_core.decoding.sources import Clip
from acd_core.library import Library
from acd_core.records import longest_match
from acd_core.syncing.probes import Line
from acd_core.syncing.samples import Samples

# These were set by hand. A longer query gives the tempo more exactly, and needs a longer piece to lie in.
QUERY_S = 8.0
# B is indexed in parts of this length, and only as far as is needed: most recordings start near each other.
_PART_S = 120


class Found(NamedTuple):
    # The line passes through the middle of what matched.
    line: Line
    # How far A's pitch lies above B's.
    semitones: float


class RoughSearch:
    """Fills `library`, which must be empty, with parts of B."""

    def __init__(self, a: Samples, b: Samples, library: Library) -> None:
        self._a, self._b, self._library = a, b, library
        self._unindexed_s = list(range(0, int(b.duration_s) + 1, _PART_S))
        self._n_indexed = 0

    def find(self, start_s: float, expected_s: float) -> Found | None:
        """Find the query that starts at `start_s` of A. It is looked for first around `expected_s` of B."""
        start_s = max(0, min(start_s, self._a.duration_s - QUERY_S))
        query = _clip(self._a, start_s, QUERY_S)
        if np.abs(query.samples).max() < 10 ** (SILENCE_DB / 20):
            return None
        while not (matches := self._library.match(query) if self._n_indexed else []):
            if not self._unindexed_s:
                return None
            self._index_more(expected_s)
        # The best pair comes first.
        match = longest_match(each for each in matches if each.reference == matches[0].reference)
        a_s = start_s + (match.query_start + match.query_end) / 2
        b_s = float(match.reference) + (match.reference_start + match.reference_end) / 2
        return Found(Line(a_s, b_s, match.tempo), match.semitones)

    def _index_more(self, expected_s: float) -> None:
        """Double what is indexed, with the parts that are nearest to a time."""
        self._unindexed_s.sort(key=lambda start_s: abs(start_s + _PART_S / 2 - expected_s))
        n_parts = max(1, self._n_indexed)
        for start_s in self._unindexed_s[:n_parts]:
            self._library.add(_clip(self._b, start_s, _PART_S + QUERY_S))
        del self._unindexed_s[:n_parts]
        self._n_indexed += n_parts


def _clip(samples: Samples, start_s: float, length_s: float) -> Clip:
    """Return a stretch of the audio, which is named after its start."""
    count = max(1, round(min(length_s, samples.duration_s - start_s) * NARROWBAND_HZ))
    return Clip(samples.read(round(start_s * NARROWBAND_HZ), count), NARROWBAND_HZ, str(start_s))
