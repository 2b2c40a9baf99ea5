"""Makes a series of episodes from real speech and music, with recurring segments planted in it."""

import json
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path

import numpy as np
import soundfile
import soxr
from yardstick.sources import rms

RATE_HZ = 22_050
LEVEL = 0.06
# There are only a few hours of speech, so each line is used at each of these speeds, both forwards and backwards.
SPEEDS = (1.0, 0.93, 1.07, 0.86, 1.15, 0.8, 1.24)
# This share of the airings of music are talked over, by a voice that is from 0 to 10 dB louder.
TALKED_OVER_SHARE = 0.25
JINGLE_LENGTHS_S = (5.5, 6, 8)
# An advert airs within this many episodes, as in a campaign.
CAMPAIGN_EPISODES = 12


@dataclass(frozen=True)
class Segment:
    name: str
    samples: np.ndarray
    is_music: bool = False


def load(path: Path) -> np.ndarray:
    samples, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    return at_level(soxr.resample(samples.mean(axis=1), rate_hz, RATE_HZ))


def at_level(samples: np.ndarray, gain_db: float = 0) -> np.ndarray:
    return samples * np.float32(LEVEL * 10 ** (gain_db / 20) / rms(samples))


class Talk:
    """Gives speech that never recurs. Any line that the files hold twice is used once."""

    def __init__(self, paths: list[Path], rng: np.random.Generator) -> None:
        by_length = {len(line): line for line in map(load, paths) if len(line) > RATE_HZ}
        self._lines = self._variants(list(by_length.values()), rng)

    def _variants(self, lines: list[np.ndarray], rng: np.random.Generator) -> Iterator[np.ndarray]:
        variants = list(product(range(len(lines)), SPEEDS, (1, -1)))
        for place in rng.permutation(len(variants)):
            number, speed, direction = variants[place]
            yield soxr.resample(lines[number][::direction].copy(), RATE_HZ * speed, RATE_HZ, "LQ")

    def take(self, length_s: float) -> np.ndarray:
        parts = [np.zeros(0, np.float32)]
        while sum(map(len, parts)) < round(length_s * RATE_HZ):
            parts.append(next(self._lines))
        return np.concatenate(parts)[: round(length_s * RATE_HZ)]


class Series:
    def __init__(self, speech: list[Path], music: list[Path], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._talk = Talk(speech, self._rng)
        tracks = [path for path in music if soundfile.info(path).duration > 60]
        # A track gives one segment at most, since its other passages may be copies of that one.
        self._tracks = [tracks[number] for number in self._rng.permutation(len(tracks))]

    def write(self, folder: Path, n_episodes: int, length_s: float, songs: list[Path]) -> None:
        """Write the episodes as MP3s, and beside them truth.json. Each of the `songs` is played once."""
        folder.mkdir(parents=True)
        intro, outro = self._music("intro", 12), self._music("outro", 20)
        jingles = [self._music(f"jingle {number}", each) for number, each in enumerate(JINGLE_LENGTHS_S)]
        adverts = self._schedule_adverts(n_episodes)
        truth = []
        with ThreadPoolExecutor(1) as encoder:
            encoding = encoder.submit(list)
            for number, own in enumerate(adverts):
                breaks = [own[::2], own[1::2], *([jingles[each]] for each in self._rng.integers(len(jingles), size=3))]
                if number % 5 == 0:
                    breaks += [[Segment(f"notice {number}", self._talk.take(8))]] * 2
                breaks += [[Segment("", load(song))] for song in songs[number::n_episodes]]
                middle = [breaks[place] for place in self._rng.permutation(len(breaks))]
                samples, airings = self._episode([[intro], *middle, [outro]], length_s)
                path = folder / f"{number:03}.mp3"
                truth += [{"file": path.name, **airing} for airing in airings]
                encoding.result()
                encoding = encoder.submit(_encode, samples, path)
        folder.with_name("truth.json").write_text(json.dumps(truth, indent=1))

    def _music(self, name: str, length_s: float) -> Segment:
        track, n_samples = load(self._tracks.pop()), round(length_s * RATE_HZ)
        start = int(self._rng.uniform(0.2, 0.7) * (len(track) - n_samples))
        return Segment(name, at_level(track[start : start + n_samples]), is_music=True)

    def _schedule_adverts(self, n_episodes: int) -> list[list[Segment]]:
        """Return each episode's adverts. They are music, a voice over music, or a voice alone."""
        adverts: list[list[Segment]] = [[] for _ in range(n_episodes)]
        for number, kind in zip(range(n_episodes), cycle(("music", "both", "voice"))):
            name, length_s = f"advert {number}", float(self._rng.choice([15, 30]))
            if kind == "voice" or not self._tracks:
                advert = Segment(name, self._talk.take(length_s))
            else:
                advert = self._music(name, length_s)
                if kind == "both":
                    advert = Segment(name, at_level(0.4 * advert.samples + self._talk.take(length_s)))
            for episode in (number + self._rng.integers(CAMPAIGN_EPISODES, size=self._rng.integers(2, 8))) % n_episodes:
                adverts[episode].insert(self._rng.integers(len(adverts[episode]) + 1), advert)
        return adverts

    def _episode(self, breaks: list[list[Segment]], length_s: float) -> tuple[np.ndarray, list[dict]]:
        """Put talk between the breaks, in each of which the segments follow one another directly."""
        talk_s = length_s - sum(len(segment.samples) for each in breaks for segment in each) / RATE_HZ
        talks_s = [*self._rng.dirichlet(np.full(len(breaks) - 1, 4)) * talk_s, 0]
        parts, airings = [], []
        for segments, then_s in zip(breaks, talks_s, strict=True):
            for segment in segments:
                samples = at_level(segment.samples, self._rng.uniform(-4, 4))
                start_s, own_s = sum(map(len, parts)) / RATE_HZ, len(samples) / RATE_HZ
                airing = {"segment": segment.name, "start": start_s, "end": start_s + own_s, "voice_db": None}
                if segment.is_music and self._rng.random() < TALKED_OVER_SHARE:
                    airing["voice_db"] = self._rng.uniform(0, 10)
                    samples = at_level(segment.samples, -airing["voice_db"]) + at_level(self._talk.take(own_s))
                parts.append(samples)
                airings += [airing] if segment.name else []
            parts.append(self._talk.take(then_s))
        return np.concatenate(parts), airings


def _encode(samples: np.ndarray, path: Path) -> None:
    command = f"ffmpeg -v error -f f32le -ar {RATE_HZ} -ac 1 -i - -b:a 48k -compression_level 9".split()
    subprocess.run([*command, path], input=samples.astype(np.float32).tobytes(), check=True)
