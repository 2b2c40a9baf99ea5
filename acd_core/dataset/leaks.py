"""Finds the audio that a collection already holds twice, and decides which of it to leave out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from acd_core.dataset.journal import Journal
from acd_core.errors import AcdError
from acd_core.library import Library
from acd_core.reader import Reader
from acd_core.tally import Tally

# Leaving out a clip in vain costs little, and a leak spoils a test.
LINK_SCORE = 0.2
_BATCH = 16

# A source's number, and the clip's number within it.
ClipId = tuple[int, int]


def find_links(clips: Mapping[str, ClipId], folder: Path, journal: Journal) -> Iterator[tuple[ClipId, ClipId]]:
    """Yield pairs of clips that share audio. `clips` are by their file's name in `folder`."""
    with Library(journal.folder / "library", jobs=journal.jobs) as library:
        if failures := library.add(folder, tally=_Progress(journal.tally)).failures:
            raise AcdError(f"cannot read {next(iter(failures))}: delete the unfinished dataset, and build it again")
        clip_of, first_with = {}, dict[bytes, ClipId]()
        for entry in library.entries():
            clip_of[entry.recording] = first = first_with.setdefault(
                entry.samples_hash, clip := clips[Path(entry.path).name]
            )
            if first != clip:
                yield first, clip
    recordings = sorted(clip_of)
    batches = [recordings[start : start + _BATCH] for start in range(0, len(recordings), _BATCH)]
    searcher = (Reader(library.directory, ()), max(recordings, default=0))
    for found in journal.run("Searching", _search, batches, searcher):
        yield from ((clip_of[one], clip_of[other]) for one, other in found)


def _search(searcher: tuple[Reader, int], recordings: Sequence[int]) -> list[tuple[int, int]]:
    reader, last = searcher
    with reader.catalogue.transaction():
        return [
            (recording, alignment.recording)
            for recording in recordings
            for alignment in reader.engine.match_stored(recording, _Others(recording, last)) or ()
            if alignment.score >= LINK_SCORE
        ]


def leave_out(
    links: Iterable[tuple[ClipId, ClipId]], order: Iterable[int], fixed: Collection[int]
) -> tuple[dict[int, int], set[ClipId]]:
    """Return the sources to drop, each with a kept one that it repeats, and the clips that repeat their own source.

    Sources are kept in `order` while they share nothing with one kept already. The `fixed` ones are always kept.
    """
    neighbours, repeats = defaultdict(set), set()
    for one, other in links:
        if one[0] != other[0]:
            neighbours[one[0]].add(other[0])
            neighbours[other[0]].add(one[0])
        elif one != other:
            repeats.add(max(one, other))
    kept, dropped = set(fixed), {}
    for source in order:
        if shared := neighbours.get(source, set()) & kept:
            dropped[source] = min(shared)
        else:
            kept.add(source)
    return dropped, repeats


@dataclass(frozen=True)
class _Others(Collection[int]):
    """Every recording but one."""

    own: int
    last: int

    def __contains__(self, recording: object) -> bool:
        return recording != self.own

    def __iter__(self) -> Iterator[int]:
        return (recording for recording in range(1, self.last + 1) if recording != self.own)

    def __len__(self) -> int:
        return self.last - 1


class _Progress(Tally):
    """Shows progress, but keeps the clips out of the count of the user's files."""

    def __init__(self, shown: Tally) -> None:
        super().__init__()
        self.track = shown.track  # type: ignore[method-assign]
