"""Finds the pairs that are worth judging, and cuts their clips."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import soundfile

from acd_core import DecodeError, InputError, Library, Match, Tally, compare
from acd_core.excerpts import excerpts
from acd_core.tables import read_table
from acd_label_studio.workspace import CONTEXT_S, Candidate

# Clips are cut at the rate of a CD, so that people hear the whole band.
CLIP_HZ = 44_100
# Only a query's first few references are worth a person's time. The number was set by hand.
REFERENCES_PER_QUERY = 3


def search(library: Library, queries: Iterable[Path], tally: Tally) -> Iterator[Candidate]:
    """Match the queries against a library, and yield the best match with each of their first few references."""
    for _, matches in groupby(library.match_many(queries, threshold=0, tally=tally), attrgetter("query")):
        pairs = groupby((match for match in matches if match.query != match.reference), attrgetter("reference"))
        for match in [_best(same) for _, same in pairs][:REFERENCES_PER_QUERY]:
            assert match
            yield Candidate(match.query, match.reference, match)


def listed(path: Path, model: Path, tally: Tally) -> Iterator[Candidate]:
    """Compare the pairs in a table, which another system or a person has proposed."""
    table = read_table(path, ("query", "reference"))
    pairs = dict.fromkeys(
        pair for pair in zip(table.texts("query"), table.texts("reference"), strict=True) if all(pair)
    )
    if not pairs:
        raise InputError(f"{path} lists no pairs")
    for names in tally.track(pairs, "Comparing", len(pairs)):
        query, reference = (str((path.parent / name).resolve()) for name in names)
        try:
            yield examine(query, reference, model)
            tally.read(query)
        except DecodeError as error:
            tally.fail(f"the pair of {names[0]}", error)


def examine(query: str, reference: str, model: Path) -> Candidate:
    """Compare two files, and return them as a candidate with their best match, if they have any."""
    return Candidate(query, reference, _best(compare(query, reference, threshold=0, model=model)))


def cut(candidates: Sequence[Candidate], folder: Path, tally: Tally) -> list[Candidate]:
    """Write both clips of each pair as FLAC, which every browser plays. Return the pairs that could be read."""
    placed = [replace(candidate, is_cut=True) for candidate in candidates]
    # The clips are grouped by file, so that each file is decoded only once.
    clips_by_path = defaultdict(list)
    for each in placed:
        sides = zip((each.query, each.reference), each.clip_names, each.offsets_s, each.shown_spans_s(), strict=True)
        for path, name, start_s, (_, end_s) in sides:
            clips_by_path[path].append((name, (start_s, end_s + CONTEXT_S)))
    for path, clips in tally.track(clips_by_path.items(), "Cutting", len(clips_by_path)):
        try:
            for (name, _), samples in zip(clips, excerpts(path, [span for _, span in clips], CLIP_HZ), strict=True):
                if not len(samples):
                    raise DecodeError("it is shorter than when it was indexed")
                soundfile.write(os.fsencode(folder / name), samples.clip(-1, 1), CLIP_HZ)
        except DecodeError as error:
            tally.fail(path, error)
    return [each for each in placed if not {each.query, each.reference} & tally.failures.keys()]


def _best(matches: Iterable[Match]) -> Match | None:
    return max(matches, key=attrgetter("score"), default=None)
