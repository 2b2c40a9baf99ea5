"""Reads the audio that an engine's `Examiner` asks for, and has it score the alignments again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

import pluggy

from acd_core.audio import Floats, listen
from acd_core.decoding.sources import Source
from acd_core.engine import Alignment, Examiner, Span, by_recording
from acd_core.errors import DecodeError
from acd_core.excerpts import cut

# Gives the audio of the recording with a certain number, or None if it is not at hand.
type AudioOf = Callable[[int], Source | None]


def examined(
    examiner: Examiner, alignments: Sequence[Alignment], query: Source, audio_of: AudioOf, plugins: pluggy.PluginManager
) -> list[Alignment]:
    """Return the alignments in the same order. One whose reference cannot be read keeps its score.

    Each file is read at most once, and only as far as is needed. An error in reading the query is raised.
    """

    def excerpts(source: Source, spans_s: dict[Alignment, Span]) -> dict[Alignment, Floats]:
        parts = (sound.narrowband for sound in listen(source.audio(plugins).blocks, examiner.rate_hz))
        return dict(zip(spans_s, cut(parts, list(spans_s.values()), examiner.rate_hz, padded=True), strict=True))

    query_spans: dict[Alignment, Span] = {}
    reference_spans: defaultdict[int, dict[Alignment, Span]] = defaultdict(dict)
    of_pair = by_recording(alignments)
    for alignment in alignments:
        if spans := examiner.spans(alignment, of_pair[alignment.recording]):
            query_spans[alignment], reference_spans[alignment.recording][alignment] = spans
    of_references: dict[Alignment, Floats] = {}
    for recording, spans_s in reference_spans.items():
        with suppress(DecodeError, OSError):
            if reference := audio_of(recording):
                of_references |= excerpts(reference, spans_s)
    if not of_references:
        return list(alignments)
    of_query = excerpts(query, {alignment: query_spans[alignment] for alignment in of_references})
    return [
        examiner.examined(each, of_pair[each.recording], of_query[each], of_references[each])
        if each in of_query
        else each
        for each in alignments
    ]
