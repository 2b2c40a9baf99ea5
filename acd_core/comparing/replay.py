"""Close comparison: holds decoded samples in memory, where that saves a second decoding or a second decoder."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import pluggy

from acd_core.audio import Audio, Block
from acd_core.decoding.sources import File, Source

# This holds about six minutes of stereo at 44.1 kHz. It is set by hand, to hold most songs and yet bound the memory.
MAX_KEPT_BYTES = 128 << 20
# This many blocks reach the end of a clip of 30 s at 48 kHz. Reading further would leave less for the decoder to do
# in parallel with the comparison.
_READ_AHEAD_BLOCKS = 7


def replayable(source: Source) -> Source:
    """Return the same source, which is decoded only once if its samples fit in `MAX_KEPT_BYTES`."""
    # A file that is over the limit as it is stored will hardly fit when decoded, so no memory is spent on trying.
    if isinstance(source, File) and source.stamp.size_bytes <= MAX_KEPT_BYTES:
        return _ReplayableFile(source.path, source.stamp)
    return source


def read_ahead(audio: Audio) -> Audio:
    """Decode the start of the audio at once. A short file thus frees its decoder process before the other is opened.

    That saves starting a second process, which takes longer than comparing a minute of audio.
    """
    first_blocks = list(islice(audio.blocks, _READ_AHEAD_BLOCKS))
    # `chain` holds on to its arguments, whereas an iterator lets go of its list at the end.
    return replace(audio, blocks=chain(iter(first_blocks), audio.blocks))


@dataclass(frozen=True)
class _ReplayableFile(File):
    # This gets the audio and its blocks once they have been read to the end.
    _kept: list[tuple[Audio, list[Block]]] = field(default_factory=list, compare=False, repr=False)

    def audio(self, plugins: pluggy.PluginManager) -> Audio:
        if self._kept:
            audio, blocks = self._kept[0]
            return replace(audio, blocks=iter(blocks))
        audio = super().audio(plugins)
        return replace(audio, blocks=self._keeping(audio))

    def _keeping(self, audio: Audio) -> Iterator[Block]:
        """Yield the blocks, and keep a copy of them if they all fit."""
        # The system provides only the part of this array that is used, in huge pages if it can. Holding on to the
        # blocks themselves would take several times as long, because their memory comes in small pages.
        free = np.empty(MAX_KEPT_BYTES // np.float32().itemsize, np.float32)
        copies: list[Block] = []
        for block in audio.blocks:
            if block.samples.size > len(free):
                # The memory is given back before the rest of the file is read.
                del free, copies
                yield block
                yield from audio.blocks
                return
            copies.append(Block(free[: block.samples.size].reshape(block.samples.shape), block.sample_rate_hz))
            copies[-1].samples[:] = block.samples
            free = free[block.samples.size :]
            yield block
        self._kept.append((audio, copies))
