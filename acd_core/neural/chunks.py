"""Cuts a spectrogram into overlapping chunks that do not depend on how the audio arrived."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acd_core.audio import Floats
from acd_core.neural.frontend import N_BINS


@dataclass(frozen=True)
class Chunk:
    """Frames `start` to `stop` of a recording. `frames` holds them with context, which begins `n_lead` frames early."""

    frames: Floats
    start: int
    stop: int
    n_lead: int

    def own(self, rows: Floats, hop_frames: int = 1) -> Floats:
        """Drop the context from rows that were computed over `frames`, one every `hop_frames`."""
        return rows[self.n_lead // hop_frames :][: len(range(self.start, self.stop, hop_frames))]


class Chunker:
    """Collects frames, and yields a chunk of `n_frames` as soon as the context after that chunk has arrived."""

    def __init__(self, n_frames: int, context_frames: int) -> None:
        self._n_frames, self._context_frames = n_frames, context_frames
        # The parts are joined only when they complete a chunk, so that no frame is copied over and over.
        self._parts = [np.empty((0, N_BINS), np.float32)]
        self._start = self._n_lead = 0

    def feed(self, frames: Floats) -> Iterator[Chunk]:
        self._parts.append(frames)
        while sum(map(len, self._parts)) >= (needed := self._n_lead + self._n_frames + self._context_frames):
            pending = np.concatenate(self._parts) if len(self._parts) > 1 else self._parts[0]
            chunk = Chunk(pending[:needed], self._start, self._start + self._n_frames, self._n_lead)
            self._parts = [pending[needed - 2 * self._context_frames :]]
            self._start, self._n_lead = chunk.stop, self._context_frames
            yield chunk

    def flush(self) -> Chunk:
        """Return all that is left, which may be longer than a chunk by its context."""
        pending = np.concatenate(self._parts)
        return Chunk(pending, self._start, self._start + len(pending) - self._n_lead, self._n_lead)
