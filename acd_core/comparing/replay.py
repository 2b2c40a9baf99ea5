"""Close comparison: keeps decoded samples at hand, where that saves a second decoding or a second decoder."""

from __future__ import annotations

import pickle
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from tempfile import SpooledTemporaryFile, gettempdir

import pluggy

from acd_core.audio import Audio, Block
from acd_core.decoding.sources import File, Source

# This holds about twelve minutes of stereo at 44.1 kHz. It is set by hand, to hold nearly any song.
MAX_KEPT_BYTES = 256 << 20
# Nothing is kept on a disk with less room than this, which other temporary files may need. It is set by hand.
_MIN_FREE_BYTES = 1 << 30
# A clip of a few seconds is kept in memory. More than this goes to a temporary file, so that memory use stays flat.
_MAX_BYTES_IN_MEMORY = 2 << 20
# This many blocks reach the end of a clip of 30 s at 48 kHz. Reading further would leave less for the decoder to do
# in parallel with the comparison.
_READ_AHEAD_BLOCKS = 7


@contextmanager
def replayable(source: Source) -> Iterator[Source]:
    """Yield the same source. Within the block it is decoded only once, if there is room to keep its samples."""
    if isinstance(source, File):
        with closing(_Spool()) as spool:
            yield _ReplayableFile(source.path, source.stamp, spool, track=source.track)
    else:
        yield source


def stop_keeping(source: Source) -> None:
    """Free the samples that `replayable` has kept of a source. Reading it again will then decode it again."""
    if isinstance(source, _ReplayableFile):
        source.spool.close()


def read_ahead(audio: Audio) -> Audio:
    """Decode the start of the audio at once. A short file thus frees its decoder process before the other is opened.

    That saves starting a second process, which takes longer than comparing a minute of audio.
    """
    first_blocks = list(islice(audio.blocks, _READ_AHEAD_BLOCKS))
    # `iter` lets these blocks be freed once they have been read. `chain` would keep a plain list to the very end.
    return replace(audio, blocks=chain(iter(first_blocks), audio.blocks))


def _has_room(n_bytes: int) -> bool:
    if n_bytes <= _MAX_BYTES_IN_MEMORY:
        return True
    return n_bytes <= MAX_KEPT_BYTES and shutil.disk_usage(gettempdir()).free > _MIN_FREE_BYTES


class _Spool:
    """The blocks of the first reading of a file. Only a reading that reached the end can be replayed."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        # Where each block starts in the temporary file.
        self._offsets: list[int] = []
        self._finished: Audio | None = None

    def tap(self, audio: Audio) -> Iterator[Block]:
        """Yield the audio's blocks, and keep them if no others have been kept."""
        is_first_reading = not self._offsets
        for block in audio.blocks:
            if is_first_reading and not self._file.closed:
                self._keep(block)
            yield block
        if is_first_reading:
            self._finished = audio

    def replay(self) -> Audio | None:
        """Return the audio from its start, or None unless all of it was kept."""
        if self._finished is None or self._file.closed:
            return None
        return replace(self._finished, blocks=map(self._load, self._offsets))

    def close(self) -> None:
        # Closing tries again to write what a full disk has refused.
        with suppress(OSError):
            self._file.close()

    def _keep(self, block: Block) -> None:
        """Store a block. If there is no room for it, free the others too."""
        self._offsets.append(self._file.tell())
        with suppress(OSError):
            if _has_room(self._offsets[-1] + block.samples.nbytes):
                pickle.dump(block, self._file, protocol=5)
                self._file.flush()
                return
        self.close()

    def _load(self, offset: int) -> Block:
        self._file.seek(offset)
        block: Block = pickle.load(self._file)
        return block


@dataclass(frozen=True)
class _ReplayableFile(File):
    spool: _Spool

    def audio(self, plugins: pluggy.PluginManager) -> Audio:
        if replayed := self.spool.replay():
            return replayed
        audio = super().audio(plugins)
        return replace(audio, blocks=self.spool.tap(audio))
