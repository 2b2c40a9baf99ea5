"""Makes the records of album images, and decides whether each image may be removed in favour of its tracks."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, filterfalse

from acd_core.comparing.kinds import Line, passage_line
from acd_core.comparing.observations import QUERY, REFERENCE, UNDECIDED, Observations
from acd_core.duplicates.close_pairs import ClosePairs, Scoped
from acd_core.duplicates.file_facts import FileFacts
from acd_core.duplicates.images import Image, keep_their_order, matches_either_way
from acd_core.duplicates.pair_search import PairSearch
from acd_core.duplicates.removable import RELIED_ON, Decision, RemovalRules
from acd_core.records import Comparison, Duplicate, Kind, Match, longest_match
from acd_core.storage.entry import Entry


class ImageJudge:
    """Judges the images of one run. `files_of` maps each keeper to its own file and then those of its copies."""

    def __init__(
        self,
        search: PairSearch,
        close: ClosePairs,
        rules: RemovalRules,
        facts: FileFacts,
        files_of: Mapping[int, Sequence[Entry]],
    ) -> None:
        self._search = search
        self._close = close
        self._rules = rules
        self._facts = facts
        self._files_of = files_of

    def records(self, images: Sequence[Image], of_groups: Sequence[Duplicate]) -> list[Duplicate]:
        """Return a record for each track of each image. No verdict contradicts those `of_groups`."""
        if not images:
            return []
        observed = self._with_worst_tracks(self._compare_with_all_tracks(images))
        # Where the whole differs, the fault may lie in one track or only in the joins, so each track is compared alone.
        unequal = [image for image in images if image not in observed or observed[image].differences]
        self._close.compare((image.recording, track) for image in unequal for track in image.tracks)
        files_in = defaultdict(list)
        for file in chain.from_iterable(self._files_of.values()):
            files_in[os.path.dirname(file.path)].append(file)

        records: list[Duplicate] = []
        removable = {record.query for record in of_groups if record.removable}
        relied_on = {record.reference for record in of_groups if record.removable}
        for image in images:
            own, *tracks = (self._files_of[keeper][0] for keeper in (image.recording, *image.tracks))
            comparisons = [self._comparisons(image, track, observed.get(image)) for track in image.tracks]
            decision = self._rules.decide_image(own, tracks, list(chain(*comparisons)), observed.get(image))
            neighbours = [file for file in files_in[os.path.dirname(image.files[0].path)] if file is not own]
            if decision.removable and not keep_their_order(image.files, neighbours, self._facts.extras):
                decision = _staying("neither the names nor the tags of its tracks give their order")
            elif decision.removable and (own.path in relied_on or any(each.path in removable for each in tracks)):
                decision = _staying(RELIED_ON)
            elif decision.removable:
                removable.add(own.path)
                relied_on.update(track.path for track in tracks)
            for track, of_track in zip(tracks, comparisons, strict=True):
                records += [replace(decision.applied_to(each, own, track), image=True) for each in of_track]
        return records

    def _compare_with_all_tracks(self, images: Sequence[Image]) -> dict[Image, Observations]:
        """Compare each image with its tracks joined end to end, which also shows any sound between them."""
        key_of = {image: ((image.recording, image.tracks[0]), image.tracks) for image in images}
        wanted: dict[Scoped, tuple[Sequence[int], Line]] = {}
        for image, key in key_of.items():
            offset_s = passage_line(self._longest_match(image, image.tracks[0])).offset_s
            wanted[key] = image.tracks, Line(self._files_of[image.recording][0].duration_s, offset_s)
        observed = self._close.compare_as(wanted)
        return {image: observed[key] for image, key in key_of.items() if key in observed}

    def _with_worst_tracks(self, of_wholes: dict[Image, Observations]) -> dict[Image, Observations]:
        """Check track by track each image that seems the poorer. One bad track hardly shows in a whole album."""
        keys_of: defaultdict[Image, list[Scoped]] = defaultdict(list)
        wanted: dict[Scoped, tuple[Sequence[int], Line]] = {}
        for image, found in of_wholes.items():
            for track in image.tracks if found.shortfalls[QUERY] and _favours_reference(found) else ():
                bitrate_kbps = self._files_of[image.recording][0].bitrate_kbps
                line = replace(passage_line(self._longest_match(image, track)), query_kbps=bitrate_kbps)
                key = (image.recording, track), (*(line.span_s or ()), bitrate_kbps)
                keys_of[image].append(key)
                wanted[key] = [track], line
        observed = self._close.compare_as(wanted)
        for image, keys in keys_of.items():
            of_tracks = [observed.get(key, Observations(doubt=UNDECIDED)) for key in keys]
            if worst := next(filterfalse(_favours_reference, of_tracks), None):
                of_wholes[image] = replace(worst, differences=[], doubt=UNDECIDED if worst.differences else worst.doubt)
        return of_wholes

    def _longest_match(self, image: Image, track: int) -> Match:
        return longest_match(matches_either_way(self._search, image.recording, track))

    def _comparisons(self, image: Image, track: int, of_whole: Observations | None) -> list[Comparison]:
        if of_whole and not of_whole.differences:
            longest = self._longest_match(image, track)
            return [Comparison(**vars(replace(longest, kind=Kind.NEAR_EXACT, tempo=1.0, semitones=0.0, gaps=())))]
        matches = matches_either_way(self._search, image.recording, track)
        records = self._close.records(image.recording, track) or [Comparison(**vars(match)) for match in matches]
        if of_whole and any(match.kind.is_edited for match in matches):
            # A passage that is plainly edited is not compared closely, but the whole has shown what the edit is.
            return [replace(record, differences=tuple(of_whole.differences)) for record in records]
        return records


def _favours_reference(found: Observations) -> bool:
    return not (found.differences or found.doubt or found.shortfalls[REFERENCE])


def _staying(reason: str) -> Decision:
    return Decision(removable=False, reason=reason, obstacle=reason)
