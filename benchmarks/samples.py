"""Cuts short samples from the yardstick's references, and looks for their exact and re-encoded copies among them all."""

import argparse
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

import acd_core

LENGTHS_S = (0.3, 0.5, 1.0, 2.0)
COPIES = {
    "exact.flac": "",
    "mp3.mp3": "-b:a 128k",
    "aac.m4a": "-b:a 128k",
    "opus.opus": "-b:a 96k",
    "vorbis.ogg": "-c:a libvorbis -q:a 4",
    "quiet.wav": "-af volume=-9dB -ar 48000",
}


def cut(source: Path, length_s: float, target: Path) -> None:
    """Keep the sharpest attack and what follows, faded out, as a sample pack would."""
    audio, rate_hz = soundfile.read(source, frames=44_100 * 40, always_2d=True)
    step, length = rate_hz // 50, round(length_s * rate_hz)
    levels = np.abs(audio[: (len(audio) - length) // step * step]).reshape(-1, step * audio.shape[1]).mean(axis=1)
    sample = audio[np.diff(levels, prepend=0).argmax() * step :][:length]
    sample = sample * np.minimum(1, np.linspace(10, 0, length))[:, None]
    soundfile.write(target, sample * 0.7 / np.abs(sample).max(), rate_hz)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="a folder made by the yardstick's build.py")
    parser.add_argument("work", type=Path, help="where the samples are made, or found from an earlier run")
    parser.add_argument("--each", type=int, default=10, help="how many of each length and each of four origins")
    arguments = parser.parse_args()
    originals, copies = arguments.work / "originals", arguments.work / "copies"
    if not copies.exists():
        originals.mkdir(parents=True), copies.mkdir()
        for origin in ("*music--*", "fillets*", "sonic*", "fold3*"):
            paths = [
                p for p in sorted(arguments.yardstick.glob(f"references/{origin}")) if soundfile.info(p).duration > 2.2
            ]
            for number, path in enumerate(np.random.default_rng(0).permutation(paths)[: 4 * arguments.each]):
                name = f"{LENGTHS_S[number % 4]}_{path.stem}"
                cut(path, LENGTHS_S[number % 4], originals / f"{name}.wav")
                outputs = [
                    word for end, options in COPIES.items() for word in (*options.split(), copies / f"{name}@{end}")
                ]
                subprocess.run(
                    ["ffmpeg", "-nostdin", "-v", "error", "-i", originals / f"{name}.wav", *outputs], check=True
                )

    counts = Counter((path.name.split("_")[0], "copies") for path in copies.iterdir())
    with acd_core.Library.temporary() as library:
        library.add(originals)
        for match in library.match(copies):
            name, _, codec = Path(match.query).stem.rpartition("@")
            length = name.split("_")[0]
            if name != Path(match.reference).stem:
                counts[length, "false"] += 1
            else:
                counts[length, "found"] += 1
                counts[length, "kind right"] += match.kind == ("exact" if codec == "exact" else "near-exact")
    columns = ("copies", "found", "kind right", "false")
    print("seconds", *(f"{column:>11}" for column in columns))
    for length_s in LENGTHS_S:
        print(f"{length_s:7}", *(f"{counts[str(length_s), column]:11}" for column in columns))


if __name__ == "__main__":
    main()
