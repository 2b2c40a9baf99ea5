"""Makes families of sounds that share a voice, an instrument, a room or a hum, and of which none copies another.

They are the hard negatives that the scorer learns from. All members of a family draw the same numbers from `shared`,
and each draws its own from `own`. The ranges of the draws were set by hand.
"""

import io
import struct
import subprocess
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from decoys import Rng, coloured, decoy, drum
from related import coherence
from scipy import signal

from acd_core.audio import Doubles, Floats
from acd_core.edits.ffmpeg import through_codec
from acd_core.excerpts import excerpts, read_mono
from acd_core.neural.frontend import FRAME_S
from acd_core.training.corpus import Corpus, Recording, quantise
from acd_core.training.reading import RATE_HZ, edited_copies, power_of

# Gives the member of a family with a certain number.
type Members = Callable[[int, Rng, Rng], Doubles]

# A real voice makes a family of this size. Synthetic sounds vary less, so their families are smaller and more numerous.
N_SPOKEN, N_SYNTHETIC, N_ASSORTED = 150, 48, 200
N_PIECES, MAX_PIECES_PER_FILE = 400, 12
MAX_MEMBER_S = 4
# This share of the members gets a copy that is edited as a waveform.
COPIED_SHARE = 0.55
# Two strikes of one drum are partly in phase. Those that agree better than this may be one recording.
MAX_STRIKE_COHERENCE = 0.65
ESPEAK_VOICES = ("de", "en-us", "es", "fi", "fr", "it", "nl", "pl", "sv", "tr")


class Family(NamedTuple):
    # Each member, in mono at RATE_HZ.
    sounds: list[Floats]
    # Files of the corpus may truly share audio, such as one take of a word. Other members never do.
    is_recorded: bool


def package_of(name: str) -> str:
    """Return the package that a file of the corpus comes from. corpus.py links each under audio/PACKAGE/."""
    return name.partition("/audio/")[2].partition("/")[0]


def assorted(corpus: Corpus, rng: Rng) -> Family:
    """Return clips of files from all over the corpus. They are no more alike than those of most libraries."""
    sounds, weights = [], np.sqrt(np.diff(corpus.bounds))
    for name in rng.choice(corpus.names, N_ASSORTED, replace=False, p=weights / weights.sum()):
        length_s = rng.choice([MAX_MEMBER_S, rng.uniform(1, MAX_MEMBER_S)])
        first, later = excerpts(name, [(0, length_s), (12, 12 + length_s)], RATE_HZ)
        if (clip := later if len(later) == len(first) else first).any():
            sounds.append(clip / np.abs(clip).max() / 2)
    return Family(sounds, is_recorded=True)


