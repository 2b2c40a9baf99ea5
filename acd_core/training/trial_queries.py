"""Draws the queries of trials: edited clips of a corpus, each with the place that it copies.

Scores are fitted to the outcomes of these queries, so they imitate the whole range of real use. The shares and the
other values in this file were set by hand.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from acd_core.audio import Floats
from acd_core.neural.frontend import BINS_PER_OCTAVE, FRAME_S
from acd_core.neural.verify import MAX_PITCH_BINS, PITCH_REACH_BINS
from acd_core.training import augmentation
from acd_core.training.corpus import QUIET_POWER, Corpus
from acd_core.training.randomness import BatchRandom
from acd_core.training.sampler import ANY_SOUND_EXPONENT, SPEECH_EXPONENT, Edited, Sampler

# A copy that was edited as a waveform can be cropped to at most this length.
_MAX_WAVEFORM_S = 4.1
# This share of the changes of pitch may reach a whole octave.
_FAR_SHARE = 0.15


class _Kind(IntEnum):
    UNEDITED, BURIED, EDITED = range(3)


@dataclass(frozen=True, kw_only=True)
class QueryMix:
    """The shares of queries that get each treatment."""

    # The share for each range of lengths, in seconds. None stands for a whole recording, which must be short.
    lengths_s: Mapping[tuple[float, float] | None, float]
    # Left unedited, apart from a codec's roughness.
    unedited: float
    # Buried under louder sound, at the original tempo and pitch.
    buried: float
    # Mixed with another sound, whose level over the copy's is drawn from this range.
    overlaid: float
    overlay_db: tuple[float, float] = (-18, 8)
    # Of the sounds that are mixed in, this share is mostly talk, and the rest mostly music.
    talk: float = 0.65
    # A copy in only a part of the query.
    partial: float


# As when clips are searched for in a library.
CLIPS = QueryMix(
    lengths_s={(4, 4): 0.52, (1.5, 4): 0.14, (0.4, 1.5): 0.16, (6, 14): 0.18},
    unedited=0.14,
    buried=0.12,
    overlaid=0.42,
    partial=0.25,
)
# As when music is searched for behind talk, or in a recording of a room.
FAINT_CLIPS = QueryMix(
    lengths_s={(4, 4): 0.35, (1.5, 4): 0.12, (0.7, 1.5): 0.18, (6, 12): 0.35},
    unedited=0.05,
    buried=0.45,
    overlaid=0.75,
    partial=0.15,
)
# As when samples are searched for in other music.
SAMPLES = QueryMix(
    lengths_s={(4, 4): 0.55, (6, 12): 0.45},
    unedited=0,
    buried=0.05,
    overlaid=0.9,
    overlay_db=(-5, 10),
    talk=0.4,
    partial=0.15,
)
# As when a collection of short sounds is searched for duplicates.
WHOLE_FILES = QueryMix(lengths_s={None: 0.85, (1, 4): 0.15}, unedited=0.4, buried=0, overlaid=0.12, partial=0.04)


@dataclass(frozen=True)
class Query:
    power: Floats
    recording: int
    # For each frame of the query, the frame of the recording that it plays.
    source_frames: Floats


class QueryDrawer:
    """Draws queries from the recordings of `corpus`. Whatever is mixed into them comes from `backgrounds`."""

    def __init__(self, corpus: Corpus, backgrounds: Sampler, mix: QueryMix) -> None:
        self._sampler, self._bounds = Sampler(corpus, torch.device("cpu")), corpus.bounds.tolist()
        self._backgrounds = backgrounds
        self._mix = mix

    def draw(self, rng: np.random.Generator) -> Query:
        mix, random = self._mix, BatchRandom(torch.Generator().manual_seed(int(rng.integers(2**32))), 1)
        range_s = list(mix.lengths_s)[rng.choice(len(mix.lengths_s), p=list(mix.lengths_s.values()))]
        length_s = rng.uniform(*range_s) if range_s else None
        kind = _Kind(rng.choice(len(_Kind), p=[mix.unedited, mix.buried, 1 - mix.unedited - mix.buried]))
        is_buried = kind == _Kind.BURIED
        power, recording, frames = self._audible_copy(length_s, rng, random, kind)
        if kind == _Kind.UNEDITED:
            power = augmentation.roughen(power, random.uniform(0, 4) * random.chance(0.5), random)
        elif is_buried or rng.random() < 0.9:
            gain = (
                random.gain(0, min(22, 8 + 3 * len(frames) * FRAME_S))
                if is_buried
                else random.gain(*mix.overlay_db) * random.chance(mix.overlaid)
            )
            exponent = SPEECH_EXPONENT if rng.random() < mix.talk else ANY_SOUND_EXPONENT
            overlay = self._backgrounds.overlays(len(frames), random, exponent)
            power = augmentation.mix_and_filter(power, overlay, gain, random)
        if length_s and length_s > 2 and rng.random() < mix.partial:
            power, frames = self._among_other_sound(power, frames, round(length_s / FRAME_S), rng, random)
        peak_power = random.gain(-32, -6)
        return Query((power / (power.sum(dim=2).max() + 1e-12) * peak_power)[0].numpy(), recording, frames)

    def _audible_copy(
        self, length_s: float | None, rng: np.random.Generator, random: BatchRandom, kind: _Kind
    ) -> tuple[Tensor, int, Floats]:
        """Return the power of a copy of up to `length_s`, its recording, and the recording's frames that it plays."""
        while True:
            edited = self._edited(length_s, rng, random, kind)
            own = int(edited.recordings)
            frames = edited.frames[0, :, 0] - self._bounds[own]
            kept = edited.present[0, :, 0] & (frames >= 0) & (frames < self._bounds[own + 1] - self._bounds[own])
            power = edited.power[:, kept]
            if kept.sum() > 4 and power.sum(dim=2).max() > 10 * QUIET_POWER:
                return power, own, frames[kept].numpy()

    def _edited(self, length_s: float | None, rng: np.random.Generator, random: BatchRandom, kind: _Kind) -> Edited:
        # A crop that is twice as long as the longest recording holds all of whichever one it is centred in.
        n_frames = round(length_s / FRAME_S) if length_s else 2 * int(np.diff(self._bounds).max())
        if kind == _Kind.UNEDITED:
            return self._sampler.unedited(n_frames, random)
        if kind == _Kind.BURIED:
            return self._sampler.spectrogram_edited(n_frames, random, (random.uniform(1, 1), random.uniform(0, 0)))
        if not length_s or (length_s < _MAX_WAVEFORM_S and rng.random() < 0.8):
            return self._sampler.waveform_edited(n_frames, random)
        max_pitch_bins = MAX_PITCH_BINS - 1 if rng.random() < _FAR_SHARE else PITCH_REACH_BINS
        tempo, pitch_bins = augmentation.draw_warp(random, max_pitch_bins)
        # The copy changes neither tempo nor pitch, both, only pitch, or both together as a tape does.
        choices = (
            (torch.ones_like(tempo), torch.zeros_like(pitch_bins)),
            (tempo ** (max_pitch_bins / PITCH_REACH_BINS * 0.9), pitch_bins * random.chance(0.5)),
            (torch.ones_like(tempo), pitch_bins),
            (torch.exp2(pitch_bins / BINS_PER_OCTAVE), pitch_bins),
        )
        return self._sampler.spectrogram_edited(n_frames, random, choices[rng.choice(4)], ANY_SOUND_EXPONENT)

    def _among_other_sound(
        self, power: Tensor, frames: Floats, n_frames: int, rng: np.random.Generator, random: BatchRandom
    ) -> tuple[Tensor, Floats]:
        """Keep a part of the copy, somewhere within `n_frames` of other sound."""
        n_kept = min(len(frames), round(n_frames * rng.uniform(0.35, 0.8)))
        first = rng.integers(len(frames) - n_kept + 1)
        lead = int(rng.integers(n_frames - n_kept + 1))
        around = self._backgrounds.overlays(n_frames, random, SPEECH_EXPONENT if rng.random() < 0.5 else 1.0)
        around *= power.mean() / (around.mean() + 1e-12)
        around[:, lead : lead + n_kept] = power[:, first : first + n_kept]
        return around, np.pad(frames[first : first + n_kept], (lead, n_frames - lead - n_kept), "edge")
