"""A file that is in the library matches itself from end to end, and a script to cut its matches would leave nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable

from acd_core.library import Library
from acd_core.records import Event


def without_self_matches(events: Iterable[Event], query: os.stat_result, library: Library) -> list[Event]:
    """Leave out the events whose reference is the query's own file, by any link or by a name it had before a move."""
    events = list(events)
    own, absent = set(), set()
    for name in {event.reference for event in events}:
        try:
            if os.path.samestat(os.stat(name), query):
                own.add(name)
        except (OSError, ValueError):
            absent.add(name)
    for entry in library.entries(absent) if absent else ():
        # A move keeps the size and the modification time.
        if (entry.size_bytes, entry.modified_ns) == (query.st_size, query.st_mtime_ns):
            own.add(entry.path)
    return [event for event in events if event.reference not in own]
