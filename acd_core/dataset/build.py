"""Builds a dataset: cuts clips, leaves out repeated audio, splits the clips into sets, and edits the queries.

Every stage resumes where an interrupted build stopped.
"""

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
from acd_core.dataset.journal import Journal
from acd_core.dataset.layout import Layout
from acd_core.dataset.leaks import find_links, leave_out
from acd_core.dataset.queries import DISTRACTOR_SHARE, SourceClip
from acd_core.dataset.recipe import Recipe
from acd_core.decoding.sources import File, PathLike, gather
from acd_core.edits import Cutter, installed_transforms, save_flac
from acd_core.errors import AcdError, DecodeError, InputError, UsageError
from acd_core.excerpts import read_mono
from acd_core.pairs import Pair, read_file_pairs
from acd_core.plugins import installed_plugins
from acd_core.tables import write_table
from acd_core.tally import Tally
from acd_core.workers.parallel import Jobs

# A query set in Wen's *Audio Content Replication Detection* has 370 copies and 1,482 distractors.
PAPER_QUERIES = 1852
# A fifth of the queries are copies, so this many queries for each reference use every reference once.
QUERIES_PER_REFERENCE = 5
# The distractors need two sources, so that a distractor has another recording to be mixed with. The references and the
# training set need one each.
MIN_DISTRACTOR_SOURCES = 2
MIN_SOURCES = MIN_DISTRACTOR_SOURCES + 2

# A source's number, and the clip's number within that source.
type ClipId = tuple[int, int]
# A clip's start in its source and its length, in seconds.
type Extent = tuple[float, float]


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
    """Make the dataset in the folder `out`, or finish an interrupted one, and return its manifest.

    `paths` are the recordings to cut. `pair_lists` are tables of the user's own pairs, and `speech` is the talk that
    the TRECVID preset mixes in. A finished dataset is never overwritten.
    """
    tally = tally or Tally()
    layout = Layout(out.resolve())
    queries.check_recipe(recipe, installed_transforms())
    if not layout.manifest.exists() and any(path.name != layout.work.name for path in layout.folder.glob("*")):
        raise UsageError(f"{out} is not empty")
    pairs = [pair for path in pair_lists for pair in read_file_pairs(path)]
    paired = own_pairs.existing_files(pairs)
    voices = _find_files(speech, layout, tally, excluded=paired)
    sources = _find_files(paths, layout, tally, excluded={*paired, *voices})
    everything = [*paired, *voices, *sources]
    if not pairs and len(sources) < MIN_SOURCES:
        raise InputError(f"a dataset needs at least {MIN_SOURCES} recordings, and these paths hold {len(sources)}")
    # The sizes and modification times are hashed too, so that a build never resumes on files that have changed.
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
            manifest = started | builder.run(pairs, len(paired), len(voices))
            layout.write(manifest)
    except filelock.Timeout as error:
        raise AcdError(f"another process is building {out}") from error
    shutil.rmtree(layout.work)
    return manifest


def _find_files(paths: Iterable[PathLike], layout: Layout, tally: Tally, *, excluded: Collection[str]) -> list[str]:
    """Return the audio files under `paths`, sorted, without the `excluded` files or any inside the dataset itself."""
    taken = set(map(_identity, excluded))
    found = (source for source in gather(paths, installed_plugins(), tally) if isinstance(source, File))
    outside = (file.name for file in found if not file.path.is_relative_to(layout.folder))
    return sorted(name for name in outside if not taken or _identity(name) not in taken)


def _identity(path: str) -> object:
    """Return a value that is the same for all links to one file, where the file system has inodes."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else path


def _clip_name(clip: ClipId) -> str:
    return f"{clip[0]:07}-{clip[1]:05}.flac"


def _cut(context: tuple[Cutter, Path], item: tuple[int, str]) -> list[Extent] | str:
    """Write one source's clips and return their extents. If the source cannot be read, return the reason."""
    cutter, folder = context
    source, path = item
    extents = []
    try:
        for number, (start_s, samples) in enumerate(cutter.cut(read_mono(path, cutter.rate_hz))):
            save_flac(folder / _clip_name((source, number)), cutter.padded(samples), cutter.rate_hz)
            extents.append((start_s, len(samples) / cutter.rate_hz))
    except DecodeError as error:
        for number in range(len(extents)):
            (folder / _clip_name((source, number))).unlink()
        return str(error)
    return extents


