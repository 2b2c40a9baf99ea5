"""Sums up the records of a collection: the space to gain, and the folders that are wholly copies of another."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from acd_core.decoding.sources import audio_suffixes, audio_under
from acd_core.plugins import installed_plugins
from acd_core.records import Duplicate
from acd_core.storage.components import connected_components
from acd_core.support.files import freed_bytes, is_within


@dataclass(frozen=True)
class FolderCopy:
    """A folder whose every audio file has an unedited copy in the folder `original`."""

    folder: str
    original: str
    files: tuple[str, ...]
    n_removable: int
    size_bytes: int


def removable_paths(records: Iterable[Duplicate]) -> set[str]:
    return {record.query for record in records if record.removable}


def space_to_gain_bytes(records: Iterable[Duplicate]) -> int:
    """Return the space that removing every removable copy would free."""
    return sum(map(freed_bytes, removable_paths(records)))


def folder_copies(records: Sequence[Duplicate]) -> list[FolderCopy]:
    """Return the folders that are wholly copies, by name. A tree that copies another is given once, by its top."""
    suffixes = audio_suffixes(installed_plugins())
    removable = removable_paths(records)
    keepers = {record.reference for record in records if record.removable}
    images = {record.query for record in records if record.image}
    size_of = {record.query: record.query_size_bytes for record in records}
    size_of |= {record.reference: record.reference_size_bytes for record in records}
    holders_of = _holding_folders(records)
    files_in = defaultdict(list)
    for path in holders_of:
        files_in[os.path.dirname(path)].append(path)

    def worth(folder: str) -> tuple[float, int, str]:
        """Return a key that is least for the folder to keep: the one that loses the smallest share of its files."""
        files = files_in[folder]
        return len(removable.intersection(files)) / len(files), -len(files), folder

    holders = {
        folder: set.intersection(*(holders_of[path] for path in files)) - {folder}
        for folder, files in files_in.items()
        if _is_all_audio_of(folder, files, suffixes)
    }
    copies = []
    for folder, others in holders.items():
        # Of two folders that copy each other, only one is called the copy.
        originals = [other for other in others if folder not in holders.get(other, ()) or worth(other) < worth(folder)]
        # A folder that only holds the better copies is no copy, even if another has all of its tracks and more.
        holds_only_keepers = removable.isdisjoint(files_in[folder]) and not keepers.isdisjoint(files_in[folder])
        if originals and not holds_only_keepers:
            files = tuple(files_in[folder])
            n_removable, size_bytes = len(removable.intersection(files)), sum(size_of[path] for path in files)
            copies.append(FolderCopy(folder, min(originals, key=worth), files, n_removable, size_bytes))
    # A folder with one track says no more than that track's own record does.
    worth_listing = [
        each for each in _joined_into_trees(copies, suffixes) if len(each.files) > 1 or each.files[0] in images
    ]
    return sorted(worth_listing, key=lambda copy: copy.folder)


def _holding_folders(records: Sequence[Duplicate]) -> dict[str, set[str]]:
    """Map each file that has unedited copies to the folders that hold its audio, its own among them."""
    of_files = [record for record in records if os.path.isabs(record.query) and os.path.isabs(record.reference)]
    pairs = [(each.query, each.reference) for each in of_files if each.whole_file and not each.kind.is_edited]
    tracks_of = defaultdict(list)
    for record in of_files:
        # An image that must stay may hold sound between its tracks, or before the first.
        if record.image and record.removable:
            tracks_of[record.query].append(record.reference)
    paths = dict.fromkeys(
        path for each in (*pairs, *((image, *tracks_of[image]) for image in tracks_of)) for path in each
    )
    holders_of: dict[str, set[str]] = {}
    for version in connected_components(paths, pairs):
        # All the files of a version share one set, so what is added for an image below holds for its copies too.
        folders = set(map(os.path.dirname, version))
        holders_of.update((path, folders) for path in version)
    for image, tracks in tracks_of.items():
        holders_of[image] |= set.intersection(*(holders_of[track] for track in tracks))
    return holders_of


def _is_all_audio_of(folder: str, files: Collection[str], suffixes: Collection[str]) -> bool:
    """Say whether these are all the audio files under a folder. One that failed, or was not searched, is not a copy."""
    return set(files).issuperset(islice(audio_under(folder, suffixes), len(files) + 1))


def _joined_into_trees(copies: Sequence[FolderCopy], suffixes: Collection[str]) -> list[FolderCopy]:
    """Replace folders by their parent, where they are all of its audio and their originals have one parent too."""
    trees, waiting = [], list(copies)
    while waiting:
        # The deepest are joined first, since each of their parents may then be joined with its own neighbours.
        depth = max(copy.folder.count(os.sep) for copy in waiting)
        siblings = defaultdict(list)
        for copy in waiting:
            if copy.folder.count(os.sep) == depth:
                siblings[os.path.dirname(copy.folder), os.path.dirname(copy.original)].append(copy)
        waiting = [copy for copy in waiting if copy.folder.count(os.sep) < depth]
        for (parent, original), parts in siblings.items():
            files = tuple(path for part in parts for path in part.files)
            are_apart = not is_within(parent, [original]) and not is_within(original, [parent])
            is_mirror = len(parts) > 1 or os.path.basename(parts[0].folder) == os.path.basename(parts[0].original)
            if are_apart and is_mirror and _is_all_audio_of(parent, files, suffixes):
                n_removable, size_bytes = (
                    sum(each.n_removable for each in parts),
                    sum(each.size_bytes for each in parts),
                )
                waiting.append(FolderCopy(parent, original, files, n_removable, size_bytes))
            else:
                trees += parts
    return trees
