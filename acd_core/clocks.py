"""Turns a time within some audio into a time by the clock."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

# A live feed's lateness counts as changed once it has grown by this much. It is set by hand, above the usual jitter.
_LATENESS_STEP_S = 1.0


class FixedClock:
    """The clock of audio that starts at a known time. A time without a zone is the machine's local time."""

    def __init__(self, start: datetime) -> None:
        self._zone = start.tzinfo
        self._start = start.astimezone(UTC)

    def at(self, time_s: float) -> datetime:
        # Adding in UTC keeps the times right when summer time begins or ends on the way.
        return (self._start + timedelta(seconds=time_s)).astimezone(self._zone)


class LiveClock:
    """The clock of a live feed, which starts when its first audio arrives.

    Audio that a feed loses in a stall is missing from the stream's own time, so all that follows is later by the clock.
    Audio that was only held up is not: the feed then catches up. Audio that arrives early, as from a file, keeps
    its time.
    """

    def __init__(self, now_s: Callable[[], float] = time.time) -> None:
        self._now_s = now_s
        # The stream is cut into stretches. These are where each ends, and when the stream would have begun by the
        # clock, had all of it been as late as that stretch. Both rise from one stretch to the next.
        self._ends_s: list[float] = []
        self._origins_s: list[float] = []

    def note(self, heard_s: float) -> None:
        """Note that the stream's first `heard_s` have arrived by now."""
        origin_s = self._now_s() - heard_s
        origins_s, ends_s = self._origins_s, self._ends_s
        while len(origins_s) > 1 and origins_s[-1] > origin_s:
            del origins_s[-1], ends_s[-1]
        if origins_s and origin_s < origins_s[-1] + _LATENESS_STEP_S:
            ends_s[-1] = heard_s
        else:
            origins_s.append(origin_s)
            ends_s.append(heard_s)

    def at(self, time_s: float) -> datetime:
        stretch = min(bisect_left(self._ends_s, time_s), len(self._ends_s) - 1)
        return datetime.fromtimestamp(self._origins_s[stretch] + time_s, UTC).astimezone()


type Clock = FixedClock | LiveClock
