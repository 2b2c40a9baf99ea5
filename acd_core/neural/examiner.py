"""Scores a brief match again from the audio of both sides, which holds far more detail than a sketch."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from acd_core.audio import Floats
from acd_core.engine import Alignment, Span
from acd_core.neural import fine_structure
from acd_core.neural.model import shipped_session
from acd_core.odds import EVEN_ODDS_SCORE, log_odds, probability

N_FACTS = 6

# These values were set by hand. Wider limits examine more matches, and each takes about 15 ms besides the decoding.
# Like sounds score at most this. A match under the least score is nearly always false, however well it is examined.
_MAX_LOG_ODDS, _MIN_SCORE = 16.0, 0.05
# Audio that lies this close to the start of its file is quick to decode.
_QUICKLY_READ_S = 10.0
# Further in, only a likely match of up to this length is examined. Two takes of a phrase seldom agree for longer.
_BRIEF_S = 2.5
# The examiner hears this much of a match from its start, and a margin to each side.
_EXAMINED_S, _MARGIN_S = 2.0, 0.2


class NeuralExaminer:
    """The neural engine's `Examiner`. Its network comes with acd, and serves every library."""

    rate_hz = fine_structure.RATE_HZ

    def spans(self, alignment: Alignment) -> tuple[Span, Span] | None:
        if alignment.score < _MIN_SCORE or log_odds(alignment.score) > _MAX_LOG_ODDS:
            return None
        is_quick = max(alignment.query_end_s, alignment.reference_end_s) < _QUICKLY_READ_S
        if not (is_quick or (alignment.query_duration_s < _BRIEF_S and alignment.score >= EVEN_ODDS_SCORE)):
            return None
        length_s = min(alignment.query_duration_s, _EXAMINED_S)
        query, reference = (
            (start_s - _MARGIN_S * tempo, start_s + (length_s + _MARGIN_S) * tempo)
            for start_s, tempo in ((alignment.query_start_s, 1), (alignment.reference_start_s, alignment.tempo))
        )
        return query, reference

    def examined(self, alignment: Alignment, query: Floats, reference: Floats) -> Alignment:
        planes, facts = inputs(alignment, query, reference)
        outputs = shipped_session("neural/examiner.onnx").run(None, {"planes": planes[None], "facts": facts[None]})
        correction = float(outputs[0][0])
        # The last of the evidence is subtracted from the log odds. Changing it too keeps the score reproducible.
        *measures, log_chances = alignment.evidence
        score = probability(log_odds(alignment.score) + correction)
        return replace(alignment, score=score, evidence=(*measures, log_chances - correction))


def inputs(alignment: Alignment, query: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Return what the network is given: the planes of fine structure, and N_FACTS facts that the search has found."""
    tempo_octaves, pitch_octaves = math.log2(alignment.tempo), alignment.semitones / 12
    facts = [
        log_odds(alignment.score) / 4,
        math.log(alignment.query_duration_s + 0.1),
        alignment.fidelity,
        *(math.asinh(20 * abs(octaves)) for octaves in (tempo_octaves, pitch_octaves, tempo_octaves - pitch_octaves)),
    ]
    return fine_structure.planes(query, reference, alignment.tempo, alignment.semitones), np.array(facts, np.float32)
