"""Reads the truth and the matches, and puts both in terms of numbered queries and references."""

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

Ints = NDArray[np.int64]
Doubles = NDArray[np.float64]


@dataclass
class Truth:
    # The pairs of each query set. A lone file is one set.
    sets: dict[str, list[Pair]]
    # Every reference, if that is known.
    references: list[str] | None = None
    reference_hours: float | None = None
    # Patterns for recordings that share audio anyway, so that a match between them is neither right nor wrong.
    related: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rows:
    """Matches, or true pairs. Each has a number that stands for its pair, and four times or else NaN."""

    queries: Ints
    keys: Ints
    spans: Doubles
    scores: Doubles

    def __getitem__(self, chosen: Ints | NDArray[np.bool_]) -> Rows:
        return Rows(self.queries[chosen], self.keys[chosen], self.spans[chosen], self.scores[chosen])


def read_truth(path: Path) -> Truth:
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


def number(truth: Truth, path: Path, *, judged_only: bool) -> tuple[list[Pair], Rows, Rows]:
    """Return the truth's pairs, their rows, and the rows of the matches in `path`."""
    pairs = [pair for listed in truth.sets.values() for pair in listed]
    queries = Names(pair.query for pair in pairs)
    references = Names([*(pair.reference for pair in pairs if pair.reference), *(truth.references or ())])
    table = read_table(path, ("query", "reference", "score"), ("event", *SPAN_COLUMNS))
    query_names, reference_names = table.texts("query"), table.texts("reference")
    # A row without a reference says that nothing was found, and a stream's start is told again by its end.
    kept = np.fromiter(map(bool, reference_names), bool, len(table))
    if "event" in table.columns:
        kept &= np.array(table.texts("event")) != "start"
    scores = table.numbers("score")
    if (unscored := kept & np.isnan(scores)).any():
        table.refuse(int(unscored.argmax()), "the score is empty")

    asked, found = _numbers(query_names, queries), _numbers(reference_names, references)
    known_query, known_reference = asked < len(queries.numbers), found < len(references.numbers)
    if not judged_only or not known_query.any():
        hint = "; --judged-only scores just the pairs that it lists" * bool(known_query.any())
        _refuse_any(
            table, ~known_query, query_names, f"is no query of the truth, which has names like {pairs[0].query}{hint}"
        )
    # A plain list names only some references, so the rest are wrong answers, unless no name at all is right.
    if references.numbers and (truth.references or not known_reference[kept].any()):
        example = next(iter(references.numbers))
        _refuse_any(
            table,
            kept & ~known_reference,
            reference_names,
            f"is no reference of the truth, which has names like {example}",
        )

    true_queries = np.array([queries.numbers[pair.query] for pair in pairs])
    true_keys = true_queries << 32 | np.array([references.numbers.get(pair.reference, 2**31) for pair in pairs])
    true_spans = np.array([pair.spans or (np.nan,) * 4 for pair in pairs])
    matches = Rows(asked, asked << 32 | found, read_spans(table), scores)
    if judged_only:
        kept &= np.isin(matches.keys, true_keys) | np.isin(asked << 32 | 2**31, true_keys)
    elif own := truth.sets.get("pairs"):
        # To say that a query is no copy of one reference says nothing of the other pairs' references.
        settled = {pair.query for pair in own if pair.is_copy or not pair.reference}
        unsettled = [queries.numbers[pair.query] for pair in own if pair.query not in settled]
        theirs = [references.numbers[pair.reference] for pair in own if pair.reference]
        kept &= ~(np.isin(asked, unsettled) & np.isin(found, theirs)) | np.isin(matches.keys, true_keys)
    for pattern in map(re.compile, truth.related):
        sources = [queries.numbers[pair.query] for pair in pairs if pattern.search(pair.reference)]
        family = {name for name in set(reference_names) if pattern.search(Path(name).name)}
        in_family = np.fromiter((name in family for name in reference_names), bool, len(table))
        kept &= ~(np.isin(asked, sources) & in_family) | np.isin(matches.keys, true_keys)
    return pairs, Rows(true_queries, true_keys, true_spans, np.zeros(len(pairs))), matches[kept]


def _numbers(names: Sequence[str], known: Names) -> Ints:
    """Names that the truth lacks are numbered after its own."""
    numbers = {
        name: len(known.numbers) + n if (found := known.find(name)) is None else found
        for n, name in enumerate(dict.fromkeys(names))
    }
    return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))


def _refuse_any(table: Table, wrong: NDArray[np.bool_], names: Sequence[str], cause: str) -> None:
    if wrong.any():
        table.refuse(row := int(wrong.argmax()), f"{names[row] or 'an empty name'} {cause}")
