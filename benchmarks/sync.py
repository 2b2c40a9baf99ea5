"""Measures `acd sync` on a camera against a recorder and on a dub, beside audalign and audio-offset-finder."""

import argparse
import json
import subprocess
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
import soxr
from episodes import RATE_HZ, Talk, at_level, load
from measure import ACD, run
from repeats import SPEECH_PACKAGES, packaged
from scipy.signal import butter, correlate, fftconvolve, sosfilt
from yardstick.sources import MUSIC_PACKAGES

FILE_RATE_HZ = 48_000
OFFSET_S, DRIFT_PPM = 12.3456, 50
PAL_TEMPO = 25 / (24_000 / 1001)
FRAME_S = 1001 / 24_000
# The film loses one of these numbers of frames, in turn, about once a minute.
DROPPED_FRAMES = (2, 3, 2, 12, 2, 48)
# Each prints B's time less A's.
PEERS = {
    "audio-offset-finder": (
        "import sys; from audio_offset_finder.audio_offset_finder import find_offset_between_files as find;"
        "print(find(sys.argv[2], sys.argv[1])['time_offset'])"
    ),
    "audalign": (
        "import os, sys, audalign; a, b = sys.argv[1:];"
        "shifts = audalign.align_files(a, b, recognizer=audalign.CorrelationRecognizer());"
        "print(shifts[os.path.basename(a)] - shifts[os.path.basename(b)])"
    ),
}


def encode(samples: np.ndarray, rate_hz: float, path: Path, *options: str) -> None:
    """Save mono samples as stereo, which is what cameras and films have."""
    resampled = soxr.resample(samples.astype(np.float32), rate_hz, FILE_RATE_HZ)
    command = f"ffmpeg -v error -y -f f32le -ar {FILE_RATE_HZ} -ac 1 -i - -ac 2".split()
    subprocess.run([*command, *options, path], input=resampled.tobytes(), check=True)


