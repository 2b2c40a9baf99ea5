"""Audio copy detection: finds exact, re-encoded and edited copies of music, speech and sound effects.

Start with `compare` for two recordings, or `Library` for a collection. Each name is imported when it is first used,
so that `acd --help` need not load numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acd_core.support import telemetry

if TYPE_CHECKING:
    from acd_core.audio import Audio, Block, Raw, Sound
    from acd_core.decoding.sources import Clip
    from acd_core.engine import Alignment, Engine, Index, Storage
    from acd_core.errors import AcdError, DecodeError, InputError, LibraryError, UsageError
    from acd_core.hookspecs import hookimpl
    from acd_core.library import Library, compare
    from acd_core.logs import LogEntry, Total, play_log, totals
    from acd_core.records import (
        DEFAULT_THRESHOLD,
        Airing,
        Comparison,
        Duplicate,
        Effort,
        Event,
        Holding,
        Kind,
        Match,
        Piece,
        Play,
        Summary,
        clock,
    )
    from acd_core.recurring.finder import repeats
    from acd_core.recurring.results import Repeats
    from acd_core.storage.checkup import Checkup, check
    from acd_core.storage.entry import Entry
    from acd_core.syncing.finder import TimeMap, sync
    from acd_core.tally import Tally
    from acd_core.watch import Watch
    from acd_core.workers.parallel import Cluster

__all__ = [
    "DEFAULT_THRESHOLD",
    "AcdError",
    "Airing",
    "Alignment",
    "Audio",
    "Block",
    "Checkup",
    "Clip",
    "Cluster",
    "Comparison",
    "DecodeError",
    "Duplicate",
    "Effort",
    "Engine",
    "Entry",
    "Event",
    "Holding",
    "Index",
    "InputError",
    "Kind",
    "Library",
    "LibraryError",
    "LogEntry",
    "Match",
    "Piece",
    "Play",
    "Raw",
    "Repeats",
    "Sound",
    "Storage",
    "Summary",
    "Tally",
    "TimeMap",
    "Total",
    "UsageError",
    "Watch",
    "check",
    "clock",
    "compare",
    "hookimpl",
    "play_log",
    "repeats",
    "sync",
    "totals",
]
# A name is looked for in each of these modules in turn, so the quickest to import come first.
_MODULES = (
    "errors",
    "records",
    "logs",
    "tally",
    "hookspecs",
    "audio",
    "engine",
    "decoding.sources",
    "workers.parallel",
    "storage.entry",
    "library",
    "storage.checkup",
    "syncing.finder",
    "recurring.finder",
)

# This package is imported before any module of acd or of a plugin, in every process, so the call is made here.
telemetry.disable()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
