"""Follows a stream of any length, and reports when each occurrence of the library's audio starts and ends."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from acd_core.audio import Audio, Sound, listen
from acd_core.clocks import Clock, LiveClock
from acd_core.comparing.judge import judge, judge_occurrence
from acd_core.comparing.profile import Profile, Profiler
from acd_core.engine import Alignment, Boundary, Engine, LiveMatcher, Matcher
from acd_core.errors import DecodeError
from acd_core.records import Event, overlap_s
from acd_core.storage.reader import Reader

# The stream's profile is kept for this long before the oldest open occurrence, because an engine may trace a copy
# back from where it finds it. It is set by hand: more takes more memory, and less leaves the start of a copy unjudged.
REMEMBERED_S = 900.0
# Judging is given this much of the stream before the point where the reference would have begun. It is set by hand,
# as a margin for error in that point.
_JUDGING_MARGIN_S = 1


@dataclass(eq=False)
class _Occurrence:
    """A play of one recording in the stream, which has started and not yet ended."""

    # The profile is kept from the start, in case the reference leaves the library while it plays.
    reference: Profile
    # Each file that holds the recording gets events of its own, under its own occurrence number and with its own tags.
    files: list[tuple[str, int, dict[str, str]]]
    start_s: float
    # Of the alignments that reached the threshold, the one that extends furthest into the stream.
    latest: Alignment
    # The same among all alignments. Its score shows what has become of a copy that the engine never made final.
    last_seen: Alignment
    # The alignments that the engine will not revise. They lie on one line.
    final_parts: list[Alignment] = field(default_factory=list)

    def includes(self, alignment: Alignment) -> bool:
        """Say whether an alignment is part of this occurrence, and not of the next airing or the next cut."""
        if alignment.recording != self.latest.recording or alignment.query_end_s <= self.start_s:
            return False
        if self.final_parts:
            return alignment.resumes(self.final_parts[-1])
        # Until the engine has decided, it may offer several lines for the same stretch of music that repeats itself.
        shared_s = overlap_s((alignment.query_start_s, alignment.query_end_s), (self.start_s, self.latest.query_end_s))
        shorter_s = min(alignment.query_duration_s, self.latest.query_end_s - self.start_s)
        return shared_s > shorter_s / 2 or alignment.resumes(self.latest)


class Watch:
    """The events of one stream. It can be iterated once."""

    def __init__(
        self, reader: Reader, name: str, audio: Audio, threshold: float, clock: Clock | None, *, is_live: bool = False
    ) -> None:
        self._reader = reader
        self._name = name
        self._audio = audio
        self._threshold = threshold
        self._clock = clock
        self._is_live = is_live
        self._profiler = Profiler()
        self._occurrence_numbers = count(1)
        self._open: list[_Occurrence] = []
        # `_start_matcher` sets these four. The matcher counts time from its own start.
        self._engine: Engine | None = None
        self._matcher: Matcher
        self._boundary: Boundary
        self._matcher_start_s = 0.0
        # The profile of the whole stream, once the stream has ended and if none of it has been forgotten.
        self._whole_profile: Profile | None = None

    @property
    def heard_s(self) -> float:
        """How much of the stream has been read so far."""
        return self._profiler.duration_s

    @property
    def damaged(self) -> bool:
        """Whether the file had lost some of its audio. This is known only once iteration has ended."""
        return self._audio.damaged()

    def __iter__(self) -> Iterator[Event]:
        try:
            for sound in self._profiler.tap(listen(self._audio.blocks, endless=True)):
                yield from self._step(sound)
        except (DecodeError, OSError):
            # Whatever was playing when the input broke has ended too.
            if self.heard_s:
                yield from self._step(None)
            raise
        yield from self._step(None)

    def _step(self, sound: Sound | None) -> list[Event]:
        """Match the next sound, or finish if it is None. The library is free to change between steps."""
        events = []
        if sound and isinstance(self._clock, LiveClock):
            self._clock.note(self.heard_s)
        with self._reader.catalogue.transaction():
            if self._reader.engine is not self._engine:
                # This is the first step, or the engine was opened again, as after an upgrade that renumbers recordings.
                events += self._end(self._open)
                self._start_matcher(self.heard_s - (sound.block.duration_s if sound else 0))
            if sound is None:
                profile = self._profiler.profile()
                self._whole_profile = profile if self.heard_s <= profile.duration_s else None
            final, ongoing = self._align(sound)
            # An alignment that reaches the threshold has the first claim on an occurrence.
            for alignment in sorted(final, key=lambda each: (each.score < self._threshold, each.query_start_s)):
                events += self._add(alignment, is_final=True)
            for alignment in sorted(ongoing, key=lambda each: each.query_start_s):
                events += self._add(alignment, is_final=False)
        events += self._end([each for each in self._open if not any(map(each.includes, ongoing))], final)
        oldest_start_s = min([self.heard_s, *(occurrence.start_s for occurrence in self._open)])
        self._profiler.forget(oldest_start_s - REMEMBERED_S)
        return events

    def _start_matcher(self, start_s: float) -> None:
        self._engine = self._reader.engine
        effort = self._reader.effort
        self._matcher = self._engine.stream_matcher(effort) if self._is_live else self._engine.matcher(None, effort)
        self._boundary = self._engine.boundary()
        self._matcher_start_s = start_s

    def _align(self, sound: Sound | None) -> tuple[list[Alignment], list[Alignment]]:
        """Feed the matcher. Return the alignments that it has finished, and those that it is still following."""
        if sound is None:
            return self._in_stream_time(self._matcher.flush()), []
        final = self._in_stream_time(self._matcher.feed(sound))
        ongoing = self._in_stream_time(self._matcher.ongoing()) if isinstance(self._matcher, LiveMatcher) else []
        return final, ongoing

    def _in_stream_time(self, alignments: Iterable[Alignment]) -> list[Alignment]:
        start_s = self._matcher_start_s
        return [alignment.delayed(start_s) if start_s else alignment for alignment in alignments]

    def _add(self, alignment: Alignment, *, is_final: bool) -> list[Event]:
        """Add an alignment to its occurrence. Return the start events if it opens a new one."""
        reaches_threshold = alignment.score >= self._threshold
        events = []
        occurrence = next((each for each in self._open if each.includes(alignment)), None)
        if occurrence is None:
            reference = self._reader.catalogue.profile(alignment.recording) if reaches_threshold else None
            if reference is None:
                return []
            tags_by_name = self._reader.tags_by_name(alignment.recording)
            files = [(name, next(self._occurrence_numbers), tags) for name, tags in tags_by_name.items()]
            occurrence = _Occurrence(reference, files, alignment.query_start_s, alignment, alignment)
            self._open.append(occurrence)
            events = self._events("start", occurrence, [alignment])
        if reaches_threshold and alignment.query_end_s >= occurrence.latest.query_end_s:
            occurrence.latest = alignment
        if alignment.query_end_s >= occurrence.last_seen.query_end_s:
            occurrence.last_seen = alignment
        if is_final:
            occurrence.final_parts.append(alignment)
        return events

    def _end(self, occurrences: Sequence[_Occurrence], final: Sequence[Alignment] = ()) -> list[Event]:
        """End some occurrences. `final` holds the alignments that have just become final."""
        self._open = [each for each in self._open if each not in occurrences]
        in_order = sorted(occurrences, key=lambda each: each.start_s)
        return [event for each in in_order for event in self._events("end", each, self._parts_to_report(each, final))]

    def _parts_to_report(self, occurrence: _Occurrence, final: Sequence[Alignment]) -> list[Alignment]:
        """Return the parts that reach the threshold.

        Later audio may have lowered every score. The best part is then returned, since each start must have an end.
        """
        if parts := occurrence.final_parts:
            sure_parts = [part for part in parts if part.score >= self._threshold]
            return sure_parts or [max(parts, key=lambda part: part.score)]
        # If the engine has given this stretch to another line in the end, the same airing must not count twice.
        seen = occurrence.last_seen
        is_replaced = any(each.recording == seen.recording for each in final)
        return [replace(seen, score=0.0) if is_replaced else seen]

    def _events(self, event: Literal["start", "end"], occurrence: _Occurrence, parts: list[Alignment]) -> list[Event]:
        # Judging looks no further back than where the reference would have begun, had all of it been played.
        reference_onset_s = parts[0].query_start_s - parts[0].reference_start_s / parts[0].tempo
        start_s, recent_profile = self._profiler.since(reference_onset_s - _JUDGING_MARGIN_S)
        match = judge_occurrence(recent_profile, start_s, occurrence.reference, parts, self._boundary)
        if self._whole_profile:
            # A stream that turns out to be one whole-file copy is judged as a file would be.
            as_file = judge(self._whole_profile, occurrence.reference, parts, self._boundary)
            if len(as_file) == 1 and as_file[0].whole_file:
                match = as_file[0]
        heard_s = round(self.heard_s, 3)
        events = [
            Event.of(match, self._name, name, tags, event=event, occurrence=number, stream_time=heard_s)
            for name, number, tags in occurrence.files
        ]
        return [each.timed(self._clock.at) for each in events] if self._clock else events
