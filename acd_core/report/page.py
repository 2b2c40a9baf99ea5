"""Gathers what the page shows, and fills it in.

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

import msgspec

from acd_core.cleaning.decisions import FORMAT_VERSION, Seen
from acd_core.decoding.sources import PathLike, Track, absolute, track_name
from acd_core.duplicates.folders import folder_copies
from acd_core.duplicates.protection import Protection
from acd_core.errors import DecodeError
from acd_core.records import Duplicate, Match, Span
from acd_core.report.formats import Format
from acd_core.report.media import Media, Quality, frequency_axis, make_media
from acd_core.report.spans import Difference, difference_excerpts, differences_of, match_excerpts
from acd_core.storage.entry import Entry
from acd_core.support.files import freed_bytes, replace_file
from acd_core.support.text import printable
from acd_core.tally import Tally
from acd_core.workers.parallel import parallel_map

# The quality for a page of up to so many pairs of excerpts. Those beyond the last number are left out. The values are
# set by hand, to keep a page small enough for a browser to open at once. benchmarks/report.py measures that.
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
# The page's one script is these files, joined in this order.
_SCRIPTS = ("common", "player", "pair", "decisions", "list", "start")

type _Pair = tuple[str, str]


def write_report(
    path: PathLike,
    matches: Sequence[Match],
    entries: Iterable[Entry] = (),
    *,
    searched: Iterable[PathLike] = (),
    protect: Iterable[PathLike] = (),
    db: PathLike | None = None,
    jobs: int | None = None,
    tally: Tally | None = None,
    tracks: Mapping[str, Track] | None = None,
) -> None:
    """Write a page that shows `matches` to `path`. Each file that is played is decoded once.

    `entries` reveal a file that has changed since it was indexed, and a page needs them to offer decisions. It says
    that the paths in `searched` were searched, with the failures in `tally`. `protect` and `db` are the search's own.
    `tracks` names the audio track to play of a file, if that is not its entry's or its default one.
    """
    tally = tally or Tally()
    entry_of = {entry.path: entry for entry in entries}
    matches_of = defaultdict(list)
    for match in matches:
        matches_of[match.query, match.reference].append(match)
    differences = {pair: differences_of(own) for pair, own in matches_of.items()}
    excerpts = _Excerpts(len(matches) + sum(bool(each.match) for each in chain(*differences.values())))
    file_numbers = {name: number for number, name in enumerate(dict.fromkeys(chain(*matches_of)))}
    duplicates = [match for match in matches if isinstance(match, Duplicate)]
    pairs = [
        {
            "files": [file_numbers[name] for name in pair],
            "matches": [_match_data(match) | excerpts.of_match(pair, match) for match in own],
            "differences": [excerpts.of_difference(pair, each) for each in differences[pair]],
            "command": _distinct_command(pair, db) if duplicates else "",
        }
        for pair, own in matches_of.items()
    ]

    media_of = _make_all_media(excerpts, entry_of, tracks or {}, jobs, tally)
    no_media = DecodeError(f"only the first {excerpts.limit:,} matches and differences have pictures and sound")
    folder = _common_folder(file_numbers)
    protection = Protection(protect)
    searched_paths = [str(absolute(each)) for each in searched]
    data = {
        "folder": printable(folder),
        "is_dupes": bool(duplicates),
        "axis": frequency_axis(),
        "search": _search_data(searched_paths, tally),
        "folder_copies": [
            [_shown(each.folder, folder), _shown(each.original, folder)] for each in folder_copies(duplicates)
        ],
        # The page saves its decisions with these fields. `acd_core.cleaning.decisions` reads them.
        "plan": {
            "acd_plan": FORMAT_VERSION,
            "searched": searched_paths,
            "protect": protection.folders,
            "db": os.path.abspath(db) if db else None,
        },
        "files": [
            {"name": _shown(name, folder), "path": name, "is_protected": protection.covers(name)}
            | _file_data(entry_of.get(name), media_of.get(name, no_media))
            for name in file_numbers
        ],
        "pairs": pairs,
    }
    replace_file(Path(path), _render(data).encode())


class _Excerpts:
    """Collects the spans to play of each file. The more the page is to hold, the shorter and coarser each one is."""

    def __init__(self, n_wanted: int) -> None:
        self.limit = min((limit for limit in QUALITIES if n_wanted <= limit), default=max(QUALITIES))
        self.quality = QUALITIES[self.limit]
        # For each file, its spans, each with its place in that file's list of excerpts.
        self.numbers: dict[str, dict[Span, int]] = defaultdict(dict)
        self._n_added = 0

    def of_match(self, pair: _Pair, match: Match) -> dict[str, object]:
        return self._add(pair, match_excerpts(match, self.quality.excerpt_s))

    def of_difference(self, pair: _Pair, difference: Difference) -> dict[str, object]:
        phrase, marks, match = difference
        sounds = self._add(pair, difference_excerpts(marks, match, self.quality.excerpt_s)) if match else {}
        return {"phrase": phrase, "marks": marks} | sounds

    def _add(self, pair: _Pair, spans: Sequence[Span]) -> dict[str, object]:
        self._n_added += 1
        sounds = []
        if self._n_added <= self.limit:
            for name, span in zip(pair, spans, strict=True):
                sounds.append(self.numbers[name].setdefault(span, len(self.numbers[name])))
        return {"excerpts": spans, "sounds": sounds}


def _make_all_media(
    excerpts: _Excerpts, entry_of: Mapping[str, Entry], tracks: Mapping[str, Track], jobs: int | None, tally: Tally
) -> dict[str, Media | DecodeError]:
    """Return each file's media, or the reason that it has none, of which `tally` is warned."""
    tasks = []
    cost_s = 0.0
    for name, spans in excerpts.numbers.items():
        entry = entry_of.get(name)
        if not (entry and entry.has_changed()):
            track = track_name(tracks.get(name)) or (entry.track if entry else "")
            tasks.append((name, track, list(spans)))
            cost_s += _COST_PER_FILE_S + (entry.duration_s if entry else _ASSUMED_DURATION_S) / _AUDIO_S_PER_CPU_S
    results = zip(tasks, parallel_map(make_media, tasks, excerpts.quality, jobs=jobs, cost_s=cost_s), strict=True)
    media_of = {name: media for (name, *_), media in tally.track(results, "Drawing", len(tasks))}
    for name in excerpts.numbers:
        # This is asked again, so that the hash of a file that has just changed cannot pass for what was compared.
        if name not in media_of or (name in entry_of and entry_of[name].has_changed()):
            media_of[name] = DecodeError("it has changed or gone since it was indexed")
        if isinstance(media_of[name], DecodeError):
            tally.warn(f"the report cannot play {name}: {media_of[name]}")
    return media_of


