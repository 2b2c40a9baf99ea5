"""A query while it is being edited, and the writing of a suite of queries with its table of right answers."""

import csv
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from .sources import RATE_HZ, Pool, Source, rms

RAW_FORMAT = ("-t", "f32", "-r", RATE_HZ, "-c", 1)
# sox clips at full scale, so audio is scaled to this peak before each program sees it.
EDITING_PEAK = 0.3
# An excerpt must be at least this share of its recording's RMS level, and so many places are tried to find one.
MIN_EXCERPT_LEVEL_SHARE = 0.3
N_EXCERPT_TRIES = 20
# LAME's encoder and the MP3 decoder together put this many samples of silence before the audio.
MP3_DELAY_SAMPLES = 1105

# One row of a suite's table of right answers.
Truth = dict[str, object]


def excerpt_start(samples: np.ndarray, n_samples: int, rng: np.random.Generator) -> int:
    """Return the start of a random excerpt that is not nearly silent, or failing that, of one around the peak."""
    min_rms = MIN_EXCERPT_LEVEL_SHARE * rms(samples)
    for start in rng.integers(0, max(1, len(samples) - n_samples), N_EXCERPT_TRIES):
        if rms(samples[start : start + n_samples]) > min_rms:
            return int(start)
    return int(np.clip(np.abs(samples).argmax() - n_samples // 2, 0, max(0, len(samples) - n_samples)))


def random_source(sources: list[Source], rng: np.random.Generator) -> Source:
    return sources[rng.integers(len(sources))]


def _run_sox(*arguments: object, stdin: bytes = b"") -> np.ndarray:
    # -R seeds sox's dither, so that every run gives the same samples.
    command = ["sox", "-R", "-V1", *map(str, arguments)]
    return np.frombuffer(subprocess.run(command, input=stdin, capture_output=True, check=True).stdout, "<f4")


@dataclass
class Query:
    """Mono audio at RATE_HZ that edits change in place, with a record of how its timing and pitch have changed."""

    samples: np.ndarray
    rng: np.random.Generator
    # The recordings that background sound is cut from. None of them is a reference.
    outsiders: Pool
    is_hard: bool = False
    tempo: float = 1.0
    semitones: float = 0.0
    delay_s: float = 0.0

    def draw(self, *, easy: tuple[float, float], hard: tuple[float, float]) -> float:
        """Draw a value uniformly from the range that suits this query's difficulty."""
        return float(self.rng.uniform(*(hard if self.is_hard else easy)))

    def with_random_sign(self, value: float) -> float:
        return value * int(self.rng.choice([-1, 1]))

    def background(self, kind: str, n_samples: int | None = None) -> np.ndarray:
        """Return an excerpt of a random outsider, looped if it is too short. By default it is as long as the query."""
        n_samples = n_samples or len(self.samples)
        samples = random_source(self.outsiders[kind], self.rng).samples
        return np.resize(samples[excerpt_start(samples, n_samples, self.rng) :], n_samples)

    def overlay(self, other: np.ndarray, snr_db: float) -> None:
        """Mix in `other`, at `snr_db` under the query's own RMS level."""
        self.samples = self.samples + other * rms(self.samples) / rms(other) * 10 ** (-snr_db / 20)

    def sox(self, *effects: object) -> None:
        self.samples = _run_sox(*RAW_FORMAT, "-", *RAW_FORMAT, "-", *effects, stdin=self._with_headroom().tobytes())

    def rubberband(self, *options: object) -> None:
        with tempfile.TemporaryDirectory() as folder:
            before, after = Path(folder, "before.wav"), Path(folder, "after.wav")
            soundfile.write(before, self._with_headroom(), RATE_HZ, subtype="FLOAT")
            subprocess.run(["rubberband", "-q", *map(str, options), before, after], check=True, capture_output=True)
            self.samples = soundfile.read(after, dtype="float32")[0]

    def change_speed(self, semitones: float) -> None:
        """Play the audio faster or slower as a tape would, so that tempo and pitch change together."""
        self.semitones = semitones
        self.tempo = 2 ** (semitones / 12)
        self.sox("speed", self.tempo, "rate", RATE_HZ)

    def reencode(self, codec: str, compression: int | None, rate_hz: int) -> None:
        """Encode and decode with sox. `compression` is sox's -C: kbps for MP3, and a quality for Vorbis."""
        options = [] if compression is None else ["-C", compression]
        with tempfile.TemporaryDirectory() as folder:
            encoded = Path(folder, f"encoded.{codec}")
            _run_sox(*RAW_FORMAT, "-", *options, "-r", rate_hz, encoded, stdin=self._with_headroom().tobytes())
            self.samples = _run_sox(encoded, *RAW_FORMAT, "-")
        if codec == "mp3":
            self.delay_s = MP3_DELAY_SAMPLES / rate_hz

    def truth(
        self,
        source: Source,
        kind: str,
        edits: list[str],
        *,
        query_span_s: tuple[float, float],
        reference_span_s: tuple[float, float],
    ) -> Truth:
        """Return the right answer for this query: which part of it is which part of `source`."""
        return {
            "reference": source.name,
            "kind": kind,
            "query_start": round(query_span_s[0], 3),
            "query_end": round(query_span_s[1], 3),
            "reference_start": round(reference_span_s[0], 3),
            "reference_end": round(reference_span_s[1], 3),
            "tempo": round(self.tempo, 4),
            "semitones": round(self.semitones, 2),
            "edits": " ".join(edits),
        }

    def _with_headroom(self) -> np.ndarray:
        return (self.samples * EDITING_PEAK / (np.abs(self.samples).max() + 1e-9)).astype("<f4")


def write_suite(
    folder: Path, name: str, is_copy: list[bool], make: Callable[[int], tuple[np.ndarray, Truth]], n_jobs: int | None
) -> None:
    """Write queries/NAME/ and NAME.csv in `folder`. `make` returns the audio and the truth for a query's number."""
    queries = folder / "queries" / name
    queries.mkdir(parents=True)

    def write(number: int) -> Truth:
        samples, truth = make(number)
        stem = f"q{number:04}"
        soundfile.write(queries / f"{stem}.wav", samples, RATE_HZ)
        return {"query": stem, "is_copy": int(is_copy[number]), **truth}

    with ThreadPoolExecutor(n_jobs) as threads:
        rows = list(threads.map(write, range(len(is_copy))))
    with (folder / f"{name}.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
