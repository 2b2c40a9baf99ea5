"""Follows a stream of any length, and tells when each occurrence of the library's audio starts and ends."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from acd_core.audio import Audio, Sound, listen
from acd_core.comparing.judge import judge, judge_occurrence
from acd_core.comparing.profile import Profile, Profiler
from acd_core.engine import Alignment, Boundary, Engine, LiveMatcher, Matcher
from acd_core.errors import DecodeError
from acd_core.records import Event
from acd_core.storage.reader import Reader

# Alignments with one reference that come this close are one occurrence, as the parts of a radio edit are.
TOUCHING_S = 1.0
# An engine may trace a copy back this far from where it finds it.
REMEMBERED_S = 900.0
# Something on endless repeat is told in parts this long, so that it does not fill the memory.
LONGEST_S = 3 * 3600.0


@dataclass(eq=False)
class _Occurrence:
    # Kept from the start, in case the reference leaves the library while it plays.
    reference: Profile
    numbers: dict[str, int]
    start_s: float
    # The alignment that reaches furthest, and those that are final.
    latest: Alignment
    parts: list[Alignment] = field(default_factory=list)

    def takes(self, alignment: Alignment) -> bool:
        return (
            alignment.recording == self.latest.recording
            and alignment.query_end_s > self.start_s
            and (alignment.query_start_s < self.latest.query_end_s + TOUCHING_S or alignment.resumes(self.latest))
        )


class Watch:
    """The events of one stream. Iterate once; `heard_s` says how far it has got."""

    def __init__(self, reader: Reader, name: str, audio: Audio, threshold: float) -> None:
        self._reader, self._name, self._audio, self._threshold = reader, name, audio, threshold
        self._profiler, self._numbers = Profiler(), count(1)
        self._open: list[_Occurrence] = []
        self._engine: Engine | None = None
        self._matcher: Matcher
        self._boundary: Boundary
        # Where the matcher began, and all of the stream's profile once it has ended.
        self._origin_s = 0.0
        self._whole: Profile | None = None

    @property
    def heard_s(self) -> float:
        return self._profiler.duration_s

    @property
    def damaged(self) -> bool:
        """Whether a file had lost some of its audio. Known at the end."""
        return self._audio.damaged()

    def __iter__(self) -> Iterator[Event]:
        try:
            for sound in self._profiler.tap(listen(self._audio.blocks, endless=True)):
                yield from self._step(sound)
        except (DecodeError, OSError):
            # What was playing when the input broke has ended too.
            yield from self._step(None) if self.heard_s else ()
            raise
        yield from self._step(None)

    def _step(self, sound: Sound | None) -> list[Event]:
        """Take the next sound, or None at the end. Between steps the library is free to change."""
        events = []
        with self._reader.catalogue.transaction():
            if self._reader.engine is not self._engine:
                # The first step, or the first since an upgrade, which renumbers the recordings.
                events += self._close(self._open)
                self._engine, self._origin_s = (
                    self._reader.engine,
                    self.heard_s - (sound.block.duration_s if sound else 0),
                )
                self._matcher, self._boundary = self._engine.matcher(None, self._reader.effort), self._engine.boundary()
            if sound is None:
                whole = self._profiler.profile()
                self._whole = whole if self.heard_s <= whole.duration_s else None
            finals = self._delayed(self._matcher.feed(sound) if sound else self._matcher.flush())
            ongoing = self._delayed(self._matcher.ongoing() if sound and isinstance(self._matcher, LiveMatcher) else [])
            for alignment in sorted(finals + ongoing, key=lambda each: each.query_start_s):
                events += self._note(alignment, final=any(alignment is each for each in finals))
        over = [
            each
            for each in self._open
            if not any(map(each.takes, ongoing)) or (each.parts and self.heard_s - each.start_s > LONGEST_S)
        ]
        events += self._close(over)
        self._profiler.forget(min([self.heard_s, *(each.start_s for each in self._open)]) - REMEMBERED_S)
        return events

    def _delayed(self, alignments: Iterable[Alignment]) -> list[Alignment]:
        return [alignment.delayed(self._origin_s) for alignment in alignments]

    def _note(self, alignment: Alignment, *, final: bool) -> list[Event]:
        sure, events = alignment.score >= self._threshold, []
        occurrence = next((each for each in self._open if each.takes(alignment)), None)
        if occurrence is None:
            if not sure or not (reference := self._reader.catalogue.profile(alignment.recording)):
                return []
            numbers = {name: next(self._numbers) for name in self._reader.catalogue.names(alignment.recording)}
            self._open.append(occurrence := _Occurrence(reference, numbers, alignment.query_start_s, alignment))
            events = self._events("start", occurrence, [alignment])
        if sure and alignment.query_end_s >= occurrence.latest.query_end_s:
            occurrence.latest = alignment
        if final:
            occurrence.parts.append(alignment)
        return events

    def _close(self, occurrences: Sequence[_Occurrence]) -> list[Event]:
        self._open = [each for each in self._open if each not in occurrences]
        return [event for each in occurrences for event in self._events("end", each, self._surest(each))]

    def _surest(self, occurrence: _Occurrence) -> list[Alignment]:
        """Return the parts that reach the threshold or, if more audio has brought doubt, the best there is."""
        sure = [part for part in occurrence.parts if part.score >= self._threshold]
        return sure or [max(occurrence.parts or [occurrence.latest], key=lambda part: part.score)]

    def _events(self, event: Literal["start", "end"], occurrence: _Occurrence, parts: list[Alignment]) -> list[Event]:
        # Back to where the reference would have begun, which is as far as judging looks.
        start_s, recent = self._profiler.since(parts[0].query_start_s - parts[0].reference_start_s / parts[0].tempo - 1)
        match = judge_occurrence(recent, start_s, occurrence.reference, parts, self._boundary)
        if self._whole and len(as_file := judge(self._whole, occurrence.reference, parts, self._boundary)) == 1:
            match = as_file[0] if as_file[0].whole_file else match
        return [
            Event(
                **vars(replace(match, query=self._name, reference=name)),
                event=event,
                occurrence=number,
                stream_time=round(self.heard_s, 3),
            )
            for name, number in occurrence.numbers.items()
        ]
