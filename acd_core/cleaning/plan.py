"""Decides what a cleaning takes away, and what that does to the folders that it takes from."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acd_core.cleaning.companions import companions_in
from acd_core.decoding.discarded import discard_finder
from acd_core.decoding.sources import File, audio_suffixes, audio_under, looks_like_audio
from acd_core.duplicates.protection import Protection
from acd_core.duplicates.removable import PROTECTED
from acd_core.plugins import installed_plugins
from acd_core.records import Duplicate
from acd_core.storage.entry import Entry
from acd_core.support.files import is_within, links_under


@dataclass(frozen=True)
class Removal:
    """A file to take away, and the files that must stay if it goes. An album image has a keeper for each track."""

    copy: File
    keepers: tuple[File, ...]
    reason: str

    @property
    def is_companion(self) -> bool:
        return not self.keepers


class Gap(NamedTuple):
    """A folder that loses some of its tracks to keepers elsewhere, but not all of them."""

    folder: str
    n_leaving: int
    n_tracks: int


@dataclass
class Plan:
    """What a cleaning will do. It is made by `make_plan`."""

    # The files and folders that were searched.
    searched: Sequence[str]
    removals: list[Removal] = field(default_factory=list)
    # The covers, cue sheets and lyrics of the folders that lose all their audio. They have no keepers.
    companions: list[Removal] = field(default_factory=list)
    # The copies that stay after all, each with the reason.
    held_back: dict[str, str] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)

    @property
    def files(self) -> list[File]:
        return [removal.copy for removal in (*self.removals, *self.companions)]


def removals_of(records: Iterable[Duplicate], entries: Iterable[Entry]) -> list[Removal]:
    """Return a removal for each removable copy. Its files have the stamps that they had when they were compared."""
    stamp_of = {entry.path: entry.stamp for entry in entries}
    keepers_of: defaultdict[tuple[str, str], dict[str, File]] = defaultdict(dict)
    for record in records:
        if record.removable:
            keeper = File(Path(record.reference), stamp_of[record.reference])
            keepers_of[record.query, record.reason][record.reference] = keeper
    return [
        Removal(File(Path(copy), stamp_of[copy]), tuple(keepers.values()), reason)
        for (copy, reason), keepers in keepers_of.items()
    ]


def make_plan(removals: Iterable[Removal], searched: Sequence[str], protection: Protection) -> Plan:
    """Plan those of the removals that touch no protected file, and break no link among the `searched` paths."""
    plan = Plan(searched)
    links = set(links_under(searched))
    link_to = {os.path.realpath(link): link for link in sorted(links)}
    is_discarded = discard_finder()
    for removal in sorted(removals, key=lambda removal: removal.copy.name):
        path = removal.copy.name
        if protection.covers(path):
            plan.held_back[path] = PROTECTED
        elif any(is_discarded(keeper.name) for keeper in removal.keepers):
            plan.held_back[path] = "its keeper has been discarded"
        elif path in links:
            plan.held_back[path] = "it is a link, which takes up no space"
        elif path in link_to:
            plan.held_back[path] = f"the link {link_to[path]} leads to it"
        else:
            plan.removals.append(removal)
    _add_companions_and_gaps(plan, protection)
    return plan


def _add_companions_and_gaps(plan: Plan, protection: Protection) -> None:
    suffixes = audio_suffixes(installed_plugins())
    leaving = {removal.copy.name for removal in plan.removals}
    by_folder = defaultdict(list)
    for removal in plan.removals:
        by_folder[os.path.dirname(removal.copy.name)].append(removal)
    # An album of several discs has its cover in the folder above theirs.
    by_parent: defaultdict[str, list[Removal]] = defaultdict(list)
    for folder, own in by_folder.items():
        if (parent := os.path.dirname(folder)) not in by_folder and is_within(parent, plan.searched):
            by_parent[parent] += own
    for folder, own in (by_folder | by_parent).items():
        if all(path in leaving for path in audio_under(folder, suffixes)):
            keepers = [keeper.path for removal in own for keeper in removal.keepers]
            found = companions_in(Path(folder), [removal.copy.path for removal in own], keepers)
            plan.companions += [Removal(file, (), reason) for file, reason in found if not protection.covers(file.name)]
        elif folder in by_folder:
            plan.gaps += _gap_in(folder, own, suffixes)


def _gap_in(folder: str, removals: Sequence[Removal], suffixes: Collection[str]) -> list[Gap]:
    # A track that one folder holds twice leaves no gap, since its keeper is still beside the others.
    n_leaving = sum(all(str(keeper.path.parent) != folder for keeper in each.keepers) for each in removals)
    with suppress(OSError):
        n_files = sum(looks_like_audio(name, suffixes) for name in os.listdir(folder))
        if n_leaving and n_files > len(removals):
            return [Gap(folder, n_leaving, n_files - len(removals) + n_leaving)]
    return []
