"""Scores a brief or doubtful match again from the audio of both sides, which holds far more detail than a sketch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from acd_core.audio import Floats
from acd_core.engine import Alignment, Span
from acd_core.neural import fine_structure, repeats
from acd_core.neural.calibration import Calibration
from acd_core.neural.model import shipped_session

N_FACTS = 6

# These values were set by hand. Wider limits examine more matches, and each takes about 15 ms besides the decoding.
# A match under these log odds, a score of 0.02, is nearly always false, and the examiner seldom saves one.
_MIN_LOG_ODDS = -3.9
# A match is left alone from these log odds up, a score of 0.97, unless it is brief.
_MAX_LOG_ODDS = 3.5
# Brief sounds that are merely alike can reach these. The examiner has been trained on no surer matches.
_MAX_BRIEF_LOG_ODDS = 16.0
# A match counts as brief if it is this short, or lies this near the start of both files, as a drum and its tail do.
_BRIEF_S, _NEAR_START_S = 1.5, 10.0
# A file is decoded from its start, which takes about a second to reach this far.
_MAX_READ_S = 900.0
# The examiner hears this much of a match, and a margin to each side.
_EXAMINED_S, _MARGIN_S = 2.0, 0.2
# The examiner has been trained on matches of up to this length.
_MAX_LENGTH_S = 4.0
# The search and the examiner are fooled by the same like sounds, so the sum of their log odds is too sure. Only this
# share of it counts above these log odds, a score of 0.9. That is about the rate at which false matches thin out among
# the collections of benchmarks/like_sounds.py.
_SURPLUS_SHARE, _TRUSTED_LOG_ODDS = 0.5, 2.2
# A repeat that proves to be another take gets these log odds, a score of 0.01.
_OTHER_TAKE_LOG_ODDS = -4.6


@dataclass(frozen=True)
class NeuralExaminer:
    """The neural engine's `Examiner`. Its network comes with acd, and serves every library."""

    calibration: Calibration
    rate_hz = fine_structure.RATE_HZ

    def spans(self, alignment: Alignment, of_pair: Sequence[Alignment]) -> tuple[Span, Span] | None:
        if _end_s(alignment) > _MAX_READ_S:
            return None
        if not (_is_doubtful(alignment) or repeats.may_be_other_take(alignment, of_pair)):
            return None
        length_s = min(alignment.query_duration_s, _EXAMINED_S)
        unbroken_s = (alignment.gaps_s[0][0] if alignment.gaps_s else alignment.query_end_s) - alignment.query_start_s
        # A short sound has most of its detail in its attack. Elsewhere, the middle is the part that is placed best.
        lead_s = (0 if _is_near_start(alignment) else max(0, unbroken_s - length_s) / 2) - _MARGIN_S
        query, reference = (
            (start_s + lead_s * tempo, start_s + (lead_s + length_s + 2 * _MARGIN_S) * tempo)
            for start_s, tempo in ((alignment.query_start_s, 1), (alignment.reference_start_s, alignment.tempo))
        )
        return query, reference

    def examined(
        self, alignment: Alignment, of_pair: Sequence[Alignment], query: Floats, reference: Floats
    ) -> Alignment:
        planes, facts = inputs(alignment, query, reference)
        outputs = shipped_session("neural/examiner.onnx").run(None, {"planes": planes[None], "facts": facts[None]})
        searched, correction = _uncalibrated_log_odds(alignment), float(outputs[0][0])
        if repeats.may_be_other_take(alignment, of_pair) and repeats.is_other_take(planes, correction):
            log_odds = min(searched, _OTHER_TAKE_LOG_ODDS)
        elif _is_doubtful(alignment):
            log_odds = _tempered(searched + correction)
        else:
            return alignment
        *measures, _, log_chances = alignment.evidence
        evidence = (*measures, log_odds - searched, log_chances)
        return replace(alignment, score=self.calibration.probability(evidence), evidence=evidence)


def _is_doubtful(alignment: Alignment) -> bool:
    is_brief = _is_near_start(alignment) or alignment.query_duration_s < _BRIEF_S
    return _MIN_LOG_ODDS < _uncalibrated_log_odds(alignment) < (_MAX_BRIEF_LOG_ODDS if is_brief else _MAX_LOG_ODDS)


def _is_near_start(alignment: Alignment) -> bool:
    return _end_s(alignment) < _NEAR_START_S


def _end_s(alignment: Alignment) -> float:
    return max(alignment.query_end_s, alignment.reference_end_s)


def _tempered(log_odds: float) -> float:
    return min(log_odds, _TRUSTED_LOG_ODDS + _SURPLUS_SHARE * (log_odds - _TRUSTED_LOG_ODDS))


def _uncalibrated_log_odds(alignment: Alignment) -> float:
    """Leave out the model's calibration. It is fitted to examined matches, so it must not change their examination."""
    return Calibration().log_odds(alignment.evidence)


def inputs(alignment: Alignment, query: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """Return what the network is given: the planes of fine structure, and N_FACTS facts that the search has found."""
    tempo_octaves, pitch_octaves = math.log2(alignment.tempo), alignment.semitones / 12
    facts = [
        # These are the log odds that the match would have in a small library.
        min(_uncalibrated_log_odds(alignment) + alignment.evidence[-1], _MAX_BRIEF_LOG_ODDS) / 4,
        math.log(min(alignment.query_duration_s, _MAX_LENGTH_S) + 0.1),
        alignment.fidelity,
        *(math.asinh(20 * abs(octaves)) for octaves in (tempo_octaves, pitch_octaves, tempo_octaves - pitch_octaves)),
    ]
    return fine_structure.planes(query, reference, alignment.tempo, alignment.semitones), np.array(facts, np.float32)
