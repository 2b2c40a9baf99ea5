"""Draws crops of a corpus, and edited copies of them, on whichever device trains."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acd_core.neural.frontend import N_BINS
from acd_core.neural.verify import PITCH_REACH_BINS
from acd_core.training import augmentation
from acd_core.training.corpus import Corpus, power_table
from acd_core.training.randomness import BatchRandom

# These values, and the random ranges in this file, were set by hand.
# This many frames are edited before a crop and then dropped, so that the crop holds the reverb of what came before.
LEAD_FRAMES = 12
# A recording is chosen in proportion to its length raised to one of these exponents. The smaller exponent favours short
# recordings, which are mostly speech.
ANY_SOUND_EXPONENT = 0.75
SPEECH_EXPONENT = 0.3

# A tempo and a pitch shift in bins, for each example of a batch.
type Warp = tuple[Tensor, Tensor]


def draw_voice_transposition(random: BatchRandom) -> Tensor:
    """Return a transposition in whole bins. It is mostly downwards, because few of the voices in a corpus are deep."""
    return random.uniform(-10.5, 4.5).round()


@dataclass(frozen=True)
class Edited:
    """Edited copies, before other sound is mixed in. Every tensor is shaped (batch, n_frames or 1, n_bins or 1)."""

    power: Tensor
    recordings: Tensor
    # For each frame, the frame of the corpus that it plays, and whether any of the copy is present in it.
    frames: Tensor
    present: Tensor
    pitch_bins: Tensor

    @classmethod
    def join(cls, *parts: Edited) -> Edited:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


class Sampler:
    """Holds a corpus on a device, and draws batches of crops that are `n_frames` long."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        def moved(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        self._levels = moved(corpus.levels)
        self._bounds = moved(corpus.bounds)
        self._copy_levels = moved(corpus.copy_levels)
        self._copy_bounds = moved(corpus.copy_bounds)
        self._copy_owners = moved(corpus.copy_owners)
        self._copy_lines = moved(corpus.copy_lines)
        self._power = moved(power_table())
        _, tempos, pitches_bins = corpus.copy_lines.T
        is_near = np.abs(np.log2(tempos)) <= augmentation.MAX_TEMPO_OCTAVES
        is_near &= np.abs(pitches_bins) <= PITCH_REACH_BINS
        self._all_copies, self._near_copies = moved(np.arange(len(is_near))), moved(np.flatnonzero(is_near))

    def read(self, frames: Tensor, pitch_bins: Tensor) -> Tensor:
        """Return the corpus's power at `frames`, transposed up by `pitch_bins`."""
        return self._read(self._levels, frames, pitch_bins)

    def overlays(self, n_frames: int, random: BatchRandom, length_exponent: float) -> Tensor:
        """Return the power of random crops, transposed and sometimes reverberated, to mix into copies."""
        _, centres = self._places(random, length_exponent)
        frames = centres + random.arange(n_frames)[:, None] - n_frames // 2
        return augmentation.reverberate(self.read(frames, draw_voice_transposition(random)), random)

    def waveform_edited(self, n_frames: int, random: BatchRandom, warp: Warp | None = None) -> Edited:
        """Crop the copies that were edited as waveforms. A `warp` replaces each copy's own tempo and pitch."""
        # Undoing a far change would leave much of the spectrogram missing, so a new warp is given only to near copies.
        copies = self._near_copies if warp else self._all_copies
        if not len(copies):
            return self.spectrogram_edited(n_frames, random, warp or augmentation.draw_warp(random, PITCH_REACH_BINS))
        chosen = copies[random.uniform(0, len(copies)).long().clamp(max=len(copies) - 1)]
        first, length = self._copy_bounds[chosen], self._copy_bounds.diff()[chosen]
        start, own_tempo, own_pitch = self._copy_lines[chosen].unbind(3)
        tempo, pitch_bins = warp or (own_tempo, own_pitch)
        span = random.arange(n_frames)[:, None] * tempo / own_tempo
        frames = ((length - span[:, -1:]) * random.uniform(0, 1)).round() + span
        present = (frames >= 0) & (frames <= length - 1)
        power = self._read(self._copy_levels, first + frames, pitch_bins - own_pitch) * present
        recordings = self._copy_owners[chosen]
        return Edited(power, recordings, self._bounds[recordings] + start + frames * own_tempo, present, pitch_bins)

    def spectrogram_edited(
        self, n_frames: int, random: BatchRandom, warp: Warp, length_exponent: float = ANY_SOUND_EXPONENT
    ) -> Edited:
        """Edit crops of the spectrogram itself, which is less realistic but never gives the same copy twice."""
        recordings, centres = self._places(random, length_exponent)
        tempo, pitch_bins = warp
        frames = centres + (random.arange(LEAD_FRAMES + n_frames)[:, None] - LEAD_FRAMES - n_frames / 2) * tempo
        uneven = frames + random.chance(0.5) * random.uniform(-0.6, 0.6, (frames.shape[1], 1))
        power = augmentation.distort(augmentation.reverberate(self.read(uneven, pitch_bins), random), random)
        frames = frames[:, LEAD_FRAMES:]
        return Edited(power[:, LEAD_FRAMES:], recordings, frames, torch.ones_like(frames, dtype=torch.bool), pitch_bins)

    def unedited(self, n_frames: int, random: BatchRandom) -> Edited:
        """Crop recordings as they are. Short recordings are favoured, so a crop often holds a whole one."""
        recordings, centres = self._places(random, SPEECH_EXPONENT)
        frames = centres.round() + random.arange(n_frames)[:, None] - n_frames // 2
        unshifted = random.uniform(0, 0)
        return Edited(self.read(frames, unshifted), recordings, frames, torch.ones_like(frames).bool(), unshifted)

    def _places(self, random: BatchRandom, length_exponent: float) -> tuple[Tensor, Tensor]:
        """Choose a recording for each example, and a frame of the corpus within that recording."""
        lengths = self._bounds.diff()
        chosen = random.choice(lengths**length_exponent)[:, None, None]
        return chosen, self._bounds[chosen] + lengths[chosen] * random.uniform(0, 1).double()

    def _read(self, levels: Tensor, frames: Tensor, pitch_bins: Tensor) -> Tensor:
        power = self._power[levels[frames[..., 0].round().long() % len(levels)].int()]
        bins = torch.arange(N_BINS, device=levels.device)
        # Beyond either end the frequency axis is mirrored, as it is when the matcher probes another pitch.
        sources = (bins - pitch_bins.float()).abs()
        sources = torch.minimum(sources, 2 * (N_BINS - 1) - sources)
        return (power.sqrt() @ torch.relu(1 - (sources - bins[:, None]).abs())) ** 2
