"""`acd repeats`, which finds what recurs in some files, and writes the scripts that act on it."""

import os
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import acd_core
from acd_core import Airing, Kind, Match, UsageError
from acd_core.cli.options import AnyFormat, Document, Format, Jobs, Paths, Track, installed_documents, resolve_format
from acd_core.decoding import decoder_process
from acd_core.records import clock, span

if TYPE_CHECKING:
    from acd_core import Repeats

# The documents that --scripts writes for each file, and how their names end.
_ENDINGS = {"vtt": ".vtt"} | {
    name: f".{name}.txt" for name in ("chapters", "cut", "cut-video", "mute", "keep", "keep-video")
}


def repeats(
    paths: Paths,
    format_name: AnyFormat = Format.TABLE,
    min_seconds: Annotated[float, Option(metavar="S", help="Find only the segments that are at least this long.")] = 5,
    min_count: Annotated[int, Option(metavar="N", help="Find only the segments that are heard this often.")] = 2,
    scripts: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write chapters, subtitles and filter scripts for each file here.", file_okay=False),
    ] = None,
    clips: Annotated[
        Path | None, Option(metavar="DIR", help="Save each segment here, as a clip to index.", file_okay=False)
    ] = None,
    track: Track = None,
    jobs: Jobs = None,
) -> None:
    """Find what recurs across files or within one, such as intros, adverts and jingles. No library is needed."""
    format_ = resolve_format(format_name)
    if not isinstance(format_, Format) and (len(paths) > 1 or paths[0].is_dir()):
        raise UsageError(f"--format {format_name} describes one file. For several, use --scripts DIR")
    # The numbers change from run to run, and a library that holds the earlier clips would take them for the same.
    if clips and any(clips.glob("segment-*.flac")):
        raise UsageError(f"{clips} holds the clips of an earlier run: name another folder")
    # The folders are made now, so that a fault shows before the search and not after it.
    for folder in filter(None, (scripts, clips)):
        folder.mkdir(parents=True, exist_ok=True)
    decoder_process.prepare()
    from acd_core.cli import console, output

    with console.counted() as tally:
        found = acd_core.repeats(paths, min_s=min_seconds, min_count=min_count, track=track, jobs=jobs, tally=tally)
        if isinstance(format_, Format):
            _show(found, format_)
        else:
            for file in found.durations_s:
                sys.stdout.buffer.write(_document(found, file, format_name, format_))
        if scripts and found.durations_s:
            for file in filter(found.copies, found.durations_s):
                console.say(f"{output.short(file)} is mostly the same as {output.short(found.copies(file)[0])}")
            _write_scripts(found, scripts)
            console.say(f"Wrote the scripts for {console.count(len(found.durations_s), 'file')} to {scripts}")
        if clips:
            console.say(f"Saved {console.count(len(found.save_clips(clips)), 'clip')} to {clips}")


def _show(found: "Repeats", format_: Format) -> None:
    from acd_core.cli import console, output

    if format_ != Format.TABLE:
        output.write_records((airing.record() for airing in found.airings), Airing.field_names(), format_)
        return
    for number, group in groupby(found.airings, lambda airing: airing.segment):
        airings = list(group)
        length_s = max(airing.end - airing.start for airing in airings)
        output.line((f"Segment {number}", "bold"), f"  {clock(length_s)} long, heard {len(airings):,} times")
        for airing in airings:
            output.line(f"  {span(airing.start, airing.end):>15}  ", output.short(airing.file))
    if not found.airings:
        console.say("Nothing recurs" if found.durations_s else output.NOTHING_SEARCHED)


def _write_scripts(found: "Repeats", folder: Path) -> None:
    """Write each file's documents under its own name, and under its folders too where the files lie in several."""
    from acd_core.support.files import replace_file

    documents = installed_documents()
    top = os.path.commonpath(list(map(os.path.dirname, found.durations_s)))
    for file in found.durations_s:
        stem = folder / os.path.relpath(file, top)
        stem.parent.mkdir(parents=True, exist_ok=True)
        for name, ending in _ENDINGS.items():
            path = stem.with_name(stem.name + ending)
            if name.startswith("keep") and not found.copies(file):
                # Such a script would keep nothing, and one from an earlier run no longer holds.
                path.unlink(missing_ok=True)
            else:
                replace_file(path, _document(found, file, name, documents[name]))


def _document(found: "Repeats", file: str, name: str, document: Document) -> bytes:
    if name.startswith("keep") and found.copies(file):
        airings = [Airing(0, file, *span) for span in found.shared(file)]
    else:
        airings = found.inserts(file)
    return document(_as_matches(airings), found.durations_s[file]).encode()


def _as_matches(airings: Sequence[Airing]) -> list[Match]:
    """Restate airings as the matches that they would be if each segment were a reference."""
    return [
        Match(
            query=airing.file,
            reference=f"Segment {airing.segment}",
            score=1.0,
            kind=Kind.NEAR_EXACT,
            query_start=airing.start,
            query_end=airing.end,
            reference_start=0.0,
            reference_end=airing.end - airing.start,
            query_coverage=0.0,
            reference_coverage=1.0,
            tempo=1.0,
            semitones=0.0,
            whole_file=False,
        )
        for airing in airings
    ]
