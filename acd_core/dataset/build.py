"""`acd dataset build` from end to end: cut, find leaks, split, edit. Each stage resumes."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from acd_core.dataset import own_pairs, queries
from acd_core.dataset.clips import Cutter, save
from acd_core.dataset.journal import Journal
from acd_core.dataset.layout import Layout
from acd_core.dataset.leaks import find_links, leave_out
from acd_core.dataset.queries import DISTRACTOR_SHARE, Piece
from acd_core.dataset.recipe import Recipe
from acd_core.decoding.sources import File, PathLike, gather
from acd_core.edits import installed_transforms
from acd_core.errors import AcdError, DecodeError, InputError, UsageError
from acd_core.excerpts import read_mono
from acd_core.pairs import Pair, read_file_pairs
from acd_core.plugins import installed_plugins
from acd_core.tables import write_table
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs

# The paper's 370 copies and 1,482 distractors.
PAPER_QUERIES = 1852
MIN_SOURCES = 4

# A source's number, and the clip's number within it.
ClipId = tuple[int, int]


def build(
    paths: Iterable[PathLike],
    out: Path,
    recipe: Recipe,
    *,
    pair_lists: Iterable[Path] = (),
    speech: Iterable[PathLike] = (),
    jobs: Jobs = None,
    tally: Tally | None = None,
) -> dict[str, Any]:
    """Make the dataset in `out`, or finish it, and return its manifest."""
    tally, layout = tally or Tally(), Layout(out.resolve())
    queries.check(recipe.preset, recipe.transforms, installed_transforms())
    if not layout.manifest.exists() and any(path.name != layout.work.name for path in layout.folder.glob("*")):
        raise UsageError(f"{out} is not empty")
    pairs = [pair for path in pair_lists for pair in read_file_pairs(path)]
    paired = own_pairs.files(pairs)
    voices = _files(speech, layout, tally, but=paired)
    sources = _files(paths, layout, tally, but={*paired, *voices})
    everything = [*paired, *voices, *sources]
    if not pairs and len(sources) < MIN_SOURCES:
        raise InputError(f"a dataset needs at least {MIN_SOURCES} recordings, and these paths hold {len(sources)}")
    stamps = [File.at(Path(path)).stamp[:2] for path in everything]
    listing = repr([everything, stamps, len(paired), len(voices), pairs])
    started = {
        "recipe": asdict(recipe) | {"transforms": list(recipe.transforms)},
        "inputs": hashlib.sha256(listing.encode()).hexdigest(),
    }

    manifest = layout.read() if layout.manifest.exists() else started
    changed = any(manifest[key] != value for key, value in started.items())
    if "sets" in manifest:
        if changed:
            raise UsageError(f"{out} holds a dataset with other files or options: delete it, or choose another folder")
        shutil.rmtree(layout.work, ignore_errors=True)
        return manifest
    layout.work.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(layout.lock, timeout=0):
            if changed:
                tally.warn(f"the files or options have changed, so {out} is begun again")
                layout.clear()
            (layout.work / "clips").mkdir(exist_ok=True)
            layout.write(started)
            builder = _Builder(layout, recipe, Journal(layout.work, jobs, tally), everything)
            layout.write(manifest := started | builder.run(pairs, len(paired), len(voices)))
    except filelock.Timeout as error:
        raise AcdError(f"another process is building {out}") from error
    shutil.rmtree(layout.work)
    return manifest


def _files(paths: Iterable[PathLike], layout: Layout, tally: Tally, *, but: Collection[str]) -> list[str]:
    taken = set(map(_identity, but))
    found = (source for source in gather(paths, installed_plugins(), tally) if isinstance(source, File))
    outside = (file.name for file in found if not file.path.is_relative_to(layout.folder))
    return sorted(name for name in outside if not taken or _identity(name) not in taken)


def _identity(path: str) -> object:
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _clip_name(clip: ClipId) -> str:
    return f"{clip[0]:07}-{clip[1]:05}.flac"


def _cut(context: tuple[Cutter, Path], item: tuple[int, str]) -> list[tuple[float, float]] | str:
    """Write a source's clips, and return each one's start and length in seconds, or why it cannot be read."""
    (cutter, folder), (source, path), spans = context, item, []
    try:
        for number, (start_s, samples) in enumerate(cutter.cut(read_mono(path, cutter.rate_hz))):
            save(folder / _clip_name((source, number)), cutter.fitted(samples), cutter.rate_hz)
            spans.append((start_s, len(samples) / cutter.rate_hz))
    except DecodeError as error:
        for number in range(len(spans)):
            (folder / _clip_name((source, number))).unlink()
        return str(error)
    return spans


class _Builder:
    def __init__(self, layout: Layout, recipe: Recipe, journal: Journal, paths: Sequence[str]) -> None:
        self._layout, self._recipe, self._journal, self._paths = layout, recipe, journal, paths
        self._cutter = Cutter(recipe.length_s, recipe.rate_hz, recipe.silence_db)
        self._folder = layout.work / "clips"
        self._rng = np.random.default_rng(recipe.seed)
        self._spans: list[list[tuple[float, float]]] = []

    def run(self, pairs: Sequence[Pair], n_paired: int, n_voices: int) -> dict[str, Any]:
        """The paths are the pairs' files, then the speech, then the sources."""
        self._cut_all(n_paired)
        n_fixed = n_paired + n_voices
        heard = [source for source, spans in enumerate(self._spans) if spans]
        sources = [source for source in heard if source >= n_fixed]
        # Whole recordings, since an excerpt that straddles two clips is easily missed.
        links = find_links([[self._paths[source] for source in heard]] if sources else [], "sources", self._journal)
        # The longer of two recordings is likelier to be the whole.
        longest_first = sorted(sources, key=lambda source: -sum(length_s for _, length_s in self._spans[source]))
        dropped = leave_out(links, (self._paths[source] for source in longest_first), self._paths[:n_fixed])
        kept = [self._sample(self._clips(source)) for source in sources if self._paths[source] not in dropped]
        siblings = [list(map(self._file, clips)) for clips in kept if len(clips) > 1]
        repeats = leave_out(find_links(siblings, "clips", self._journal), chain.from_iterable(siblings))
        kept = [[clip for clip in clips if self._file(clip) not in repeats] for clips in kept]
        if (sources or not pairs) and len(kept) < MIN_SOURCES:
            raise InputError(f"a dataset needs {MIN_SOURCES} recordings that are not silent or copies, not {len(kept)}")

        outsiders, references, training = self._split(kept)
        pieces = {
            "references": self._place(references, "references/r"),
            "training": self._place(training, "training/t"),
        }
        voices = [self._piece(clip, "") for source in range(n_paired, n_fixed) for clip in self._clips(source)]
        pool = queries.Pool(pieces["references"], [self._piece(clip, "") for clip in outsiders], voices)
        n_queries = self._recipe.n_queries or min(PAPER_QUERIES, 5 * len(references))
        sets = queries.make(self._layout, self._journal, self._cutter, pool, n_queries, self._recipe) if kept else {}
        reference_s = len(references) * self._recipe.length_s
        if pairs:
            sets["pairs"], paired_s = own_pairs.add(self._layout, self._journal, pairs, self._recipe.rate_hz)
            reference_s += paired_s

        columns = ("clip", "source", "source_start", "duration")
        rows = ((p.name, p.source, round(p.start_s, 4), round(p.length_s, 4)) for each in pieces.values() for p in each)
        write_table(self._layout.folder / "clips.csv", columns, (dict(zip(columns, row, strict=True)) for row in rows))
        copies = ({"source": one, "repeats": other} for one, other in sorted(dropped.items()))
        write_table(self._layout.folder / "left-out.csv", ("source", "repeats"), copies)
        return {
            "sets": sets,
            **{name: len(each) for name, each in pieces.items()},
            "reference_hours": reference_s / 3600,
            "sources_left_out": len(dropped),
            "repeats_left_out": len(repeats),
        }

    def _cut_all(self, n_paired: int) -> None:
        tally = self._journal.tally
        results = self._journal.run("Cutting", _cut, list(enumerate(self._paths)), (self._cutter, self._folder))
        for number, (path, result) in enumerate(zip(self._paths, results, strict=True)):
            if isinstance(result, str) and number < n_paired:
                raise InputError(f"cannot read {path}, which a pair names: {result}")
            if isinstance(result, str):
                tally.fail(path, result)
            else:
                (tally.read if result else tally.skip)(path)
            self._spans.append([] if isinstance(result, str) else result)

    def _clips(self, source: int) -> list[ClipId]:
        return [(source, number) for number in range(len(self._spans[source]))]

    def _sample(self, clips: list[ClipId]) -> list[ClipId]:
        limit = self._recipe.clips_per_source or len(clips)
        return clips if limit >= len(clips) else [clips[n] for n in sorted(self._rng.choice(len(clips), limit, False))]

    def _split(self, sources: Sequence[list[ClipId]]) -> tuple[list[ClipId], list[ClipId], list[ClipId]]:
        """Deal whole sources to the distractors, and then to the smaller of the reference and training sets."""
        n_distractors = round((self._recipe.n_queries or PAPER_QUERIES) * DISTRACTOR_SHARE)
        wanted = min(n_distractors, sum(map(len, sources)) / 4)
        outsiders, references, training = list[ClipId](), list[ClipId](), list[ClipId]()
        for place, number in enumerate(self._rng.permutation(len(sources))):
            # Two at least, so that a distractor has another recording to be mixed with.
            outside = place < 2 or (len(outsiders) < wanted and place < len(sources) - 2)
            (outsiders if outside else min(references, training, key=len)).extend(sources[number])
        return outsiders, references, training

    def _file(self, clip: ClipId) -> str:
        return f"{self._folder}{os.sep}{_clip_name(clip)}"

    def _piece(self, clip: ClipId, name: str) -> Piece:
        return Piece(name, self._file(clip), self._paths[clip[0]], *self._spans[clip[0]][clip[1]])

    def _place(self, clips: Sequence[ClipId], prefix: str) -> list[Piece]:
        pieces = [self._piece(clip, f"{prefix}{number:06}.flac") for number, clip in enumerate(clips)]
        (self._layout.folder / prefix).parent.mkdir(exist_ok=True)
        for piece in pieces:
            # Linked and not moved, so that an interrupted build finds its clips where they were.
            if not (target := self._layout.folder / piece.name).exists():
                try:
                    os.link(piece.file, target)
                except OSError:
                    os.replace(shutil.copy(piece.file, self._layout.work / "copy"), target)
        return pieces
