"""Recognises album images: single files that hold the separate tracks of a folder, one after another.

No cue sheet is needed. The search has already placed each track inside the image, as a shared passage.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from acd_core.comparing.judge import NEARLY_WHOLE_MISSING_SHARE, WHOLE_FILE_MISSING_S, WHOLE_FILE_MISSING_SHARE
from acd_core.comparing.kinds import is_at_same_speed
from acd_core.duplicates.pair_search import PairSearch
from acd_core.extras import Extras
from acd_core.records import Match, longest_match
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry


@dataclass(frozen=True)
class Image:
    """An album image. It and its `tracks` are keepers' recordings, and the tracks are in the order that they play."""

    recording: int
    tracks: tuple[int, ...]
    # For each track, its file in the folder that holds them all. The track's keeper may be a better copy elsewhere.
    files: tuple[Entry, ...]


class _Place(NamedTuple):
    """Where a whole track lies in a longer file, and how much of that file's sound it accounts for."""

    start_s: float
    share: float


class _Track(NamedTuple):
    place: _Place
    keeper: int
    file: Entry


def find_images(search: PairSearch, files_of: Mapping[int, Sequence[Entry]]) -> list[Image]:
    """Return the images, shortest first. `files_of` maps each keeper to its own file and then those of its copies."""
    keeper_of = {file.recording: keeper for keeper, files in files_of.items() for file in files}
    whole_file_pairs = search.pairs_where(lambda match: match.whole_file)
    related = [(keeper_of[query], keeper_of[reference]) for query, reference in whole_file_pairs]
    # The search reports a passage against only a few of the files that hold it, so any version stands for the rest.
    versions_of = {keeper: tuple(each) for each in connected_components(files_of, related) for keeper in each}
    parts_of: dict[tuple[int, ...], dict[tuple[int, ...], _Place]] = defaultdict(dict)
    for pair in search.pairs_where(lambda match: not match.whole_file):
        for part, holder in (pair, pair[::-1]):
            if place := _place(matches_either_way(search, part, holder)):
                parts_of[versions_of[keeper_of[holder]]][versions_of[keeper_of[part]]] = place

    likely = []
    for holders, parts in parts_of.items():
        tracks = [_Track(parts[each], keeper, file) for each in parts for keeper in each for file in files_of[keeper]]
        if album := _best_album(tracks):
            keepers, files = tuple(each.keeper for each in album), tuple(each.file for each in album)
            likely += [Image(holder, keepers, files) for holder in holders]
    search.compare((track, image.recording) for image in likely for track in image.tracks)
    images = [
        image
        for image in likely
        if all(_place(matches_either_way(search, track, image.recording)) for track in image.tracks)
    ]
    return sorted(
        images, key=lambda image: (files_of[image.recording][0].duration_s, files_of[image.recording][0].path)
    )


def matches_either_way(search: PairSearch, query: int, reference: int) -> list[Match]:
    """Return a pair's records. If it was matched only the other way round, return those turned round."""
    return search.matches(query, reference) or [match.turned() for match in search.matches(reference, query)]


def keep_their_order(
    tracks: Sequence[Entry], neighbours: Iterable[Entry], extras_of: Callable[[Entry], Extras | None]
) -> bool:
    """Say whether the tracks follow one another by their numbers, or by their names among their folder's files.

    If they do not, the long file is a selection of them, such as a mixtape, and only it has their order.
    """
    numbers = [(extras_of(track) or Extras()).track_number for track in tracks]
    if all(one is not None and following == one + 1 for one, following in pairwise(numbers)):
        return True
    suffixes = {os.path.splitext(track.path)[1] for track in tracks}
    paths = sorted((each.path for each in neighbours if os.path.splitext(each.path)[1] in suffixes), key=_natural_order)
    first = paths.index(tracks[0].path)
    return paths[first : first + len(tracks)] == [track.path for track in tracks]


def _natural_order(path: str) -> list[str | int]:
    """Return a key that sorts "2.flac" before "10.flac"."""
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]+)", path.casefold()))]


def _place(matches: Sequence[Match]) -> _Place | None:
    """Place the query, if all of it plays at its own speed as just one part of the reference."""
    if not matches:
        return None
    longest = longest_match(matches)
    is_part = longest.reference_coverage < 1 - NEARLY_WHOLE_MISSING_SHARE <= longest.query_coverage
    if not (is_part and is_at_same_speed(longest)):
        return None
    # The search may lose a fade at either end, so the share is scaled up to the whole of the query.
    return _Place(longest.reference_start - longest.query_start, longest.reference_coverage / longest.query_coverage)


def _best_album(tracks: Iterable[_Track]) -> list[_Track]:
    """Return tracks from one folder that fill the holder, if there are any. The folder with the best copies wins."""
    by_folder = defaultdict(list)
    for track in tracks:
        by_folder[os.path.dirname(track.file.path)].append(track)
    albums = [list(_one_after_another(by_folder[folder])) for folder in sorted(by_folder)]
    complete = [album for album in albums if sum(each.place.share for each in album) > 1 - WHOLE_FILE_MISSING_SHARE]
    return max(complete, key=lambda album: sum(each.file.recording == each.keeper for each in album), default=[])


def _one_after_another(tracks: Iterable[_Track]) -> Iterator[_Track]:
    """Yield the tracks in order, without those that overlap an earlier one, such as excerpts and second copies."""

    def order(track: _Track) -> tuple[int, int, bool]:
        return round(track.place.start_s), -round(track.file.duration_s), track.file.recording != track.keeper

    reached_s = float("-inf")
    for track in sorted(tracks, key=order):
        # Two tracks may both hold the silence between them, so only their sounding parts must not overlap.
        silent_s = track.file.duration_s - track.file.sounding_s
        if track.place.start_s + silent_s > reached_s - WHOLE_FILE_MISSING_S:
            reached_s = track.place.start_s + track.file.sounding_s
            yield track