def make_camera(folder: Path, talk: Talk, length_s: float, rng: np.random.Generator) -> None:
    """The camera is across a room: its echoes are as loud as the direct sound, and it has noise 20 dB down."""
    speech = talk.take(length_s + 2 * OFFSET_S)
    encode(speech, RATE_HZ, folder / "recorder.flac", "-sample_fmt", "s16")
    times_s = np.arange(RATE_HZ // 2) / RATE_HZ
    room = rng.normal(size=len(times_s)) * np.exp(-times_s * 14) * (times_s > 0.004)
    room = room / np.linalg.norm(room) + (times_s == 0)
    heard = fftconvolve(speech[round(OFFSET_S * RATE_HZ) :], room.astype(np.float32))[: round(length_s * RATE_HZ)]
    heard = at_level(sosfilt(butter(2, 120, "high", fs=RATE_HZ, output="sos"), heard))
    heard += at_level(rng.normal(size=len(heard)), -20)
    encode(heard, RATE_HZ * (1 + DRIFT_PPM / 1e6), folder / "camera.m4a", "-b:a", "128k", "-aac_coder", "fast")


def make_dub(folder: Path, talk: Talk, length_s: float, rng: np.random.Generator) -> None:
    """The film and the dub have different voices, 6 dB over the same music."""
    tracks = [path for path in packaged(MUSIC_PACKAGES) if soundfile.info(path).duration > 60]
    excerpts = [load(path)[10 * RATE_HZ : 50 * RATE_HZ] for path in rng.permutation(tracks)[: int(length_s / 40) + 1]]
    music = np.concatenate([at_level(excerpt, -6) for excerpt in excerpts])[: round(length_s * RATE_HZ)]
    encode(music + talk.take(length_s), RATE_HZ, folder / "film.m4a", "-b:a", "128k", "-aac_coder", "fast")
    starts_s = np.arange(60, length_s - 30, 60) + rng.uniform(-20, 20, int(length_s / 60) - 1)
    drops = [(start_s, DROPPED_FRAMES[n % len(DROPPED_FRAMES)] * FRAME_S) for n, start_s in enumerate(starts_s)]
    is_kept = np.ones(len(music), bool)
    for start_s, dropped_s in drops:
        is_kept[round(start_s * RATE_HZ) : round((start_s + dropped_s) * RATE_HZ)] = False
    dub = (music + talk.take(length_s))[is_kept]
    encode(dub, RATE_HZ * PAL_TEMPO, folder / "dub.ac3", "-b:a", "192k")
    encode(dub, RATE_HZ, folder / "stretched.ac3", "-b:a", "192k", "-af", f"atempo={PAL_TEMPO}")
    (folder / "drops.json").write_text(json.dumps(drops))


def pieces_of(a: Path, b: Path) -> list[dict]:
    return list(map(json.loads, subprocess.check_output([*ACD, "sync", a, b, "--format", "jsonl"]).splitlines()))


def treble_of(path: Path, filters: str) -> np.ndarray:
    """Return the steps between a file's samples at 8 kHz, whose correlation has a sharper peak than the samples'."""
    command = ["ffmpeg", "-v", "error", "-i", path, "-af", filters, "-ac", "1", "-ar", "8000", "-f", "f32le", "-"]
    return np.diff(np.frombuffer(subprocess.check_output(command), np.float32))


def worst_lag_ms(a: Path, b: Path) -> float:
    """Apply the filter, and measure what is left with a plain correlation of each 10 s."""
    script = subprocess.check_output([*ACD, "sync", a, b, "--format", "filter"], text=True)
    laid, wanted = treble_of(a, script), treble_of(b, "anull")
    stretches = [slice(start_s * 8000, (start_s + 10) * 8000) for start_s in range(13, 600, 10)]
    lags = [np.abs(correlate(laid[each], wanted[each], "same")).argmax() - 5 * 8000 for each in stretches]
    return float(np.abs(lags).max() / 8)


def report_dub(folder: Path, name: str) -> None:
    pieces, drops = pieces_of(folder / name, folder / "film.m4a"), json.loads((folder / "drops.json").read_text())
    jumps = [(before["b_end"], after["b_start"] - before["b_end"]) for before, after in pairwise(pieces)]
    errors_s = [
        abs(at_s - start_s)
        for start_s, dropped_s in drops
        for at_s, jump_s in jumps
        if abs(at_s - start_s) < 2 and abs(jump_s - dropped_s) < FRAME_S / 2
    ]
    print(f"{name}: {len(errors_s)} of {len(drops)} drops found, and {len(jumps) - len(errors_s)} other jumps")
    print(f"  placed within {median(errors_s):.2f} s at the median, and {max(errors_s):.2f} s at worst")


def report_cost(a: Path, b: Path) -> None:
    """Decoding is timed as ffmpeg does it, to nowhere, and as acd's own decoder does."""
    reading = (
        "import sys; from acd_core.excerpts import read_mono;"
        "[None for path in sys.argv[1:] for part in read_mono(path, 8000)]"
    )
    costs = []
    for _ in range(3):
        one, other = (run("ffmpeg", "-i", path, "-f", "null", "-") for path in (a, b))
        costs.append((run(*ACD, "sync", a, b), one + other, run(ACD[0], "-c", reading, a, b)))
    print(f"an hour: {median(own.wall_s for own, _, _ in costs):.1f} s, {costs[0][0].private_mb:.0f} MB")
    for number, decoder in enumerate(("ffmpeg", "acd"), 1):
        cpu, wall = (
            median(getattr(each[0], time) / getattr(each[number], time) for each in costs)
            for time in ("cpu_s", "wall_s")
        )
        print(f"  as a multiple of decoding both with {decoder}: {cpu:.2f} in CPU time, {wall:.2f} by the clock")


def report_peers(python: Path, short: Path) -> None:
    """A peer gives one offset. Its error is the worst over the whole of A, and acd's time is given beside its own."""
    offset_s = round(OFFSET_S * RATE_HZ) / RATE_HZ
    drops_s = sum(dropped_s for _, dropped_s in json.loads((short / "drops.json").read_text()))
    cases = {
        ("camera.m4a", "recorder.flac"): (offset_s, offset_s + 600 * DRIFT_PPM / 1e6),
        ("dub.ac3", "film.m4a"): (0, 600 - (600 - drops_s) / PAL_TEMPO),
    }
    for names, true_offsets_s in cases.items():
        a, b = (short / name for name in names)
        own = run(*ACD, "sync", a, b)
        print(f"{a.name}: acd takes {own.wall_s:.1f} s and {own.private_mb:.0f} MB")
        for peer, program in PEERS.items():
            cost = run(python, "-c", program, a, b, out=short / "peer.txt")
            found_s = float((short / "peer.txt").read_text().split()[-1])
            start_ms, end_ms = (1000 * abs(found_s - each) for each in true_offsets_s)
            errors = f"{start_ms:,.1f} ms out at the start and {end_ms:,.1f} at the end"
            print(f"  {peer}: {errors}; {cost.wall_s:.1f} s and {cost.private_mb:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="gets the audio, which later runs reuse")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="a Python that has both peers installed")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    short, long = arguments.work / "ten-minutes", arguments.work / "an-hour"
    if not long.exists():
        rng = np.random.default_rng(arguments.seed)
        talk = Talk(packaged(SPEECH_PACKAGES), rng)
        short.mkdir(parents=True)
        make_camera(short, talk, 600, rng)
        make_dub(short, talk, 600, rng)
        long.mkdir()
        make_camera(long, talk, 3600, rng)

    camera, recorder = short / "camera.m4a", short / "recorder.flac"
    for piece in pieces_of(camera, recorder):
        error_ms = 1000 * (piece["offset"] - piece["a_start"] * DRIFT_PPM / 1e6 - round(OFFSET_S * RATE_HZ) / RATE_HZ)
        print(f"camera: the offset is {error_ms:+.2f} ms out, and the drift {piece['drift_ppm'] - DRIFT_PPM:+.2f} ppm")
    print(f"  after the filter, it is at most {worst_lag_ms(camera, recorder):.2f} ms out")
    report_dub(short, "dub.ac3")
    report_dub(short, "stretched.ac3")
    report_cost(long / "camera.m4a", long / "recorder.flac")
    if arguments.peers:
        report_peers(arguments.peers, short)


if __name__ == "__main__":
    main()
