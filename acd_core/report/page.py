"""Chooses what to play of each match, and fills in the page.

File names reach the page only as JSON, which its script shows as plain text, so a name cannot inject HTML.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import resources
from itertools import chain
from pathlib import Path
from string import Template

from acd_core.decoding.sources import PathLike
from acd_core.errors import DecodeError
from acd_core.records import Duplicate, Match
from acd_core.report.media import Media, Quality, Span, make_media
from acd_core.storage.entry import Entry
from acd_core.support.files import replace_file
from acd_core.support.text import printable
from acd_core.tally import Tally
from acd_core.workers.parallel import parallel_map

# The quality for a page of up to so many matches. Matches beyond the last number get no picture or sound. The values
# are set by hand, to keep a page small enough for a browser to open at once. benchmarks/report.py measures that.
QUALITIES = {
    40: Quality(n_columns=1200, jpeg_quantiser=6, kbps=96, excerpt_s=30),
    250: Quality(n_columns=900, jpeg_quantiser=8, kbps=48, excerpt_s=12),
    1000: Quality(n_columns=560, jpeg_quantiser=14, kbps=24, excerpt_s=6),
    2000: Quality(n_columns=320, jpeg_quantiser=14, kbps=16, excerpt_s=4),
}
# These give a rough CPU time for making a file's media. They are set by hand, and decide only how work is shared out.
_COST_PER_FILE_S = 0.1
_AUDIO_S_PER_CPU_S = 300
_ASSUMED_DURATION_S = 60

# For each file, the spans to play, each with its place in that file's list of excerpts.
_ExcerptNumbers = dict[str, dict[Span, int]]


def write_report(
    path: PathLike,
    matches: Sequence[Match],
    entries: Iterable[Entry] = (),
    *,
    db: PathLike | None = None,
    jobs: int | None = None,
    tally: Tally | None = None,
) -> None:
    """Write a page that shows `matches` to `path`. Each file that is played is decoded once.

    `entries` add each file's format and length, and reveal a file that has changed since it was indexed. For
    duplicates, the page offers an `acd distinct` command, and `db` is the library that the command names.
    """
    entry_of = {entry.path: entry for entry in entries}
    max_playable = min((limit for limit in QUALITIES if len(matches) <= limit), default=max(QUALITIES))
    quality = QUALITIES[max_playable]

    excerpt_numbers: _ExcerptNumbers = defaultdict(dict)
    matches_by_pair = defaultdict(list)
    for index, match in enumerate(matches):
        pair = match.query, match.reference
        spans = _excerpt_spans(match, quality.excerpt_s)
        sounds = []
        if index < max_playable:
            for name, span in zip(pair, spans, strict=True):
                numbers = excerpt_numbers[name]
                sounds.append(numbers.setdefault(span, len(numbers)))
        matches_by_pair[pair].append(_match_data(match) | {"excerpts": spans, "sounds": sounds})

    media_of = _make_all_media(excerpt_numbers, entry_of, quality, jobs, tally or Tally())
    no_media = DecodeError(f"only the first {max_playable:,} matches have pictures and sound")
    names = dict.fromkeys(chain.from_iterable(matches_by_pair))
    file_numbers = {name: number for number, name in enumerate(names)}
    folder = _common_folder(names)
    is_dupes = any(isinstance(match, Duplicate) for match in matches)
    data = {
        "folder": printable(folder),
        "is_dupes": is_dupes,
        "files": [_file_data(name, folder, entry_of.get(name), media_of.get(name, no_media)) for name in names],
        "pairs": [
            {
                "files": [file_numbers[name] for name in pair],
                "matches": pair_matches,
                "verdict": is_dupes and _distinct_command(pair, db),
            }
            for pair, pair_matches in matches_by_pair.items()
        ],
    }
    replace_file(Path(path), _render(data).encode())


def _excerpt_spans(match: Match, longest_s: float) -> list[Span]:
    """Return the spans to play of the query and of the reference.

    Each is the same part of its side of the match, so the two stay in step even if their tempos differ.
    """
    spans = (match.query_start, match.query_end), (match.reference_start, match.reference_end)
    share = longest_s / max(longest_s, *(end_s - start_s for start_s, end_s in spans))
    # An opening is often quiet, so a third of what is left out comes before the excerpt.
    skipped = (1 - share) / 3
    return [
        (round(start_s + skipped * (end_s - start_s), 3), round(start_s + (skipped + share) * (end_s - start_s), 3))
        for start_s, end_s in spans
    ]


def _make_all_media(
    excerpt_numbers: _ExcerptNumbers, entry_of: Mapping[str, Entry], quality: Quality, jobs: int | None, tally: Tally
) -> dict[str, Media | DecodeError]:
    """Return each file's media, or the reason that it has none, of which `tally` is warned."""
    media_of: dict[str, Media | DecodeError] = {}
    tasks = []
    cost_s = 0.0
    for name, spans in excerpt_numbers.items():
        entry = entry_of.get(name)
        if entry and entry.has_changed():
            media_of[name] = DecodeError("it has changed or gone since it was indexed")
        else:
            tasks.append((name, list(spans)))
            cost_s += _COST_PER_FILE_S + (entry.duration_s if entry else _ASSUMED_DURATION_S) / _AUDIO_S_PER_CPU_S
    results = zip(tasks, parallel_map(make_media, tasks, quality, jobs=jobs, cost_s=cost_s), strict=True)
    for (name, _), media in tally.track(results, "Drawing", len(tasks)):
        media_of[name] = media
    for name, media in media_of.items():
        if isinstance(media, DecodeError):
            tally.warn(f"the report cannot play {name}: {media}")
    return media_of


def _common_folder(names: Collection[str]) -> str:
    """Return the deepest folder that holds all the files, or "" if any name is not a path, as a clip's is not."""
    if not names or not all(map(os.path.isabs, names)):
        return ""
    return os.path.commonpath([os.path.dirname(name) for name in names])


def _match_data(match: Match) -> dict[str, object]:
    fields = {name: value for name, value in match.record().items() if name not in ("query", "reference")}
    return fields | {"whole_file": match.whole_file, "sentence": match.sentence("A", "B"), "edit": match.edit()}


def _file_data(name: str, folder: str, entry: Entry | None, media: Media | DecodeError) -> dict[str, object]:
    description = {
        "name": printable(os.path.relpath(name, folder) if folder else name),
        "about": entry.describe() if entry else "",
        "duration_s": entry.duration_s if entry else 0,
    }
    return description | (vars(media) if isinstance(media, Media) else {"trouble": printable(str(media))})


def _distinct_command(pair: tuple[str, str], db: PathLike | None) -> str:
    """Return the command that marks a pair as not duplicates, or "" if it would not work when copied from a page."""
    words = ["acd", "distinct", *pair]
    if db:
        words += ["--db", os.path.abspath(db)]
    command = shlex.join(words)
    return command if command == printable(command) and all(map(os.path.isabs, pair)) else ""


def _render(data: Mapping[str, object]) -> str:
    html, style, script = (
        resources.files("acd_core.report").joinpath(f"page.{part}").read_text("utf-8") for part in ("html", "css", "js")
    )
    # The page's content security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With "<" escaped, no name in the data can close the script element that holds it.
    text = json.dumps(data).replace("<", "\\u003c")
    return Template(html).substitute(style=style, script=script, script_hash=script_hash, data=text)