class Families:
    """Makes families by synthesis, from a real drum kit's SoundFont, and from a corpus that holds no duplicates."""

    def __init__(self, corpus: Corpus, drum_kit: Path) -> None:
        by_package = defaultdict(list)
        for name, n_frames in zip(corpus.names.tolist(), np.diff(corpus.bounds), strict=True):
            if n_frames * FRAME_S < 15:
                by_package[package_of(name)].append(name)
        self._large_folders = [names for names in by_package.values() if len(names) >= N_SPOKEN]
        # Telephone prompts repeat words more than any other audio does, and field recordings repeat noises.
        favoured = [names for package, names in by_package.items() if package.startswith(("asterisk", "esc10"))]
        self._folders_to_cut = [names for names in [*by_package.values(), *favoured * 3] if len(names) >= 50]
        self._instruments = by_package["lmms-common"]
        self._strikes = _distinct(_samples_of(drum_kit))

    def corpus(self, seed: int, number: int) -> Corpus:
        """Return the spectrograms of a family, with copies that are edited as waveforms."""
        rng = np.random.default_rng([seed, number, 0, 0])
        return Corpus.join(
            _recording(f"{number}/{n}", each, rng) for n, each in enumerate(self.make(seed, number).sounds)
        )

    def make(self, seed: int, number: int) -> Family:
        rng = np.random.default_rng([seed, number])
        voices = [self._recorded] * 2 + [_spoken_by_machine] + [self._cut_up] * 3
        instruments = [self._played] * 2 + [self._struck] * 2
        sources = voices + instruments + [partial(_synthesised, make) for make in (decoy, drum)] * 3
        source = sources[number % len(sources)]
        members, size = source(rng)
        setting = rng.choice(
            [_dry, _in_room, _over_hum, _on_telephone],
            p=[0.3, 0.4, 0.15, 0.15] if source in voices else [0.7, 0.22, 0.08, 0],
        )
        sounds = []
        for member in range(size):
            own, shared = np.random.default_rng([seed, number, member]), deepcopy(rng)
            samples = members(member, deepcopy(rng), own)[: MAX_MEMBER_S * RATE_HZ]
            samples = setting(samples / (samples.std() + 1e-9), shared.spawn(1)[0], own)
            sounds.append((samples / (np.abs(samples).max() + 1e-9) / 2).astype(np.float32))
        return Family(sounds, is_recorded=source in (self._recorded, self._cut_up))

    def _recorded(self, rng: Rng) -> tuple[Members, int]:
        """Take neighbouring files of one package, which are mostly lines by one speaker."""
        names = self._large_folders[rng.integers(len(self._large_folders))]
        first = rng.integers(len(names) - N_SPOKEN + 1)
        order = rng.permutation(N_SPOKEN)
        return (lambda member, *_: _read(names[first + order[member]])), N_SPOKEN

    def _cut_up(self, rng: Rng) -> tuple[Members, int]:
        """Cut neighbouring files into brief pieces, among which a word, a note or a bark often comes again."""
        names = self._folders_to_cut[rng.integers(len(self._folders_to_cut))]
        piece_samples, pieces = np.exp(rng.uniform(np.log(0.5), np.log(1.6))) * RATE_HZ, []
        for name in np.roll(names, rng.integers(len(names))):
            samples = _read(name)
            parts = np.array_split(samples, max(1, int(len(samples) / piece_samples)))
            pieces += [part for part in parts[:MAX_PIECES_PER_FILE] if part.std() > samples.std() / 3]
            if len(pieces) >= N_PIECES:
                break
        return (lambda member, *_: pieces[member]), min(len(pieces), N_PIECES)

    def _struck(self, rng: Rng) -> tuple[Members, int]:
        """Take the strikes of a real kit, five for each drum. Playing them all at another speed makes another kit."""
        rate_hz = RATE_HZ * 2 ** rng.uniform(-0.7, 0.7)
        strikes = [soxr.resample(*self._strikes[number], rate_hz) for number in rng.permutation(len(self._strikes))]
        return (lambda member, *_: strikes[member]), len(strikes)

    def _played(self, rng: Rng) -> tuple[Members, int]:
        """Play other notes on one sampled instrument, or other patterns on one drum kit, at one tempo."""
        kit = [_read(name) for name in rng.choice(self._instruments, rng.choice([1, 1, 4]))]
        return (lambda _, shared, own: _phrase(kit, shared, own)), 2 * N_SYNTHETIC


def _samples_of(font: Path) -> list[tuple[Doubles, int]]:
    """Return each recording in a SoundFont with its rate. Of a stereo pair, only the left channel is taken."""
    content = font.read_bytes()
    data, headers = (
        content[at + 8 :][: int.from_bytes(content[at + 4 : at + 8], "little")]
        for at in (content.index(b"smpl"), content.rindex(b"shdr"))
    )
    samples = np.frombuffer(data, "<i2")
    # The last header only marks the end. Type 2 is the right channel.
    *listed, _ = struct.iter_unpack("<20x2I8xI4xH", headers)
    return [(samples[start:stop] / 2**15, rate_hz) for start, stop, rate_hz, kind in listed if kind != 2]


def _distinct(strikes: Sequence[tuple[Doubles, int]]) -> list[tuple[Doubles, int]]:
    """Leave out the strikes that repeat one of the last few. A kit reuses some recordings at other levels."""
    kept: list[tuple[Doubles, int]] = []
    for samples, rate_hz in strikes:
        if all(
            coherence(samples[:rate_hz], other[:rate_hz], rate_hz) < MAX_STRIKE_COHERENCE for other, _ in kept[-10:]
        ):
            kept.append((samples, rate_hz))
    return kept


def _read(name: str) -> Doubles:
    return np.concatenate(list(read_mono(name, RATE_HZ))).astype(float)


def _recording(name: str, samples: Floats, rng: Rng) -> Recording:
    """Unlike a recording of the corpus, this one keeps its quiet tail."""
    power = power_of(samples, RATE_HZ)
    peak = power.sum(axis=1).max() + 1e-12
    return Recording(name, quantise(power / peak), edited_copies(samples, peak, int(rng.random() < COPIED_SHARE), rng))


def _synthesised(make: Callable[[Rng, Rng], Doubles], rng: Rng) -> tuple[Members, int]:
    return (lambda _, shared, own: make(shared, own)), N_SYNTHETIC


def _spoken_by_machine(rng: Rng) -> tuple[Members, int]:
    options = [
        "-v",
        f"{rng.choice(ESPEAK_VOICES)}+{rng.choice(['m1', 'm3', 'f2', 'f4'])}",
        "-s",
        rng.integers(130, 200),
    ]

    def say(_: int, shared: Rng, own: Rng) -> Doubles:
        shape = shared.integers(2, 7), shared.integers(2, 4)
        syllables = np.char.add(own.choice(list("bdfgklmnprstv"), shape), own.choice(list("aeiou"), shape))
        wave = subprocess.check_output(["espeak-ng", *map(str, options), "--stdout", " ".join(map("".join, syllables))])
        return soxr.resample(*soundfile.read(io.BytesIO(wave)), RATE_HZ)

    return say, N_SPOKEN