class _Builder:
    """The stages of one build. `paths` lists the pairs' files, then the speech, and then the sources."""

    def __init__(self, layout: Layout, recipe: Recipe, journal: Journal, paths: Sequence[str]) -> None:
        self._layout = layout
        self._recipe = recipe
        self._journal = journal
        self._paths = paths
        self._cutter = Cutter(recipe.length_s, recipe.rate_hz, recipe.silence_db)
        self._folder = layout.work / "clips"
        self._rng = np.random.default_rng(recipe.seed)
        # The extents of the clips of each path. The list is empty for a file that is silent or cannot be read.
        self._extents: list[list[Extent]] = []

    def run(self, pairs: Sequence[Pair], n_paired: int, n_voices: int) -> dict[str, Any]:
        """Write the clips, the queries and the tables, and return the figures for the manifest."""
        self._cut_all(n_paired)
        n_fixed = n_paired + n_voices
        audible = [source for source, extents in enumerate(self._extents) if extents]
        sources = [source for source in audible if source >= n_fixed]
        dropped = self._repeated_sources(audible, sources, n_fixed)
        kept = [self._sample(self._clips(source)) for source in sources if self._paths[source] not in dropped]
        repeats = self._repeated_clips(kept)
        kept = [[clip for clip in clips if self._file(clip) not in repeats] for clips in kept]
        if (sources or not pairs) and len(kept) < MIN_SOURCES:
            raise InputError(f"a dataset needs {MIN_SOURCES} recordings that are not silent or copies, not {len(kept)}")

        distractors, references, training = self._split(kept)
        placed = {
            "references": self._place(references, "references/r"),
            "training": self._place(training, "training/t"),
        }
        voices = [self._record(clip) for source in range(n_paired, n_fixed) for clip in self._clips(source)]
        pool = queries.Pool(placed["references"], [self._record(clip) for clip in distractors], voices)
        n_queries = self._recipe.n_queries or min(PAPER_QUERIES, QUERIES_PER_REFERENCE * len(references))
        sets = queries.make(self._layout, self._journal, self._cutter, pool, n_queries, self._recipe) if kept else {}
        reference_s = len(references) * self._recipe.length_s
        if pairs:
            sets["pairs"], paired_s = own_pairs.add(self._layout, self._journal, pairs, self._recipe.rate_hz)
            reference_s += paired_s

        self._write_tables(chain.from_iterable(placed.values()), dropped)
        return {
            "sets": sets,
            **{name: len(clips) for name, clips in placed.items()},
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
            elif result:
                tally.read(path)
            else:
                tally.skip(path)
            self._extents.append([] if isinstance(result, str) else result)

    def _repeated_sources(self, audible: Sequence[int], sources: Sequence[int], n_fixed: int) -> dict[str, str]:
        """Map each source to leave out to a file that it shares audio with. The first `n_fixed` paths always stay."""
        # Whole recordings are searched, because an excerpt that straddles two clips is easily missed.
        groups = [[self._paths[source] for source in audible]] if sources else []
        links = find_links(groups, "sources", self._journal)
        # Of two recordings that share audio, the longer is more likely to be the complete one.
        longest_first = sorted(sources, key=lambda source: -sum(length_s for _, length_s in self._extents[source]))
        return leave_out(links, (self._paths[source] for source in longest_first), self._paths[:n_fixed])

    def _repeated_clips(self, sources: Sequence[list[ClipId]]) -> dict[str, str]:
        """Map the file of each clip that repeats an earlier clip of its own source to the file of that clip."""
        groups = [list(map(self._file, clips)) for clips in sources if len(clips) > 1]
        return leave_out(find_links(groups, "clips", self._journal), chain.from_iterable(groups))

    def _write_tables(self, clips: Iterable[SourceClip], dropped: dict[str, str]) -> None:
        columns = ("clip", "source", "source_start", "duration")
        rows = ((clip.name, clip.source, round(clip.start_s, 4), round(clip.length_s, 4)) for clip in clips)
        write_table(self._layout.folder / "clips.csv", columns, (dict(zip(columns, row, strict=True)) for row in rows))
        copies = ({"source": one, "repeats": other} for one, other in sorted(dropped.items()))
        write_table(self._layout.folder / "left-out.csv", ("source", "repeats"), copies)

    def _clips(self, source: int) -> list[ClipId]:
        return [(source, number) for number in range(len(self._extents[source]))]

    def _sample(self, clips: list[ClipId]) -> list[ClipId]:
        limit = self._recipe.clips_per_source or len(clips)
        if limit >= len(clips):
            return clips
        return [clips[number] for number in sorted(self._rng.choice(len(clips), limit, replace=False))]

    def _split(self, sources: Sequence[list[ClipId]]) -> tuple[list[ClipId], list[ClipId], list[ClipId]]:
        """Return the clips of the distractors, the references and the training set. No source is in two of them.

        The distractors are filled first, to about a quarter of the clips at most. Each remaining source goes to the
        smaller of the other two sets.
        """
        n_distractor_queries = round((self._recipe.n_queries or PAPER_QUERIES) * DISTRACTOR_SHARE)
        n_wanted = min(n_distractor_queries, sum(map(len, sources)) / 4)
        distractors: list[ClipId] = []
        references: list[ClipId] = []
        training: list[ClipId] = []
        for place, number in enumerate(self._rng.permutation(len(sources))):
            leaves_two_sources = place < len(sources) - 2
            if place < MIN_DISTRACTOR_SOURCES or (len(distractors) < n_wanted and leaves_two_sources):
                distractors.extend(sources[number])
            else:
                min(references, training, key=len).extend(sources[number])
        return distractors, references, training

    def _file(self, clip: ClipId) -> str:
        return f"{self._folder}{os.sep}{_clip_name(clip)}"

    def _record(self, clip: ClipId, name: str = "") -> SourceClip:
        source, number = clip
        return SourceClip(name, self._file(clip), self._paths[source], *self._extents[source][number])

    def _place(self, clips: Sequence[ClipId], prefix: str) -> list[SourceClip]:
        """Put the clips into the dataset's folder, under numbered names that begin with `prefix`."""
        records = [self._record(clip, f"{prefix}{number:06}.flac") for number, clip in enumerate(clips)]
        (self._layout.folder / prefix).parent.mkdir(exist_ok=True)
        for record in records:
            target = self._layout.folder / record.name
            # The clips are linked and not moved, so that an interrupted build finds them where they were.
            if not target.exists():
                try:
                    os.link(record.file, target)
                except OSError:
                    os.replace(shutil.copy(record.file, self._layout.work / "copy"), target)
        return records
