"""Makes the query sets, which mix edited references with distractors: edited clips that copy no reference."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acd_core.audio import Floats
from acd_core.dataset.journal import Journal
from acd_core.dataset.layout import Layout
from acd_core.dataset.recipe import Recipe
from acd_core.edits import Cutter, Studio, Take, Transform, draw_edits, edit, installed_transforms, trecvid
from acd_core.edits.clips import load_flac, save_flac
from acd_core.errors import UsageError
from acd_core.pairs import SPAN_COLUMNS
from acd_core.tables import write_table

# Four queries in five are distractors, as in Wen's *Audio Content Replication Detection*.
DISTRACTOR_SHARE = 0.8
# The query sets that each preset makes.
PRESETS = {"paper": ("easy", "hard"), "trecvid": ("trecvid",)}
COLUMNS: tuple[str, ...] = ("query", "reference", "is_copy", "difficulty", "edits", *SPAN_COLUMNS)
COLUMNS += ("tempo", "semitones", "query_duration", "source", "source_start")


@dataclass(frozen=True, slots=True)
class SourceClip:
    """A clip in a work `file`, which holds `length_s` of the recording `source` from `start_s` on."""

    # The clip's path within the dataset. It is empty for a clip that is only used to make queries.
    name: str
    file: str
    source: str
    start_s: float
    length_s: float


@dataclass(frozen=True)
class Pool:
    """The clips that queries are made from."""

    references: Sequence[SourceClip]
    # Audio that is mixed into a query comes from the distractors or the speech, so it never copies a reference.
    distractors: Sequence[SourceClip]
    speech: Sequence[SourceClip]


@dataclass(frozen=True)
class _QueryTask:
    query_set: str
    name: str
    clip: SourceClip
    # The name of a TRECVID treatment, or None for random edits.
    treatment: str | None = None


def check_recipe(recipe: Recipe, transforms: Mapping[str, Transform]) -> None:
    """Raise UsageError unless the recipe's preset exists, and it asks only for installed `transforms`."""
    if recipe.preset not in PRESETS:
        raise UsageError(f"the preset is {' or '.join(PRESETS)}, not {recipe.preset!r}")
    if recipe.transforms and recipe.preset != "paper":
        raise UsageError(f"the {recipe.preset} preset has its own transforms")
    if unknown := [name for name in recipe.transforms if name not in transforms]:
        raise UsageError(f"there is no transform called {unknown[0]!r}; there are {', '.join(transforms)}")


def make(layout: Layout, journal: Journal, cutter: Cutter, pool: Pool, count: int, recipe: Recipe) -> dict[str, int]:
    """Write `count` queries for each of the preset's sets, with their truth tables, and return each set's size."""
    if recipe.preset == "trecvid" and not pool.speech:
        journal.tally.warn("without --speech, TRECVID's speech is played by other clips, whatever they hold")
    n_copies = max(1, round(count * (1 - DISTRACTOR_SHARE)))
    tasks = []
    for query_set in PRESETS[recipe.preset]:
        (layout.folder / "queries" / query_set).mkdir(parents=True, exist_ok=True)
        rng = _generator(recipe.seed, query_set)
        clips = _draw(pool.references, n_copies, rng) + _draw(pool.distractors, count - n_copies, rng)
        for number, place in enumerate(rng.permutation(count)):
            for treatment in trecvid.TREATMENTS if query_set == "trecvid" else [None]:
                name = "-".join(filter(None, [f"queries/{query_set}/{query_set}{number:05}", treatment]))
                tasks.append(_QueryTask(query_set, f"{name}.flac", clips[place], treatment))
    editor = _Editor(layout.folder, cutter, Pool((), pool.distractors, pool.speech), recipe.transforms, recipe.seed)
    rows = journal.run("Editing", _Editor.render, tasks, editor)
    sizes = {}
    for query_set in PRESETS[recipe.preset]:
        own = [row for row, task in zip(rows, tasks, strict=True) if task.query_set == query_set]
        write_table(layout.truth(query_set), COLUMNS, own)
        sizes[query_set] = len(own)
    return sizes


def _draw(clips: Sequence[SourceClip], count: int, rng: np.random.Generator) -> list[SourceClip]:
    """Choose `count` clips at random, and use every clip once before any is used twice."""
    return [clips[number] for number in np.resize(rng.permutation(len(clips)), count).tolist()]


def _generator(seed: int, name: str) -> np.random.Generator:
    """Return a generator for one set or query, so that its draws depend on neither workers nor interruptions."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


@dataclass(frozen=True)
class _Editor:
    folder: Path
    cutter: Cutter
    pool: Pool
    # The transforms to draw from. If there are none, all installed transforms are used.
    transform_names: Sequence[str]
    seed: int

    def render(self, task: _QueryTask) -> dict[str, Any]:
        """Write one query, and return its row of the truth table."""
        clip = task.clip
        rng = _generator(self.seed, task.name)
        rate_hz = self.cutter.rate_hz

        def unrelated_audio(clips: Sequence[SourceClip]) -> Floats:
            while True:
                chosen = clips[int(rng.integers(len(clips)))]
                if chosen.source != clip.source:
                    return load_flac(Path(chosen.file))[: round(chosen.length_s * rate_hz)]

        studio = Studio(
            rng,
            other=lambda: unrelated_audio(self.pool.distractors),
            speech=lambda: unrelated_audio(self.pool.speech or self.pool.distractors),
        )
        take = Take(load_flac(Path(clip.file)), rate_hz, start_s=0.0, end_s=clip.length_s)
        if task.treatment:
            take = trecvid.TREATMENTS[task.treatment](take, studio)
            edits = task.treatment
        else:
            transforms = installed_transforms()
            if self.transform_names:
                transforms = {name: each for name, each in transforms.items() if name in self.transform_names}
            take, edits = edit(take, draw_edits(transforms, rng, hard=task.query_set == "hard"), studio)
        save_flac(self.folder / task.name, take.samples, rate_hz)
        numbers = {
            **dict(zip(SPAN_COLUMNS, take.spans, strict=True)),
            "tempo": take.tempo,
            "semitones": take.semitones,
            "query_duration": len(take.samples) / rate_hz,
            "source_start": clip.start_s,
        }
        return {
            "query": task.name,
            "reference": clip.name,
            "is_copy": int(bool(clip.name)),
            "difficulty": task.query_set,
            "edits": edits,
            "source": clip.source,
            **{name: round(float(value), 4) for name, value in numbers.items()},
        }
