"""Measures accuracy, speed, memory and disk as a library grows, and the cost of `acd dupes` as a collection grows."""

import argparse
import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from collection import RATE_HZ, collection, write
from filler import N_PASSAGES, TRACK_S
from measure import ACD, library_info, run
from search import add_yardstick_argument
from yardstick.scoring import score

import acd_core
from acd_core.decoding.sources import Stamp
from acd_core.storage.drives import Drive
from acd_core.storage.recording import Hashes, Recording

# Each size in hours, and the indexes that are measured at it.
SIZES = {10: ("annoy", "faiss"), 100: ("annoy", "faiss"), 1000: ("annoy", "faiss"), 7000: ("faiss",)}
# The same jingle is put into an excerpt of each track, so that every file shares a passage with every other.
JINGLE_S, EXCERPT_S = 5, 40


def filler_tracks(files: list[Path], number: int) -> list[tuple[bytes, bytes]]:
    """Return the descriptors and the sketch of each track in ten hours of filler.

    When `number` is past the last file, a file is used again, with its passages shuffled among the tracks and a little
    noise on the descriptors. Such descriptors crowd the index as new audio would. The sketches are not shuffled with
    them, so the new tracks are not copies of the old ones.
    """
    with np.load(files[number % len(files)]) as arrays:
        descriptors, sketches = arrays["descriptors"], arrays["sketches"]
    if number >= len(files):
        rng, n_tracks = np.random.default_rng(number), len(descriptors)
        windows = descriptors.reshape(n_tracks, -1, 64)
        parts = np.array_split(np.arange(windows.shape[1]), N_PASSAGES)
        windows = np.hstack([windows[rng.permutation(n_tracks)[:, None], part] for part in parts])
        noise = rng.integers(-4, 5, windows.shape, np.int16) * windows.any(axis=2, keepdims=True)
        descriptors = (windows + noise).clip(-127, 127).astype(np.int8)
    return [(own.tobytes(), sketch.tobytes()) for own, sketch in zip(descriptors, sketches, strict=True)]


def fill(library: acd_core.Library, files: list[Path], hours: int) -> None:
    """Add filler until the library holds `hours`. Each track gets a real track's profile, to take as much disk."""
    catalogue, entries = library._catalogue, library.entries()
    real = [entry for entry in entries if entry.modified_ns]
    profile = catalogue.profile(min(real, key=lambda entry: abs(entry.duration_s - TRACK_S)).recording)
    profile = replace(profile, duration_s=TRACK_S, samples_hash=b"filler")
    n_stored = len(entries) - len(real)
    n_wanted = round((hours * 3600 - sum(e.duration_s for e in real)) / TRACK_S)
    per_file = len(filler_tracks(files, 0))
    while n_stored < n_wanted:
        number, first = divmod(n_stored, per_file)
        with catalogue.transaction(write=True):
            for analysis in filler_tracks(files, number)[first:][: n_wanted - n_stored]:
                name = f"filler {n_stored}"
                n_stored += 1
                recording = catalogue.insert(Recording(Hashes(name.encode()), "pcm", True, False, 0, profile))
                library._reader.engine.store(recording, analysis)
                catalogue.add_file(name, recording, Stamp(0), Drive())


def libraries(arguments: argparse.Namespace) -> None:
    """Grow one library through the sizes, and print a line of JSON for each size and index."""
    yardstick = arguments.yardstick
    db, out = arguments.work / "library", arguments.work / "matches.jsonl"
    shutil.rmtree(db, ignore_errors=True)
    run(*ACD, "index", yardstick / "references", "--db", db)
    for hours in arguments.hours:
        with acd_core.Library(db) as library:
            fill(library, sorted(arguments.filler.glob("????.npz")), hours)
        for index in SIZES[hours]:
            built = run(*ACD, "index", "--index", index, "--db", db)
            info = library_info(db)
            line = {"hours": hours, "index": index, "build_cpu_s": round(built.cpu_s)}
            line |= {"tracks": info["files"], "mb_an_hour": round(info["size_bytes"] / 1e6 / hours, 2)}
            for suite in arguments.suites:
                queries = sorted((yardstick / "queries" / suite).iterdir())
                options = ["--db", db, "--format", "jsonl", "--threshold", 0, "-j", 1]
                cost = run(*ACD, "match", *queries, *options, out=out)
                line[suite] = score(yardstick / f"{suite}.csv", out)["micro_ap"]
                default = score(yardstick / f"{suite}.csv", out, acd_core.DEFAULT_THRESHOLD)
                line[f"{suite}_precision_recall"] = default["reported_precision"], default["reported_recall"]
                line[f"{suite}_cpu_ms"] = round(1000 * cost.cpu_s / len(queries), 1)
            line["cold_s"] = round(median(run(*ACD, "match", path, "--db", db).wall_s for path in queries[:5]), 2)
            line["private_mb"] = {"building": round(built.private_mb), "matching": round(cost.private_mb)}
            print(json.dumps(line), flush=True)


def jingles(arguments: argparse.Namespace) -> None:
    """Print what `acd dupes` costs on unrelated files, and on the same files with one jingle in all of them."""
    tracks = collection(arguments.music, arguments.collection, 1000)
    rng = np.random.default_rng(0)
    jingle = soundfile.read(tracks[0], frames=JINGLE_S * RATE_HZ, start=100 * RATE_HZ)[0]
    out = arguments.work / "dupes.jsonl"
    for name, inserted in {"plain": jingle[:0], "jingle": jingle}.items():
        paths = [arguments.work / name / track.name for track in tracks]
        paths[0].parent.mkdir(exist_ok=True)
        for track, path in zip(tracks, paths, strict=True):
            if not path.exists():
                samples = soundfile.read(track, frames=EXCERPT_S * RATE_HZ)[0]
                place = rng.integers(EXCERPT_S * RATE_HZ)
                write(path, np.concatenate([samples[:place], inserted, samples[place:]]))
        for n_files in arguments.files:
            cost = run(*ACD, "dupes", *paths[:n_files], "--format", "jsonl", out=out)
            records = list(map(json.loads, out.open()))
            n_named = len({record[side] for record in records for side in ("query", "reference")})
            print(
                f"{name}, {n_files} files: {cost.cpu_s / n_files:.3f} CPU s a file, {cost.private_mb:.0f} MB", end="; "
            )
            print(f"{len(records)} records name {n_named} files", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="needs 15 GB")
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("library", help="search the yardstick among more and more filler")
    add_yardstick_argument(part)
    part.add_argument("filler", type=Path, help="a folder from filler.py")
    part.add_argument("--hours", type=int, nargs="+", choices=SIZES, default=SIZES)
    part.add_argument("--suites", nargs="+", default=["easy", "hard"])
    part.set_defaults(run=libraries)
    part = parts.add_parser("dupes", help="run `acd dupes` on files that all share a jingle")
    part.add_argument("music", type=Path, help="a folder with 250 tracks of two minutes or more")
    part.add_argument("collection", type=Path, help="where 1,000 tracks are made from it, or found from speed.py")
    part.add_argument("--files", type=int, nargs="+", default=[250, 1000])
    part.set_defaults(run=jingles)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
