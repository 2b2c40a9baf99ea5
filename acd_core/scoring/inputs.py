"""Reads the truth and the matches, and replaces the names of their queries and references with numbers."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acd_core.dataset.layout import Layout
from acd_core.errors import InputError
from acd_core.pairs import SPAN_COLUMNS, Pair, read_pairs, read_spans
from acd_core.scoring.names import Names
from acd_core.tables import Table, read_table

type Ints = NDArray[np.int64]
type Doubles = NDArray[np.float64]

# A pair's key holds the query's number in its upper 32 bits, and the reference's number in its lower 32.
QUERY_SHIFT = 32
# This number stands in for the reference of a distractor, which is a query that copies nothing.
_NO_REFERENCE = 2**31


@dataclass
class Truth:
    """The right answers."""

    # The pairs of each query set, by the set's name. A table that belongs to no dataset is one set, named "".
    sets: dict[str, list[Pair]]
    # The names of all references. Only a dataset knows them.
    references: list[str] | None = None
    reference_hours: float | None = None
    # Each pattern matches a group of recordings that share audio anyway, so a mix-up among them is not scored.
    related: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rows:
    """Matches or true pairs, as arrays. `spans` is shaped (n_rows, 4), and is NaN where a row has no times."""

    queries: Ints
    keys: Ints
    spans: Doubles
    scores: Doubles

    def __getitem__(self, chosen: Ints | NDArray[np.bool_]) -> Rows:
        return Rows(self.queries[chosen], self.keys[chosen], self.spans[chosen], self.scores[chosen])


def read_truth(path: Path) -> Truth:
    """Read a dataset's folder, the table of one of its query sets, or any other table of pairs."""
    folder = path if path.is_dir() else path.parent
    layout = Layout(folder)
    is_query_set = False
    with suppress(InputError):
        is_query_set = path.stem in layout.read_finished()["sets"]
    if path.is_dir() or is_query_set:
        manifest = layout.read_finished()
        sets = {name: read_pairs(layout.truth(name)) for name in (manifest["sets"] if path.is_dir() else [path.stem])}
        references = [f"references/{file.name}" for file in layout.references.iterdir()]
        return Truth(sets, references, manifest["reference_hours"])
    truth = Truth({"": read_pairs(path)})
    if (related := folder / "related.json").exists():
        try:
            truth.related = [re.compile(pattern).pattern for pattern in json.loads(related.read_bytes())]
        except (ValueError, TypeError, re.error) as error:
            raise InputError(f"{related} is not a list of patterns: {error}") from error
    return truth


def numbered_rows(truth: Truth, path: Path, *, judged_only: bool) -> tuple[list[Pair], Rows, Rows]:
    """Return the truth's pairs, the same pairs as rows, and the rows of the matches in `path` that are to be scored.

    With `judged_only`, a match is scored only if the truth lists its pair, or says that its query copies nothing. Raise
    InputError for names that show the two files not to belong together.
    """
    pairs = [pair for listed in truth.sets.values() for pair in listed]
    queries = Names(pair.query for pair in pairs)
    references = Names([*(pair.reference for pair in pairs if pair.reference), *(truth.references or ())])
    table = read_table(path, ("query", "reference", "score"), ("event", *SPAN_COLUMNS))
    query_names, reference_names = table.texts("query"), table.texts("reference")
    # A row without a reference only says that nothing was found, and a stream's end event repeats its start event.
    kept = np.fromiter(map(bool, reference_names), bool, len(table))
    if "event" in table.columns:
        kept &= np.array(table.texts("event")) != "start"
    scores = table.numbers("score")
    if (unscored := kept & np.isnan(scores)).any():
        table.refuse(int(unscored.argmax()), "the score is empty")

    query_numbers = _numbers(query_names, queries)
    reference_numbers = _numbers(reference_names, references)
    known_query = query_numbers < len(queries.numbers)
    known_reference = reference_numbers < len(references.numbers)
    if not judged_only or not known_query.any():
        cause = f"is no query of the truth, which has names like {pairs[0].query}"
        if known_query.any():
            cause += "; --judged-only scores just the pairs that it lists"
        _refuse_any(table, ~known_query, query_names, cause)
    # A plain table names only some references, so an unknown name is just a wrong answer, unless all are unknown.
    if references.numbers and (truth.references or not known_reference[kept].any()):
        cause = f"is no reference of the truth, which has names like {next(iter(references.numbers))}"
        _refuse_any(table, kept & ~known_reference, reference_names, cause)

    true_queries = np.array([queries.numbers[pair.query] for pair in pairs])
    true_references = np.array([references.numbers.get(pair.reference, _NO_REFERENCE) for pair in pairs])
    true_keys = _keys(true_queries, true_references)
    true_spans = np.array([pair.spans or (np.nan,) * 4 for pair in pairs])
    matches = Rows(query_numbers, _keys(query_numbers, reference_numbers), read_spans(table), scores)
    if judged_only:
        kept &= np.isin(matches.keys, true_keys) | np.isin(_keys(query_numbers, _NO_REFERENCE), true_keys)
    elif own_pairs := truth.sets.get("pairs"):
        # A query that is only said to be no copy of one reference might still copy another pair's reference.
        settled = {pair.query for pair in own_pairs if pair.is_copy or not pair.reference}
        unsettled = [queries.numbers[pair.query] for pair in own_pairs if pair.query not in settled]
        own_references = [references.numbers[pair.reference] for pair in own_pairs if pair.reference]
        is_unknown = np.isin(query_numbers, unsettled) & np.isin(reference_numbers, own_references)
        kept &= ~is_unknown | np.isin(matches.keys, true_keys)
    for pattern in map(re.compile, truth.related):
        related_queries = [queries.numbers[pair.query] for pair in pairs if pattern.search(pair.reference)]
        related_names = {name for name in set(reference_names) if pattern.search(Path(name).name)}
        is_related = np.fromiter((name in related_names for name in reference_names), bool, len(table))
        kept &= ~(np.isin(query_numbers, related_queries) & is_related) | np.isin(matches.keys, true_keys)
    return pairs, Rows(true_queries, true_keys, true_spans, np.zeros(len(pairs))), matches[kept]


def _keys(queries: Ints, references: Ints | int) -> Ints:
    return queries << QUERY_SHIFT | references


def _numbers(names: Sequence[str], known: Names) -> Ints:
    """Return the number of each name. Names that the truth lacks get numbers above all of the truth's own."""
    numbers = {}
    for place, name in enumerate(dict.fromkeys(names)):
        found = known.find(name)
        numbers[name] = len(known.numbers) + place if found is None else found
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def _refuse_any(table: Table, wrong: NDArray[np.bool_], names: Sequence[str], cause: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        table.refuse(row, f"{names[row] or 'an empty name'} {cause}")
