"""Makes the query sets: edited references, among edited clips from outside."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acd_core.audio import Floats
from acd_core.dataset.clips import Cutter, load, save
from acd_core.dataset.journal import Journal
from acd_core.dataset.layout import Layout
from acd_core.dataset.recipe import Recipe
from acd_core.edits import Studio, Take, Transform, draw_edits, edit, installed_transforms, trecvid
from acd_core.errors import UsageError
from acd_core.pairs import SPAN_COLUMNS
from acd_core.tables import write_table

DISTRACTOR_SHARE = 0.8
PRESETS = {"paper": ("easy", "hard"), "trecvid": ("trecvid",)}
COLUMNS: tuple[str, ...] = ("query", "reference", "is_copy", "difficulty", "edits", *SPAN_COLUMNS)
COLUMNS += ("tempo", "semitones", "query_duration", "source", "source_start")


@dataclass(frozen=True, slots=True)
class Piece:
    """A clip: its name in the dataset if it has one, its file, and the sound that it holds of its source."""

    name: str
    file: str
    source: str
    start_s: float
    length_s: float


@dataclass(frozen=True)
class Pool:
    references: Sequence[Piece]
    # The distractors' sources. Whatever is mixed in comes from these too, or from the speech, never from a set.
    outsiders: Sequence[Piece]
    speech: Sequence[Piece]


@dataclass(frozen=True)
class _Order:
    query_set: str
    name: str
    piece: Piece
    # A fixed treatment, in place of random edits.
    treatment: str | None = None


def check(preset: str, names: Collection[str], transforms: Mapping[str, Transform]) -> None:
    if preset not in PRESETS:
        raise UsageError(f"the preset is {' or '.join(PRESETS)}, not {preset!r}")
    if names and preset != "paper":
        raise UsageError(f"the {preset} preset has its own transforms")
    if unknown := [name for name in names if name not in transforms]:
        raise UsageError(f"there is no transform called {unknown[0]!r}; there are {', '.join(transforms)}")


def make(layout: Layout, journal: Journal, cutter: Cutter, pool: Pool, count: int, recipe: Recipe) -> dict[str, int]:
    """Write the queries and their truth, and return the size of each set."""
    if recipe.preset == "trecvid" and not pool.speech:
        journal.tally.warn("without --speech, TRECVID's speech is played by other clips, whatever they hold")
    n_copies, orders = max(1, round(count * (1 - DISTRACTOR_SHARE))), []
    for query_set in PRESETS[recipe.preset]:
        (layout.folder / "queries" / query_set).mkdir(parents=True, exist_ok=True)
        rng = _generator(recipe.seed, query_set)
        sides = ((pool.references, n_copies), (pool.outsiders, count - n_copies))
        # Every clip is used once before any is used twice.
        pieces = [side[n] for side, wanted in sides for n in np.resize(rng.permutation(len(side)), wanted).tolist()]
        for number, place in enumerate(rng.permutation(count)):
            for treatment in trecvid.TREATMENTS if query_set == "trecvid" else [None]:
                name = "-".join(filter(None, [f"queries/{query_set}/{query_set}{number:05}", treatment]))
                orders.append(_Order(query_set, f"{name}.flac", pieces[place], treatment))
    editor = _Editor(layout.folder, cutter, Pool((), pool.outsiders, pool.speech), recipe.transforms, recipe.seed)
    rows = journal.run("Editing", _Editor.render, orders, editor)
    sizes = {}
    for query_set in PRESETS[recipe.preset]:
        own = [row for row, order in zip(rows, orders, strict=True) if order.query_set == query_set]
        write_table(layout.truth(query_set), COLUMNS, own)
        sizes[query_set] = len(own)
    return sizes


def _generator(seed: int, name: str) -> np.random.Generator:
    """Each query has its own, so that the result depends on neither the workers nor an interruption."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


@dataclass(frozen=True)
class _Editor:
    folder: Path
    cutter: Cutter
    pool: Pool
    names: Sequence[str]
    seed: int

    def render(self, order: _Order) -> dict[str, Any]:
        piece, rng, rate_hz = order.piece, _generator(self.seed, order.name), self.cutter.rate_hz

        def other(pieces: Sequence[Piece]) -> Floats:
            while (chosen := pieces[int(rng.integers(len(pieces)))]).source == piece.source:
                pass
            return load(Path(chosen.file))[: round(chosen.length_s * rate_hz)]

        studio = Studio(rng, lambda: other(self.pool.outsiders), lambda: other(self.pool.speech or self.pool.outsiders))
        take = Take(load(Path(piece.file)), rate_hz, 0.0, piece.length_s)
        if order.treatment:
            take, edits = trecvid.TREATMENTS[order.treatment](take, studio), order.treatment
        else:
            transforms = {name: each for name, each in installed_transforms().items() if name in (self.names or [name])}
            take, edits = edit(take, draw_edits(transforms, rng, hard=order.query_set == "hard"), studio)
        save(self.folder / order.name, take.samples, rate_hz)
        numbers = {
            **dict(zip(SPAN_COLUMNS, take.spans, strict=True)),
            "tempo": take.tempo,
            "semitones": take.semitones,
            "query_duration": len(take.samples) / rate_hz,
            "source_start": piece.start_s,
        }
        return {
            "query": order.name,
            "reference": piece.name,
            "is_copy": int(bool(piece.name)),
            "difficulty": order.query_set,
            "edits": edits,
            "source": piece.source,
            **{name: round(float(value), 4) for name, value in numbers.items()},
        }
