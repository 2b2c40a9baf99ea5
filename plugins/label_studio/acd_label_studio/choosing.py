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

CLIP_HZ = 44_100
REFERENCES_PER_QUERY = 3


def search(library: Library, queries: Iterable[Path], tally: Tally) -> Iterator[Candidate]:
    for _, matches in groupby(library.match_many(queries, threshold=0, tally=tally), attrgetter("query")):
        pairs = groupby((match for match in matches if match.query != match.reference), attrgetter("reference"))
        for match in [_surest(same) for _, same in pairs][:REFERENCES_PER_QUERY]:
            assert match
            yield Candidate(match.query, match.reference, match)


def listed(path: Path, model: Path, tally: Tally) -> Iterator[Candidate]:
    """Take the pairs that another system, or a person, proposes."""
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
    return Candidate(query, reference, _surest(compare(query, reference, threshold=0, model=model)))


def cut(candidates: Sequence[Candidate], folder: Path, tally: Tally) -> list[Candidate]:
    """Write both sides of each pair as FLAC, which every browser plays. Leave out pairs that cannot be read."""
    wanted, placed = defaultdict(list), [replace(candidate, is_cut=True) for candidate in candidates]
    for each in placed:
        sides = zip((each.query, each.reference), each.clip_names, each.offsets_s, each.shown_spans_s(), strict=True)
        for path, name, start_s, (_, end_s) in sides:
            wanted[path].append((name, (start_s, end_s + CONTEXT_S)))
    for path, clips in tally.track(wanted.items(), "Cutting", len(wanted)):
        try:
            for (name, _), samples in zip(clips, excerpts(path, [span for _, span in clips], CLIP_HZ), strict=True):
                if not len(samples):
                    raise DecodeError("it is shorter than when it was indexed")
                soundfile.write(os.fsencode(folder / name), samples.clip(-1, 1), CLIP_HZ)
        except DecodeError as error:
            tally.fail(path, error)
    return [each for each in placed if not {each.query, each.reference} & tally.failures.keys()]


def _surest(matches: Iterable[Match]) -> Match | None:
    return max(matches, key=attrgetter("score"), default=None)
