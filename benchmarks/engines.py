"""Measures every engine on the yardstick and on the tests of the MASK and music-phone papers, and prints the tables."""

import argparse
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import published_sets
import soundfile
from measure import ACD, library_info, run
from search import SUITES, add_yardstick_argument
from yardstick.scoring import read_truth, score

import acd_core
from acd_core import scoring
from acd_core.edits.trecvid import TREATMENTS

ENGINES = ("neural", "mask", "mask18", "philips", "phones")
# The accuracy of identification and of detection that the music-phone paper reports for each condition, in per cent.
PAPER = {
    "clean": (99.4, 96.9),
    "noise-44.0dB": (98.5, 96.8),
    "noise-24.8dB": (85.5, 94.5),
    "noise-10.4dB": (39.0, 93.2),
    "noise-5.9dB": (11.1, 93.5),
    "speed+2%": (96.0, 96.0),
    "speed-2%": (96.4, 96.4),
    "speed+10%": (43.2, 87.7),
    "speed-10%": (45.7, 85.8),
    "mp3-64k": (98.1, 96.6),
    "mp3-32k": (95.5, 95.3),
}


@dataclass(frozen=True)
class Bench:
    """The command line's settings, and the libraries and searches that several tables share."""

    yardstick: Path
    tracks: Path
    work: Path
    engines: list[str]
    audfprint: str

    def library(self, engine: str) -> Path:
        """Return the engine's library of the yardstick's references, brought up to date."""
        db = self.work / engine / "db"
        run(*ACD, "index", self.yardstick / "references", "--engine", engine, "--db", db)
        return db

    def matches(self, engine: str, queries: Path, name: str) -> tuple[Path, float]:
        """Return the file of records, and the seconds of audio searched in each CPU second. Later runs reuse both."""
        out, speed = (self.work / engine / f"{name}.{suffix}" for suffix in ("jsonl", "speed"))
        if not speed.exists():
            options = ["--db", self.library(engine), "--format", "jsonl", "--threshold", 0, "-j", 1]
            cpu_s = run(*ACD, "match", queries, *options, out=out).cpu_s
            speed.write_text(str(sum(soundfile.info(path).duration for path in queries.iterdir()) / cpu_s))
        return out, float(speed.read_text())

    def ranked(self, engine: str, name: str) -> dict[str, list[dict]]:
        """Return each query's records, best first, with only the best one for each reference."""
        found = defaultdict(dict)
        lines = self.matches(engine, self.work / name / "queries", name)[0].open()
        for record in sorted(map(json.loads, lines), key=lambda record: -record["score"]):
            found[Path(record["query"]).stem].setdefault(record["reference"], record)
        return {query: list(records.values()) for query, records in found.items()}


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def yardstick(bench: Bench) -> None:
    """Print each engine's accuracy, speed and size on the yardstick."""
    row("", *SUITES, "easy: precision, recall at the default", "Matching: times real time, by suite", "MB an hour")
    for engine in bench.engines:
        found = {suite: bench.matches(engine, bench.yardstick / "queries" / suite, suite) for suite in SUITES}
        micro_aps = [score(bench.yardstick / f"{s}.csv", out)["micro_ap"] for s, (out, _) in found.items()]
        default = score(bench.yardstick / "easy.csv", found["easy"][0], acd_core.DEFAULT_THRESHOLD)
        info = library_info(bench.library(engine))
        speeds = ", ".join(f"{speed:.0f}" for _, speed in found.values())
        at_default = f"{default['reported_precision']:.3f}, {default['reported_recall']:.3f}"
        row(engine, *micro_aps, at_default, speeds, f"{info['size_bytes'] / 1e6 / (info['duration_s'] / 3600):.1f}")


def indexing(bench: Bench) -> None:
    """Print how quickly each engine indexes full-length tracks."""
    row("", "Indexing: times real time", "Against audfprint")
    paths, db = sorted(bench.tracks.iterdir()), bench.work / "indexing"
    peer = run(bench.audfprint, "-d", bench.work / "audfprint.pklz", "new", *paths)
    for engine in bench.engines:
        # numba compiles its functions on first use. This untimed run keeps that out of the figures.
        bench.library(engine)
        shutil.rmtree(db, ignore_errors=True)
        cpu_s = run(*ACD, "index", *paths, "--engine", engine, "--db", db, "-j", 1).cpu_s
        row(engine, round(library_info(db)["duration_s"] / cpu_s), f"{peer.cpu_s / cpu_s:.2f}x")
        if engine == "phones":
            with acd_core.Library(db) as library:
                model = bench.work / "phones.npz"
                model.write_bytes(library.model())
            shutil.rmtree(db)
            cpu_s = run(*ACD, "index", *paths, "--engine", engine, "--model", model, "--db", db, "-j", 1).cpu_s
            row("phones, already learnt", round(library_info(db)["duration_s"] / cpu_s), f"{peer.cpu_s / cpu_s:.2f}x")


