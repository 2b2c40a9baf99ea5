"""Sorts a collection into groups of whole-file copies, and makes the records that describe them.

A keeper joins a group only by matching the group's head directly, so no chain of matches can bring in a stranger.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import nan

from acd_core.comparing.judge import exact_match
from acd_core.decoding.sources import Clip, Source
from acd_core.duplicates.best_copies import find_keepers
from acd_core.duplicates.close_pairs import ClosePairs
from acd_core.duplicates.file_facts import FileFacts
from acd_core.duplicates.hidden_copies import likely_copies
from acd_core.duplicates.image_records import ImageJudge
from acd_core.duplicates.images import find_images
from acd_core.duplicates.keeper_policy import KeeperPolicy
from acd_core.duplicates.masked_copies import masked_recordings, pairs_to_reverse
from acd_core.duplicates.mixes import mixes
from acd_core.duplicates.pair_search import PairSearch
from acd_core.duplicates.passages import shared_passages
from acd_core.duplicates.removable import RELIED_ON, RemovalRules
from acd_core.records import Comparison, Duplicate
from acd_core.storage.components import connected_components
from acd_core.storage.entry import Entry
from acd_core.storage.reader import Reader
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs

# A file that cannot be removed for its keeper is tried against this many identical files that must also stay. The limit
# keeps the cost linear where many files have the same samples and different tags. It is set by hand, and a lower limit
# leaves more files that could have been removed.
_MAX_FALLBACK_KEEPERS = 8


class DuplicateFinder:
    """One run over a library's entries. `clips` holds, by name, the audio of the entries that are not files."""

    def __init__(
        self,
        reader: Reader,
        policy: KeeperPolicy,
        clips: Mapping[str, Clip],
        *,
        threshold: float,
        jobs: Jobs,
        tally: Tally,
    ) -> None:
        self._reader = reader
        self._policy = policy
        self._clips = clips
        self._facts = FileFacts(reader)
        self._rules = RemovalRules(policy, self._facts.extras)
        # The entry that stands for each recording. The search and the close comparison share this dict, so it is
        # filled in place.
        self._entries: dict[int, Entry] = {}
        # For each of those recordings, all the files that have its samples, best first.
        self._identical: dict[int, list[Entry]] = {}
        # Each keeper's poorer copies, as `find_keepers` returns them.
        self._copies_of: dict[int, list[int]] = {}
        self._search = PairSearch(reader, self._entries, threshold=threshold, jobs=jobs, tally=tally)
        self._close = ClosePairs(reader, self._search, self._entries, self._source_of, jobs=jobs, tally=tally)

    def duplicates(self, entries: Iterable[Entry]) -> list[Duplicate]:
        """Return the records of each group in turn, then of album images, and then of passages that files share."""
        self._take_entries(entries)
        self._search.search()
        self._search.compare(likely_copies(self._search, self._entries, self._reader.catalogue))
        self._search.compare(pairs_to_reverse(self._search, self._entries))
        copies_of_mixes = list(mixes(self._search, self._entries))
        self._search.search_mixes(copies_of_mixes)
        self._copies_of = find_keepers(self._search, self._close, self._entries, self._policy, self._rules)
        edits_of = self._group_keepers()
        members_of = {
            head: [*self._copies_of[head], *chain.from_iterable(map(self._version, edits))]
            for head, edits in edits_of.items()
        }
        files_of = {keeper: self._files(keeper) for keeper in self._copies_of}
        images = find_images(self._search, files_of)
        passages = shared_passages(self._search, members_of, set(chain(*copies_of_mixes)), images, self._entries)
        passages.sort(key=lambda pair: self._entries[pair[0]].path)
        self._close.compare([*((edit, head) for head, edits in edits_of.items() for edit in edits), *passages])

        groups = filter(None, (self._group_records(head, edits_of[head]) for head in self._by_path(edits_of)))
        records = [replace(record, group=number) for number, group in enumerate(groups, 1) for record in group]
        records += ImageJudge(self._search, self._close, self._rules, self._facts, files_of).records(images, records)
        for query, reference in passages:
            records += self._records(self._entries[query], self._entries[reference])
        self._facts.save()
        return records

    def compare(self, pairs: Sequence[tuple[Entry, Entry]]) -> list[Duplicate]:
        """Return the records of the given (query, reference) pairs, without searching for others or grouping them."""
        self._entries.update({entry.recording: entry for pair in pairs for entry in pair})
        self._close.compare(
            (query.recording, reference.recording)
            for query, reference in pairs
            if query.samples_hash != reference.samples_hash
        )
        return [record for pair in pairs for record in self._records(*pair)]

    def _take_entries(self, entries: Iterable[Entry]) -> None:
        """Choose the entries to search. Files with the same samples are searched once, through the best of them."""
        by_samples = defaultdict(list)
        for entry in entries:
            by_samples[entry.samples_hash].append(entry)
        for identical in map(self._rules.best_first, by_samples.values()):
            best = identical[0]
            self._entries[best.recording] = best
            self._identical[best.recording] = identical

    def _group_keepers(self) -> dict[int, list[int]]:
        """Map each group's head to its edits: the other keepers that are whole-file copies of it, if there are any."""
        edits_of: dict[int, list[int]] = {}
        ungrouped = set(self._copies_of)
        # Keepers that are related only through others, and do not match the head, try again among themselves.
        while ungrouped:
            for head, others in self._compare_with_heads(ungrouped).items():
                edits_of[head] = [keeper for keeper in others if self._is_whole_copy(keeper, head)]
                ungrouped -= {head, *edits_of[head]}
        return edits_of

    def _compare_with_heads(self, keepers: Collection[int]) -> dict[int, list[int]]:
        """Choose a head for each set of related keepers, and map it to the others once they are compared with it."""
        keeper_of = {recording: keeper for keeper in self._copies_of for recording in self._version(keeper)}
        whole_file_pairs = self._search.pairs_where(lambda match: match.whole_file)
        related = [(keeper_of[query], keeper_of[reference]) for query, reference in whole_file_pairs]
        masked = masked_recordings(self._search)
        others_of = {}
        for members in connected_components(keepers, related):
            # Beside a masked copy, the original can look as if it had a dropout. So being masked counts for more.
            head = self._original(sorted(set(members) - masked or members), self._close.flawed)
            others_of[head] = [member for member in members if member != head]
        self._search.compare((other, head) for head, others in others_of.items() for other in others)
        # Those comparisons may have shown that a head is itself an edit. The heads are then chosen again.
        return others_of if masked_recordings(self._search) == masked else self._compare_with_heads(keepers)

    def _is_whole_copy(self, keeper: int, head: int) -> bool:
        """Say whether a keeper matches the head, and the two are whole-file copies in either direction."""
        own = self._search.matches(keeper, head)
        return bool(own) and any(match.whole_file for match in [*own, *self._search.matches(head, keeper)])

    def _original(self, keepers: Sequence[int], flawed: Collection[int]) -> int:
        """Return the keeper whose version the others were most likely made from."""

        def detuning_cents(entry: Entry) -> float:
            profile = self._reader.catalogue.profile(entry.recording)
            return profile.detuning_cents if profile else nan

        versions = [[self._entries[recording] for recording in self._version(keeper)] for keeper in keepers]
        return self._policy.original(versions, flawed, detuning_cents)[0].recording

    def _version(self, keeper: int) -> list[int]:
        return [keeper, *self._copies_of[keeper]]

    def _files(self, keeper: int) -> list[Entry]:
        return [file for recording in self._version(keeper) for file in self._identical[recording]]

    def _group_records(self, head: int, edits: list[int]) -> list[Duplicate]:
        """Report each file of a group against its keeper, and the keeper of each edit against the head."""
        best, *identical = self._identical[head]
        records = self._identical_records(identical, best)
        pairs = [(member, head) for member in self._by_path([*self._copies_of[head], *edits])]
        pairs += [(member, edit) for edit in self._by_path(edits) for member in self._by_path(self._copies_of[edit])]
        for member, keeper in pairs:
            best, *identical = self._identical[member]
            own = self._records(best, self._entries[keeper])
            if own and own[0].removable and not self._copies_of.get(member):
                records += own
                records += self._identical_records(identical, self._entries[keeper], searched_as=member)
            else:
                # Other copies name this file as their keeper, so it must not be called removable itself.
                records += [
                    replace(each, removable=False, reason=RELIED_ON) if each.removable else each for each in own
                ]
                records += self._identical_records(identical, best)
        return records

    def _identical_records(
        self, identical: Iterable[Entry], keeper: Entry, searched_as: int | None = None
    ) -> list[Duplicate]:
        """Report files that have the same samples as each other against `keeper`.

        A file that must stay, for instance for its tags, can serve as the keeper of the files that follow it.
        """
        records: list[Duplicate] = []
        fallback_keepers: deque[Entry] = deque(maxlen=_MAX_FALLBACK_KEEPERS)
        for entry in identical:
            against_keeper = self._records(entry, keeper, searched_as)
            attempts = chain([against_keeper], (self._records(entry, other) for other in fallback_keepers))
            if removable := next((attempt for attempt in attempts if attempt and attempt[0].removable), None):
                records += removable
            else:
                records += against_keeper
                fallback_keepers.append(entry)
        return records

    def _records(self, query: Entry, reference: Entry, searched_as: int | None = None) -> list[Duplicate]:
        """Return a pair's finished records. `searched_as` is the recording that stood for `query` in the search."""
        if query.samples_hash == reference.samples_hash:
            records = self._exact_records(query, reference)
            observations = None
        else:
            pair = (searched_as or query.recording, reference.recording)
            records = self._close.records(*pair)
            observations = self._close.whole(*pair)
        if not records:
            return []
        decision = self._rules.decide(query, reference, records, observations)
        return [decision.applied_to(record, query, reference) for record in records]

    def _exact_records(self, query: Entry, reference: Entry) -> list[Comparison]:
        """Return the record of two files with the same samples. There is none if they are silent or marked distinct."""
        if self._search.are_distinct(query, reference) or not self._facts.is_audible(query):
            return []
        return [Comparison(**vars(exact_match(query.duration_s)))]

    def _source_of(self, entry: Entry) -> Source | None:
        """Return the audio that an entry was made from, or None if it has changed or gone."""
        return self._clips.get(entry.path) or entry.unchanged_file()

    def _by_path(self, recordings: Iterable[int]) -> list[int]:
        return sorted(recordings, key=lambda recording: self._entries[recording].path)
