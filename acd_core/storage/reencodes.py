"""Finds the re-encodes of a query that the engine has missed or misplaced. See `acd_core.comparing.outline`."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import lru_cache

from acd_core.comparing.judge import judge
from acd_core.comparing.kinds import Line, whole_line
from acd_core.comparing.observations import Observations
from acd_core.comparing.outline import MAX_PADDING_S, Outline, end_to_end_alignments, is_steady
from acd_core.comparing.profile import Profile
from acd_core.comparing.sameness import have_like_envelopes
from acd_core.engine import Boundary
from acd_core.records import Match
from acd_core.storage.catalogue import Catalogue

# Compares the query with a recording sample by sample. It returns None if the audio of either cannot be read.
type CloseComparer = Callable[[int, Line], Observations | None]

# These values were set by hand.
# The score of a pair whose waveforms agree, and of one that differs slightly or has only its profiles to compare.
CONFIRMED_SCORE = 0.9999
UNCONFIRMED_SCORE = 0.95
# Two waveforms agree if their difference is 20 dB under them. Two strikes of one drum seldom come so close.
MAX_RESIDUAL_SHARE = 0.01
# At most this many recordings have their whole profiles compared with one query's.
_MAX_COMPARED = 32
# The outlines of this many recordings stay in memory, which takes about 20 MB.
_CACHED_OUTLINES = 50_000


def is_whole_at_same_speed(matches: list[Match]) -> bool:
    """Say whether a pair's records already say all that a search for re-encodes could add."""
    return any(match.whole_file and match.tempo == 1 and match.semitones == 0 for match in matches)


class Reencodes:
    """Searches one catalogue, whose recordings must keep their numbers. Use it inside a transaction."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._outline = lru_cache(_CACHED_OUTLINES)(self._read_outline)

    def as_long_as(self, duration_s: float) -> list[int]:
        """List the recordings that a re-encode of this length could come from."""
        return self._catalogue.with_duration(duration_s - MAX_PADDING_S, duration_s + MAX_PADDING_S)

    def of(self, query: Profile, wanted: Container[int], compare: CloseComparer) -> Iterator[tuple[int, Match]]:
        """Yield each of the `wanted` recordings that the query is a re-encode of, with its record."""
        recordings = [each for each in self.as_long_as(query.duration_s) if each in wanted]
        if not (recordings and len(query.audible_times_s)):
            return
        for place in Outline.of(query).alike(list(map(self._outline, recordings)), query.duration_s)[:_MAX_COMPARED]:
            if match := self._confirmed(query, recordings[place], compare):
                yield recordings[place], match

    def _confirmed(self, query: Profile, recording: int, compare: CloseComparer) -> Match | None:
        """Return the pair's record if its waveforms agree or, where they cannot be read, if its profiles do."""
        reference = self._profile(recording)
        alignments = end_to_end_alignments(query, reference, recording, UNCONFIRMED_SCORE)
        judged = [
            match
            for alignment in alignments
            if have_like_envelopes(query, reference, alignment)
            for match in judge(query, reference, [alignment], Boundary())
        ]
        match = min(judged, key=lambda each: each.kind.is_edited, default=None)
        if not (match and match.whole_file and (line := whole_line([match]))):
            return None
        if not (observations := compare(recording, line)):
            # All recordings of one hum have the same profile.
            return None if match.kind.is_edited or is_steady(query) else match
        is_close = observations.residual_share < MAX_RESIDUAL_SHARE
        if observations.differences:
            # This is a slight edit or, now and then, another strike of a drum whose deep tone outweighs all else.
            return match if is_close else None
        # A codec leaves a large residual in a noisy click. There, the profiles must agree too.
        return replace(match, score=CONFIRMED_SCORE) if is_close or not match.kind.is_edited else None

    def _read_outline(self, recording: int) -> Outline:
        return Outline.of(self._profile(recording))

    def _profile(self, recording: int) -> Profile:
        profile = self._catalogue.profile(recording)
        assert profile, "the recording was listed in the same transaction"
        return profile