def _common_folder(names: Collection[str]) -> str:
    """Return the deepest folder that holds all the files, or "" if any name is not a path, as a clip's is not."""
    if not names or not all(map(os.path.isabs, names)):
        return ""
    return os.path.commonpath([os.path.dirname(name) for name in names])


def _shown(name: str, folder: str) -> str:
    return printable(os.path.relpath(name, folder) if folder else name)


def _search_data(searched: Sequence[str], tally: Tally) -> dict[str, object]:
    troubles = tally.failures | dict.fromkeys(tally.damaged, "it is damaged, and was used as far as it goes")
    return {
        "paths": list(map(printable, searched)),
        "n_files": tally.n_read + tally.n_unchanged,
        "n_failed": len(tally.failures),
        "troubles": [[printable(name), printable(cause)] for name, cause in troubles.items()],
    }


def _match_data(match: Match) -> dict[str, object]:
    fields = {name: value for name, value in match.record().items() if name not in ("query", "reference")}
    if isinstance(match, Duplicate):
        fields |= {
            "reason": printable(match.reason),
            "preference": match.preference,
            "obstacle": printable(match.obstacle),
        }
    return fields | {"whole_file": match.whole_file, "sentence": match.sentence("A", "B"), "edit": match.edit()}


def _file_data(entry: Entry | None, media: Media | DecodeError) -> dict[str, object]:
    data: dict[str, object] = {"facts": [], "duration_s": 0}
    if isinstance(media, Media):
        data |= {"picture": media.picture, "excerpts": media.excerpts}
    else:
        data["trouble"] = printable(str(media))
    if format_ := Format.of(entry) if entry else media.format if isinstance(media, Media) else None:
        data |= {
            "facts": format_.phrases() + (["damaged"] if entry and entry.damaged else []),
            "duration_s": format_.duration_s,
        }
    if entry and (file := entry.unchanged_file()):
        seen = Seen.of(file, media.content_hash if isinstance(media, Media) else b"")
        data |= {"seen": msgspec.structs.asdict(seen), "freed_bytes": freed_bytes(entry.path)}
    return data


def _distinct_command(pair: _Pair, db: PathLike | None) -> str:
    """Return the command that marks a pair as not duplicates, or "" if it would not work when copied from a page."""
    words = ["acd", "distinct", *pair]
    if db:
        words += ["--db", os.path.abspath(db)]
    command = shlex.join(words)
    return command if command == printable(command) and all(map(os.path.isabs, pair)) else ""


def _render(data: Mapping[str, object]) -> str:
    files = resources.files("acd_core.report")
    html, style = (files.joinpath(f"page.{part}").read_text("utf-8") for part in ("html", "css"))
    script = "\n".join(files.joinpath("script", f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    # The page's content security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With "<" escaped, no name in the data can close the script element that holds it.
    text = json.dumps(data).replace("<", "\\u003c")
    return Template(html).substitute(style=style, script=script, script_hash=script_hash, data=text)
