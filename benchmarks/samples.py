"""Cuts short samples from the yardstick's references, and looks for their re-encodes and subtle edits."""

import argparse
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from search import add_yardstick_argument

import acd_core

LENGTHS_S = (0.3, 0.5, 1.0, 2.0, 4.0)
# The end of each version's file name, and ffmpeg's options that make it.
COPIES = {
    "exact.flac": "",
    "mp3.mp3": "-b:a 128k",
    "aac.m4a": "-b:a 128k",
    "opus.opus": "-b:a 96k",
    "vorbis.ogg": "-c:a libvorbis -q:a 4",
    "quiet.wav": "-af volume=-9dB -ar 48000",
}
EDITS = {
    "eq.flac": "-af equalizer=f=1000:t=o:w=1:g=3",
    "notch.flac": "-af equalizer=f=3000:t=q:w=4:g=-4",
    "bass.flac": "-af bass=g=4:f=200",
    "treble.flac": "-af treble=g=-3",
    "room.flac": "-af aecho=1:0.9:29|47|71:0.2|0.15|0.1",
    "speed.flac": "-af aresample=44100,asetrate=44100*1.03",
    "compressed.flac": "-af acompressor=threshold=0.03:ratio=4",
}


def cut(source: Path, length_s: float, target: Path) -> None:
    """Keep the sharpest attack and what follows, faded out, as a sample pack would."""
    audio, rate_hz = soundfile.read(source, frames=44_100 * 40, always_2d=True)
    step, length = rate_hz // 50, round(length_s * rate_hz)
    levels = np.abs(audio[: (len(audio) - length) // step * step]).reshape(-1, step * audio.shape[1]).mean(axis=1)
    sample = audio[np.diff(levels, prepend=0).argmax() * step :][:length]
    sample = sample * np.minimum(1, np.linspace(10, 0, length))[:, None]
    soundfile.write(target, sample * 0.7 / np.abs(sample).max(), rate_hz)


def build(yardstick: Path, originals: Path, copies: Path, count: int) -> None:
    """Cut `count` samples of each length from each of four collections, and make every version of each."""
    originals.mkdir(parents=True)
    copies.mkdir()
    for origin in ("*music--*", "fillets*", "sonic*", "fold3*"):
        paths = np.random.default_rng(0).permutation(sorted(yardstick.glob(f"references/{origin}"))).tolist()
        for length_s in sorted(LENGTHS_S * count, reverse=True):
            if path := next((path for path in paths if soundfile.info(path).duration > length_s + 0.2), None):
                paths.remove(path)
                cut(path, length_s, original := originals / f"{length_s}_{path.stem}.wav")
                outputs = [
                    word
                    for end, options in (COPIES | EDITS).items()
                    for word in (*options.split(), copies / f"{original.stem}@{end}")
                ]
                subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", original, *outputs], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("work", type=Path, help="where the samples are made, or found from an earlier run")
    parser.add_argument("--each", type=int, default=5, help="how many of each length, from each of four origins")
    arguments = parser.parse_args()
    originals, copies = arguments.work / "originals", arguments.work / "copies"
    if not copies.exists():
        build(arguments.yardstick, originals, copies, arguments.each)

    counts: Counter[tuple[str, str]] = Counter()
    with acd_core.Library.temporary() as library:
        library.add(originals)
        matches = {(Path(match.query).name, Path(match.reference).stem): match for match in library.match(copies)}
    for path in copies.iterdir():
        name, _, version = path.name.rpartition("@")
        length = name.split("_")[0]
        match = matches.pop((path.name, name), None)
        kind = match.kind if match else None
        if version in COPIES:
            right = "exact" if version == "exact.flac" else "near-exact"
            tags = {"copies": True, "found": match, "kind right": kind == right}
        else:
            tags = {"edits": True, "edits found": match, "as unedited": kind in ("exact", "near-exact")}
        counts.update((length, tag) for tag, holds in tags.items() if holds)
    # The matches that are left are with another sample.
    counts.update((query.split("_")[0], "false") for query, _ in matches)
    columns = ("copies", "found", "kind right", "edits", "edits found", "as unedited", "false")
    print("seconds", *(f"{column:>11}" for column in columns))
    for length_s in LENGTHS_S:
        print(f"{length_s:7}", *(f"{counts[str(length_s), column]:11}" for column in columns))


if __name__ == "__main__":
    main()
