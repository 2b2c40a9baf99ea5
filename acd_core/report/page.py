"""Chooses what to play of each match, and fills in the page. Names reach it only as JSON, which it shows as text."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from string import Template

from acd_core.decoding.sources import PathLike
from acd_core.errors import DecodeError
from acd_core.records import Duplicate, Match
from acd_core.report.media import Media, Quality, make_media
from acd_core.storage.catalogue import Entry
from acd_core.support.files import replace_file
from acd_core.support.text import printable
from acd_core.tally import Tally
from acd_core.workers.parallel import parallel_map

# The best that keeps a page of so many matches to a size that a browser opens at once. Any further ones get no media.
QUALITIES = {
    40: Quality(n_columns=1200, coarseness=6, kbps=96, excerpt_s=30),
    250: Quality(n_columns=900, coarseness=8, kbps=48, excerpt_s=12),
    1000: Quality(n_columns=560, coarseness=14, kbps=24, excerpt_s=6),
    2000: Quality(n_columns=320, coarseness=14, kbps=16, excerpt_s=4),
}
_REAL_TIMES = 300

Span = tuple[float, float]
# What to play of each file, once for each span.
Wanted = dict[str, dict[Span, int]]


def write_report(
    path: PathLike,
    matches: Sequence[Match],
    entries: Iterable[Entry] = (),
    *,
    db: PathLike | None = None,
    jobs: int | None = None,
    tally: Tally | None = None,
) -> None:
    """Write the page. `entries` tell more about the files, and `db` is the library that verdicts belong in."""
    tally, known = tally or Tally(), {entry.path: entry for entry in entries}
    n_heard, quality = next((each for each in QUALITIES.items() if len(matches) <= each[0]), [*QUALITIES.items()][-1])
    wanted: Wanted = defaultdict(dict)
    pairs = defaultdict(list)
    for number, match in enumerate(matches):
        spans = _excerpts(match, quality.excerpt_s)
        sides = zip((match.query, match.reference), spans, strict=True) if number < n_heard else ()
        sounds = [wanted[name].setdefault(span, len(wanted[name])) for name, span in sides]
        pairs[match.query, match.reference].append(_shown(match) | {"excerpts": spans, "sounds": sounds})
    made = _media(wanted, known, quality, jobs, tally)
    names = {name: place for place, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
    folder = os.path.commonpath(list(map(os.path.dirname, names))) if names and all(map(os.path.isabs, names)) else ""
    unheard = DecodeError(f"only the first {n_heard:,} matches have pictures and sound")
    is_dupes = any(isinstance(match, Duplicate) for match in matches)
    data = {
        "folder": printable(folder),
        "is_dupes": is_dupes,
        "files": [_file(name, folder, known.get(name), made.get(name, unheard)) for name in names],
        "pairs": [
            {"files": [names[name] for name in pair], "matches": shown, "verdict": is_dupes and _command(pair, db)}
            for pair, shown in pairs.items()
        ],
    }
    replace_file(Path(path), _page(data).encode())


def _excerpts(match: Match, longest_s: float) -> list[Span]:
    """Return the same share of both spans, so that any share of one excerpt is that moment of the other."""
    spans = (match.query_start, match.query_end), (match.reference_start, match.reference_end)
    share = longest_s / max(longest_s, *(end_s - start_s for start_s, end_s in spans))
    # An opening is often quiet.
    first = (1 - share) / 3
    return [(round(a + first * (b - a), 3), round(a + (first + share) * (b - a), 3)) for a, b in spans]


def _shown(match: Match) -> dict[str, object]:
    numbers = {name: value for name, value in match.record().items() if name not in ("query", "reference")}
    return numbers | {"whole_file": match.whole_file, "sentence": match.sentence("A", "B"), "edit": match.edit()}


def _media(
    wanted: Wanted, known: Mapping[str, Entry], quality: Quality, jobs: int | None, tally: Tally
) -> dict[str, Media | DecodeError]:
    stale = DecodeError("it has changed or gone since it was indexed")
    made: dict[str, Media | DecodeError] = {
        name: stale for name in wanted if name in known and known[name].has_changed()
    }
    tasks = [(name, list(spans)) for name, spans in wanted.items() if name not in made]
    cost_s = sum(0.1 + (known[name].duration_s if name in known else 60) / _REAL_TIMES for name, _ in tasks)
    results = zip(tasks, parallel_map(make_media, tasks, quality, jobs=jobs, cost_s=cost_s), strict=True)
    made |= {name: result for (name, _), result in tally.track(results, "Drawing", len(tasks))}
    for name, result in made.items():
        if isinstance(result, DecodeError):
            tally.warn(f"the report cannot play {name}: {result}")
    return made


def _file(name: str, folder: str, entry: Entry | None, media: Media | DecodeError) -> dict[str, object]:
    shown = {
        "name": printable(os.path.relpath(name, folder) if folder else name),
        "about": entry.describe() if entry else "",
        "duration_s": entry.duration_s if entry else 0,
    }
    return shown | (vars(media) if isinstance(media, Media) else {"trouble": printable(str(media))})


def _command(pair: tuple[str, str], db: PathLike | None) -> str:
    """Return nothing for names that would not survive being copied from a page."""
    command = shlex.join(["acd", "distinct", *pair, *(["--db", os.path.abspath(db)] if db else [])])
    return command if command == printable(command) and all(map(os.path.isabs, pair)) else ""


def _page(data: Mapping[str, object]) -> str:
    html, style, script = (
        resources.files("acd_core.report").joinpath(f"page.{part}").read_text("utf-8") for part in ("html", "css", "js")
    )
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, nothing in the data can end its element.
    text = json.dumps(data).replace("<", "\\u003c")
    return Template(html).substitute(style=style, script=script, script_hash=script_hash, data=text)
