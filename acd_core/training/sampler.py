"""Draws crops of a corpus, and edited copies of them, on whichever device trains."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acd_core.neural.frontend import N_BINS
from acd_core.neural.verify import MAX_PITCH_BINS
from acd_core.training import edits
from acd_core.training.corpus import Corpus, power_table
from acd_core.training.edits import Dice

# Made before a crop and thrown away, so that the crop hears the reverb of what came before.
LEAD_FRAMES = 12
# Recordings are chosen by their length to one of these powers. Short ones are mostly speech.
EVEN, SPEECH = 0.75, 0.3


def draw_voice_key(dice: Dice) -> Tensor:
    """Return a transposition in whole bins: mostly downwards, since few of the voices in a corpus are deep."""
    return dice.uniform(-10.5, 4.5).round()


@dataclass(frozen=True)
class Edited:
    """Copies, before anything is laid over them. Every tensor is shaped (batch, n_frames or 1, n_bins or 1)."""

    power: Tensor
    recordings: Tensor
    # Where in the corpus each frame comes from, and whether it holds any of the copy.
    frames: Tensor
    heard: Tensor
    pitch_bins: Tensor

    @classmethod
    def join(cls, *parts: Edited) -> Edited:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class Sampler:
    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        def moved(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self._levels, self._bounds = moved(corpus.levels), moved(corpus.bounds)
        self._copy_levels, self._copy_bounds = moved(corpus.copy_levels), moved(corpus.copy_bounds)
        self._copy_owners, self._copy_lines = moved(corpus.copy_owners), moved(corpus.copy_lines)
        self._power = moved(power_table())

    def read(self, frames: Tensor, pitch_bins: Tensor) -> Tensor:
        """Return the corpus's power at `frames`, transposed up by `pitch_bins`."""
        return self._read(self._levels, frames, pitch_bins)

    def overlays(self, n_frames: int, dice: Dice, favour: float) -> Tensor:
        _, centres = self._places(dice, favour)
        frames = centres + dice.steps(n_frames)[:, None] - n_frames // 2
        return edits.reverberate(self.read(frames, draw_voice_key(dice)), dice)

    def real(self, n_frames: int, dice: Dice, warp: tuple[Tensor, Tensor] | None = None) -> Edited:
        """Crop the really edited copies. A `warp` of tempo and pitch takes the place of each one's own."""
        if not len(self._copy_owners):
            return self.faked(n_frames, dice, warp or edits.draw_warp(dice, MAX_PITCH_BINS))
        chosen = dice.uniform(0, len(self._copy_owners)).long().clamp(max=len(self._copy_owners) - 1)
        first, length = self._copy_bounds[chosen], self._copy_bounds.diff()[chosen]
        start, own_tempo, own_pitch = self._copy_lines[chosen].unbind(3)
        tempo, pitch_bins = warp or (own_tempo, own_pitch)
        span = dice.steps(n_frames)[:, None] * tempo / own_tempo
        frames = ((length - span[:, -1:]) * dice.uniform(0, 1)).round() + span
        heard = (frames >= 0) & (frames <= length - 1)
        power = self._read(self._copy_levels, first + frames, pitch_bins - own_pitch) * heard
        recordings = self._copy_owners[chosen]
        return Edited(power, recordings, self._bounds[recordings] + start + frames * own_tempo, heard, pitch_bins)

    def faked(self, n_frames: int, dice: Dice, warp: tuple[Tensor, Tensor], favour: float = EVEN) -> Edited:
        """Edit the spectrogram itself, which is less true to life but never gives the same copy twice."""
        recordings, centres = self._places(dice, favour)
        tempo, pitch_bins = warp
        frames = centres + (dice.steps(LEAD_FRAMES + n_frames)[:, None] - LEAD_FRAMES - n_frames / 2) * tempo
        uneven = frames + dice.chance(0.5) * dice.uniform(-0.6, 0.6, (frames.shape[1], 1))
        power = edits.distort(edits.reverberate(self.read(uneven, pitch_bins), dice), dice)
        frames = frames[:, LEAD_FRAMES:]
        return Edited(power[:, LEAD_FRAMES:], recordings, frames, torch.ones_like(frames, dtype=torch.bool), pitch_bins)

    def plain(self, n_frames: int, dice: Dice) -> Edited:
        """Crop recordings as they are. Most are short, and the crop then holds the whole."""
        recordings, centres = self._places(dice, SPEECH)
        frames, unshifted = centres.round() + dice.steps(n_frames)[:, None] - n_frames // 2, dice.uniform(0, 0)
        return Edited(self.read(frames, unshifted), recordings, frames, torch.ones_like(frames).bool(), unshifted)

    def _places(self, dice: Dice, favour: float) -> tuple[Tensor, Tensor]:
        """Choose recordings, and a frame in each."""
        lengths = self._bounds.diff()
        chosen = torch.multinomial(lengths**favour, dice.batch, True, generator=dice.generator)[:, None, None]
        return chosen, self._bounds[chosen] + lengths[chosen] * dice.uniform(0, 1).double()

    def _read(self, levels: Tensor, frames: Tensor, pitch_bins: Tensor) -> Tensor:
        power = self._power[levels[frames[..., 0].round().long() % len(levels)].int()]
        bins = torch.arange(N_BINS, device=levels.device)
        # Past either end the axis is mirrored, as it is for a probe.
        sources = (bins - pitch_bins.float()).abs()
        sources = torch.minimum(sources, 2 * (N_BINS - 1) - sources)
        return (power.sqrt() @ torch.relu(1 - (sources - bins[:, None]).abs())) ** 2
