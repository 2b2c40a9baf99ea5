"""Times `acd clean` on a collection that is held twice: its previews, the moves, and their undoing."""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from measure import ACD, run

RATE_HZ = 8000
TRACKS_PER_ALBUM = 10
N_NOTES, NOTE_S = 12, 0.125


def tune(seed: int) -> np.ndarray:
    """Return a brief tune of random chords. A preview's cost depends on the number of files, not their length."""
    times_s = np.arange(round(NOTE_S * RATE_HZ)) / RATE_HZ
    chords_hz = np.random.default_rng(seed).uniform(150, 3000, (N_NOTES, 5, 1))
    return 0.15 * (np.sin(2 * np.pi * chords_hz * times_s).sum(axis=1) * np.hanning(len(times_s))).ravel()


def build(music: Path, n_tracks: int, *, is_lossy: bool) -> None:
    for number in range(n_tracks):
        for tree, suffix in {"albums": "flac", "backup": "ogg" if is_lossy else "flac"}.items():
            path = music / tree / str(number // TRACKS_PER_ALBUM) / f"{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, tune(number), RATE_HZ, compression_level=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, metavar="WORK", help="gets the files and the library, which later runs reuse"
    )
    parser.add_argument("--moves", type=int, default=10_000)
    parser.add_argument("--lossy", action="store_true", help="make the second copies in Ogg Vorbis")
    arguments = parser.parse_args()
    music, db, out, preview = (arguments.work / name for name in ("music", "db", "out", "preview.txt"))
    if not music.exists():
        build(music, arguments.moves, is_lossy=arguments.lossy)
    clean = [*ACD, "clean", music, "--db", db, "--to", out]

    print(f"indexing: {run(*ACD, 'index', music, '--db', db).cpu_s:.0f} CPU s", flush=True)
    print(f"the first preview, which searches: {run(*clean).cpu_s:.0f} CPU s", flush=True)
    later = [run(*clean, out=preview) for _ in range(3)]
    print(f"a later preview: {median(each.wall_s for each in later):.1f} s, {later[0].private_mb:.0f} MB")
    print(f"  {preview.read_text().splitlines()[-1]}")
    print(f"`acd index` on the unchanged collection: {run(*ACD, 'index', music, '--db', db).wall_s:.1f} s", flush=True)
    print(f"with --yes: {run(*clean, '--yes').wall_s:.1f} s", flush=True)
    print(f"--undo: {run(*ACD, 'clean', '--undo', out).wall_s:.1f} s")


if __name__ == "__main__":
    main()