def _phrase(kit: Sequence[Doubles], shared: Rng, own: Rng) -> Doubles:
    n_beats, beat_samples = shared.integers(7, 17), round(shared.uniform(0.14, 0.36) * RATE_HZ)
    scale = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16][: shared.integers(6, 11)]) - shared.integers(9)
    note_samples = round(beat_samples * shared.choice([1.3, 2, 4]))
    phrase = np.zeros(n_beats * beat_samples + note_samples)

    @cache
    def note(instrument: int, semitones: int) -> Doubles:
        sample = kit[instrument]
        played = np.interp(np.arange(note_samples) * 2 ** (semitones / 12), np.arange(len(sample)), sample, right=0)
        return played / (played.std() + 1e-9) * np.linspace(4, 0, note_samples).clip(max=1)

    for beat in range(n_beats):
        struck = [(0, own.choice(scale))] if len(kit) == 1 else [(n, 0) for n in np.flatnonzero(own.random(4) < 0.4)]
        for each in struck:
            phrase[beat * beat_samples :][:note_samples] += own.uniform(0.4, 1) * note(*each)
    return phrase


def _dry(samples: Doubles, shared: Rng, own: Rng) -> Doubles:
    return samples


def _on_telephone(samples: Doubles, shared: Rng, own: Rng) -> Doubles:
    narrow = soxr.resample(samples / np.abs(samples).max() / 2, RATE_HZ, 8000).astype(np.float32)
    return soxr.resample(through_codec(narrow, 8000, "opus", shared.uniform(8, 20)), 8000, RATE_HZ).astype(float)


def _in_room(samples: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Add the room's tail. In half of the families the sound is first cut short, and the cut then rings in the room."""
    samples = samples[: round(shared.choice([MAX_MEMBER_S, shared.uniform(0.6, 2)]) * RATE_HZ)]
    decay_s = np.exp(shared.uniform(np.log(0.4), np.log(5)))
    times_s = np.arange(round(min(decay_s, 2.5) * shared.uniform(0.7, 1.2) * RATE_HZ)) / RATE_HZ
    response = shared.choice([_diffuse, _combed, _combed, _echoing])(times_s, shared) * 1e-3 ** (times_s / decay_s)
    response *= 10 ** (shared.uniform(-12, 10) / 20) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response)


def _diffuse(times_s: Doubles, shared: Rng) -> Doubles:
    return coloured(shared.standard_normal(len(times_s)), shared)


def _combed(times_s: Doubles, shared: Rng) -> Doubles:
    """Return a few regular trains of reflections that are smeared a little, as in a digital reverberator."""
    trains = np.zeros(len(times_s))
    for gap_s in shared.uniform(1, 1.5, shared.integers(2, 9)) * shared.uniform(0.012, 0.04):
        trains[:: round(gap_s * RATE_HZ)][1:] += 1
    smear = (
        shared.standard_normal(800) * (shared.random(800) < 0.02) * np.exp(-np.arange(800) / shared.uniform(30, 300))
    )
    smear[0] = 1
    return signal.fftconvolve(trains, smear)[: len(times_s)]


def _echoing(times_s: Doubles, shared: Rng) -> Doubles:
    echoes = np.zeros(len(times_s))
    echoes[:: round(shared.uniform(0.03, 0.25) * RATE_HZ)] = 1
    return echoes + 0.005 * _diffuse(times_s, shared)


def _over_hum(samples: Doubles, shared: Rng, own: Rng) -> Doubles:
    """Add pauses, and a hum, a buzz or a beat that repeats exactly throughout."""
    period_samples = round(RATE_HZ / shared.choice([50, 60, 100, 120, shared.uniform(20, 200), shared.uniform(2, 12)]))
    envelope = np.exp(-np.arange(period_samples) / period_samples * shared.choice([0, 0, 10]))
    cycle = coloured(shared.standard_normal(period_samples), shared) * envelope
    paused = np.pad(samples, (own.uniform(0, shared.uniform(0.2, 1.5), 2) * RATE_HZ).astype(int))
    hum = np.resize(np.roll(cycle, own.integers(period_samples)), len(paused)) / cycle.std()
    hiss = 10 ** (shared.uniform(-50, -10) / 20) * own.standard_normal(len(paused))
    return paused + 10 ** (shared.uniform(-35, -5) / 20) * (hum + hiss)
