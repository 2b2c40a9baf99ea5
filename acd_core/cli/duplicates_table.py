"""Shows what `acd dupes` has found: groups, album images, shared passages, copied folders and the space to gain."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from rich.filesize import decimal

from acd_core.cli.console import count, say
from acd_core.cli.lines import INDENT, KIND_AND_SCORE_WIDTH, kind_and_score, line, short, show_differences
from acd_core.duplicates.folders import FolderCopy, folder_copies, removable_paths, space_to_gain_bytes
from acd_core.records import Duplicate, clock
from acd_core.storage.entry import Entry
from acd_core.support.text import printable


def show(
    grouped: Sequence[Duplicate],
    of_images: Sequence[Duplicate],
    passages: Sequence[Duplicate],
    entries: Iterable[Entry],
) -> None:
    records = [*grouped, *of_images]
    by_path = {entry.path: entry for entry in entries}
    for group, members in groupby(grouped, key=attrgetter("group")):
        line((f"Group {group}", "bold"))
        # A member that is matched in several parts has a record for each, and is shown once.
        _show_group([next(parts) for _, parts in groupby(members, key=attrgetter("query"))], by_path)
        line()
    for _, of_image in groupby(of_images, key=attrgetter("query")):
        _show_image(list(of_image), by_path)
        line()
    if passages:
        line(("Shared passages", "bold"))
        for record in passages:
            line("  ", kind_and_score(record), record.sentence(short(record.query), short(record.reference)))
        line()
    if folders := folder_copies(records):
        line(("Folders that are wholly copies", "bold"))
        for folder in folders:
            _show_folder(folder)
        line()

    counts = [f"{count(len({record.group for record in grouped}), 'group')} of whole-file copies"]
    if of_images:
        counts.append(count(len({record.query for record in of_images}), "album image"))
    say(", ".join([*counts, count(len(passages), "shared passage")]))
    if removable := removable_paths(records):
        say(f"{count(len(removable), 'removable copy')}: `acd clean` can free {decimal(space_to_gain_bytes(records))}")


def _show_group(records: Sequence[Duplicate], by_path: Mapping[str, Entry]) -> None:
    """Show each reference above its unedited copies, and again above its edits.

    The edits stand apart because acd does not say which of two versions to keep.
    """
    queries = {record.query for record in records}
    blocks = defaultdict(list)
    for record in sorted(records, key=lambda record: (record.reference in queries, record.kind.is_edited)):
        blocks[record.reference, record.kind.is_edited].append(record)
    for (reference, is_edited), block in blocks.items():
        if is_edited or not any(record.removable for record in block):
            role = "compared with"
        elif reference in queries:
            role = "copies of"
        else:
            role = "keep (best copy)"
        line((f"  {role:<{KIND_AND_SCORE_WIDTH}}", "bold"), short(reference), _about(by_path[reference]))
        for record in block:
            changes = "".join(f", {change}" for change in record.changes())
            line("  ", kind_and_score(record), short(record.query), changes, _about(by_path[record.query]))
            if is_edited:
                show_differences(record, indent=2)
            else:
                line(INDENT + "  ", _verdict(record))


def _show_image(records: Sequence[Duplicate], by_path: Mapping[str, Entry]) -> None:
    image = records[0].query
    line(("Album image  ", "bold"), short(image), _about(by_path[image]))
    for record in records:
        place = f"at {clock(record.query_start)}, {short(record.reference)}"
        line("  ", kind_and_score(record), place, _about(by_path[record.reference]))
    line("  ", _verdict(records[0]))


def _show_folder(copy: FolderCopy) -> None:
    if copy.n_removable == len(copy.files):
        removable = "all removable" if len(copy.files) > 1 else "removable"
    else:
        removable = f"{copy.n_removable or 'none'} removable"
    facts = f"  ({count(len(copy.files), 'file')}, {decimal(copy.size_bytes)}, {removable})"
    line("  ", short(copy.folder), os.sep, " is a copy of ", short(copy.original), os.sep, (facts, "dim"))


def _verdict(record: Duplicate) -> str:
    return f"{'removable' if record.removable else 'stays'}: {printable(record.reason)}"


def _about(entry: Entry) -> tuple[str, str]:
    return f"  ({entry.describe()}, {decimal(entry.size_bytes)})", "dim"
