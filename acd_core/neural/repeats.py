"""Tells a second use of a recording from a passage that the musicians played again.

A song matches an excerpt of itself where the excerpt was cut from, and more loosely at each other verse or chorus. To
the sketch, those look like copies under other sound. But a copy keeps its fine structure, and another take does not.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from acd_core.audio import Floats
from acd_core.engine import Alignment
from acd_core.neural import fine_structure
from acd_core.neural.resolve import REPEATED_SHARE

# The values in this file were set by hand.
# An unwarped copy with this fidelity shows that the query had the very same audio to draw on.
_MIN_CLOSE_FIDELITY = 0.85
# Another take has less than this share of that copy's fidelity, the same pitch, and a tempo within about 6%.
_MAX_FIDELITY_SHARE = 0.8
_MAX_SEMITONES, _MAX_TEMPO_OCTAVES = 0.3, 0.085
# Music that lies 20 dB under talk, or has been through a telephone or an ordinary room, is further in phase than this.
_MIN_SHARE_IN_PHASE = 0.18
# A vocoder loses the phase, but the examiner knows its copies by their levels, and adds more than this to the log odds.
_MIN_COPY_CORRECTION = 1.5


def may_be_other_take(alignment: Alignment, of_pair: Iterable[Alignment]) -> bool:
    """Say whether `alignment` is a loose match of a passage that the query holds a close copy of elsewhere."""
    is_alike = abs(alignment.semitones) < _MAX_SEMITONES and abs(math.log2(alignment.tempo)) < _MAX_TEMPO_OCTAVES
    return (
        is_alike
        and alignment.fidelity < _MAX_FIDELITY_SHARE
        and any(_is_close_copy_of_same_passage(other, alignment) for other in of_pair)
    )


def is_other_take(planes: Floats, correction: float) -> bool:
    """Settle such a match from its planes of fine structure, and the examiner's `correction` to its log odds."""
    return fine_structure.share_in_phase(planes) < _MIN_SHARE_IN_PHASE and correction < _MIN_COPY_CORRECTION


def _is_close_copy_of_same_passage(other: Alignment, loose: Alignment) -> bool:
    return (
        other.fidelity >= max(_MIN_CLOSE_FIDELITY, loose.fidelity / _MAX_FIDELITY_SHARE)
        and (other.tempo, other.semitones) == (1, 0)
        and other.shared_reference_s(loose) > REPEATED_SHARE * loose.reference_duration_s
    )