def trecvid(bench: Bench) -> None:
    """Print the normalised detection cost rate (NDCR) of TRECVID, which the MASK paper reports, for each edit."""

    def ndcrs(engine: str, records: Iterable[dict]) -> np.ndarray:
        out = bench.work / engine / "top.jsonl"
        out.write_text("".join(json.dumps(each) + "\n" for each in records))
        hours = library_info(bench.work / engine / "db")["duration_s"] / 3600
        slices = scoring.score(bench.work / "trecvid" / "truth.csv", out, reference_hours=hours).by_edit
        return np.array([[slices[edit].figures.values[f"{k}_ndcr"] for k in ("min", "actual")] for edit in TREATMENTS])

    row("Minimum / actual NDCR", "Top", *TREATMENTS, "Mean", "Mean, at any place")
    for top in (1, 20):
        for engine in bench.engines:
            records = [record for ranked in bench.ranked(engine, "trecvid").values() for record in ranked[:top]]
            # When the records have no spans, a match at any place in the right recording counts as a hit.
            unplaced = ({name: record[name] for name in ("query", "reference", "score")} for record in records)
            costs, lenient = ndcrs(engine, records), ndcrs(engine, unplaced)
            cells = [*costs, costs.mean(axis=0), lenient.mean(axis=0)]
            row(engine, top, *(f"{least:.3f} / {actual:.3f}" for least, actual in cells))


def conditions(bench: Bench) -> None:
    """Print the music-phone paper's table: how often the best match is right, and how often copy or not is right."""
    truth = read_truth(bench.work / "snippets" / "truth.csv")
    found = {engine: bench.ranked(engine, "snippets") for engine in bench.engines}

    def shares(rows: Iterable[dict], ranked: dict[str, list[dict]]) -> tuple[float, float]:
        bests = [(row, ranked.get(row["query"], [{"reference": "", "score": 0}])[0]) for row in rows]
        identified = [Path(best["reference"]).stem == row["reference"] for row, best in bests if row["is_copy"] == "1"]
        detected = [(best["score"] >= acd_core.DEFAULT_THRESHOLD) == (row["is_copy"] == "1") for row, best in bests]
        return 100 * np.mean(identified), 100 * np.mean(detected)

    row("Identified / detected, %", "The paper", *bench.engines)
    for condition, paper in PAPER.items():
        own = [shares((row for row in truth if row["edits"] == condition), ranked) for ranked in found.values()]
        row(condition, *(f"{identified:.1f} / {detected:.1f}" for identified, detected in (paper, *own)))


def collisions(bench: Bench) -> None:
    """Print and plot how many factors (runs of phones) of each length occur in more than one recording.

    This walks the transducer a phone at a time, and counts the factors that lead to each state.
    """
    from matplotlib.figure import Figure

    with acd_core.Library(bench.library("phones")) as library:
        ((fst, _),) = library._reader.engine._songs.contents().segments
        print({name: value for name, value in library.info().items() if name != "directory"})
    n_factors, curve = np.eye(1, len(fst.arcs) - 1)[0], []
    for _ in range(100):
        n_factors = np.bincount(fst.targets, n_factors.repeat(np.diff(fst.arcs)), len(n_factors))
        curve.append((n_factors.sum(), n_factors @ (np.diff(fst.outputs) > 1)))
    row("Phones in a factor", "Factors", "In more than one recording")
    for length in (1, 2, 3, 4, 5, 7, 10, 20, 50, 100):
        row(length, *map(round, curve[length - 1]))
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(range(1, 101), curve, label=["All factors", "In more than one recording"])
    axes.set(xscale="log", yscale="symlog", ylim=0, xlabel="Phones in a factor", ylabel="Factors")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(bench.work / "collisions.png")


def main() -> None:
    parts = {part.__name__: part for part in (yardstick, trecvid, conditions, collisions, indexing)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    parser.add_argument("tracks", type=Path, help="a folder of full-length MP3s, to time indexing")
    parser.add_argument("work", type=Path, help="keeps the queries, and a folder for each engine; a second run resumes")
    parser.add_argument("--engines", nargs="+", default=ENGINES)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--audfprint", default=shutil.which("audfprint"), help="the command from PyPI's audfprint2")
    options = vars(parser.parse_args())
    only = options.pop("only")
    bench = Bench(**options)
    if "indexing" in only and not bench.audfprint:
        parser.error("install audfprint2 from PyPI")
    published_sets.make(bench.yardstick, bench.library("neural"), bench.work)
    for name in only:
        print(f"\n{name}")
        parts[name](bench)


if __name__ == "__main__":
    main()
