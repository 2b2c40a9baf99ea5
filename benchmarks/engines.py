"""Measures every engine on the yardstick and on the tests of the MASK and music-phone papers, and prints the tables."""

import argparse
import csv
import json
import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import published_sets
import soundfile
from accuracy import SUITES, score
from measure import ACD, facts, run

import acd_core
from acd_core import scoring
from acd_core.edits.trecvid import TREATMENTS

ENGINES = ("neural", "mask", "mask18", "philips", "phones")
# The music-phone paper's identification and detection, in per cent, in the order of the conditions.
PAPER = [(99.4, 96.9), (98.5, 96.8), (85.5, 94.5), (39.0, 93.2), (11.1, 93.5), (96.0, 96.0), (96.4, 96.4)]
PAPER += [(43.2, 87.7), (45.7, 85.8), (98.1, 96.6), (95.5, 95.3)]


@dataclass(frozen=True)
class Bench:
    yardstick: Path
    scorer: Path
    tracks: Path
    work: Path
    engines: list[str]
    audfprint: str

    def library(self, engine: str) -> Path:
        run(*ACD, "index", self.yardstick / "references", "--engine", engine, "--db", db := self.work / engine / "db")
        return db

    def matches(self, engine: str, queries: Path, name: str) -> tuple[Path, float]:
        """Return the file of records, and the audio seconds searched in each CPU second. Both are kept."""
        out, speed = (self.work / engine / f"{name}.{suffix}" for suffix in ("jsonl", "speed"))
        if not speed.exists():
            options = ["--db", self.library(engine), "--format", "jsonl", "--threshold", 0, "-j", 1]
            cpu_s = run(*ACD, "match", queries, *options, out=out).cpu_s
            speed.write_text(str(sum(soundfile.info(path).duration for path in queries.iterdir()) / cpu_s))
        return out, float(speed.read_text())

    def ranked(self, engine: str, name: str) -> dict[str, list[dict]]:
        """Return the best record of each of a query's references, best first."""
        found = defaultdict(dict)
        lines = self.matches(engine, self.work / name / "queries", name)[0].open()
        for record in sorted(map(json.loads, lines), key=lambda record: -record["score"]):
            found[Path(record["query"]).stem].setdefault(record["reference"], record)
        return {query: list(records.values()) for query, records in found.items()}


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def yardstick(bench: Bench) -> None:
    row("", *SUITES, "easy: precision, recall at the default", "Matching: times real time, by suite", "MB an hour")
    for engine in bench.engines:
        found = {suite: bench.matches(engine, bench.yardstick / "queries" / suite, suite) for suite in SUITES}
        aps = [score(bench.scorer, bench.yardstick / f"{s}.csv", out)["micro_ap"] for s, (out, _) in found.items()]
        default = score(bench.scorer, bench.yardstick / "easy.csv", found["easy"][0], acd_core.DEFAULT_THRESHOLD)
        info, speeds = facts(bench.library(engine)), ", ".join(f"{speed:.0f}" for _, speed in found.values())
        at_default = f"{default['reported_precision']:.3f}, {default['reported_recall']:.3f}"
        row(engine, *aps, at_default, speeds, f"{info['size_bytes'] / 1e6 / (info['duration_s'] / 3600):.1f}")


def indexing(bench: Bench) -> None:
    row("", "Indexing: times real time", "Against audfprint")
    paths, db = sorted(bench.tracks.iterdir()), bench.work / "indexing"
    peer = run(bench.audfprint, "-d", bench.work / "audfprint.pklz", "new", *paths)
    for engine in bench.engines:
        # numba compiles on first use.
        bench.library(engine)
        shutil.rmtree(db, ignore_errors=True)
        cpu_s = run(*ACD, "index", *paths, "--engine", engine, "--db", db, "-j", 1).cpu_s
        row(engine, round(facts(db)["duration_s"] / cpu_s), f"{peer.cpu_s / cpu_s:.2f}x")
        if engine == "phones":
            with acd_core.Library(db) as library:
                (model := bench.work / "phones.npz").write_bytes(library.model())
            shutil.rmtree(db)
            cpu_s = run(*ACD, "index", *paths, "--engine", engine, "--model", model, "--db", db, "-j", 1).cpu_s
            row("phones, already learnt", round(facts(db)["duration_s"] / cpu_s), f"{peer.cpu_s / cpu_s:.2f}x")


def trecvid(bench: Bench) -> None:
    def ndcrs(engine: str, records: Iterable[dict]) -> np.ndarray:
        (out := bench.work / engine / "top.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
        hours = facts(bench.work / engine / "db")["duration_s"] / 3600
        slices = scoring.score(bench.work / "trecvid" / "truth.csv", out, reference_hours=hours).by_edit
        return np.array([[slices[edit].figures.values[f"{k}_ndcr"] for k in ("min", "actual")] for edit in TREATMENTS])

    row("Minimum / actual NDCR", "Top", *TREATMENTS, "Mean", "Mean, at any place")
    for top in (1, 20):
        for engine in bench.engines:
            records = [record for ranked in bench.ranked(engine, "trecvid").values() for record in ranked[:top]]
            # Without spans, a repeat of the passage in the right recording is a hit.
            unplaced = ({name: record[name] for name in ("query", "reference", "score")} for record in records)
            costs, lenient = ndcrs(engine, records), ndcrs(engine, unplaced)
            cells = [*costs, costs.mean(axis=0), lenient.mean(axis=0)]
            row(engine, top, *(f"{least:.3f} / {actual:.3f}" for least, actual in cells))


def conditions(bench: Bench) -> None:
    truth = list(csv.DictReader((bench.work / "snippets" / "truth.csv").open()))
    found = {engine: bench.ranked(engine, "snippets") for engine in bench.engines}

    def shares(rows: Iterable[dict], ranked: dict[str, list[dict]]) -> tuple[float, float]:
        bests = [(row, ranked.get(row["query"], [{"reference": "", "score": 0}])[0]) for row in rows]
        named = [Path(best["reference"]).stem == row["reference"] for row, best in bests if row["is_copy"] == "1"]
        told = [(best["score"] >= acd_core.DEFAULT_THRESHOLD) == (row["is_copy"] == "1") for row, best in bests]
        return 100 * np.mean(named), 100 * np.mean(told)

    row("Identified / detected, %", "The paper", *bench.engines)
    for condition, paper in zip(published_sets.CONDITIONS, PAPER, strict=True):
        own = [shares((row for row in truth if row["edits"] == condition), ranked) for ranked in found.values()]
        row(condition, *(f"{named:.1f} / {told:.1f}" for named, told in (paper, *own)))


def collisions(bench: Bench) -> None:
    """Walk the transducer a phone at a time, counting the factors that lead to each state."""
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
    axes = (figure := Figure(figsize=(6, 3), layout="constrained")).subplots()
    axes.plot(range(1, 101), curve, label=["All factors", "In more than one recording"])
    axes.set(xscale="log", yscale="symlog", ylim=0, xlabel="Phones in a factor", ylabel="Factors")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(bench.work / "collisions.png")


def main() -> None:
    parts = {part.__name__: part for part in (yardstick, trecvid, conditions, collisions, indexing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("yardstick", type=Path, help="a folder made by the yardstick's build.py")
    parser.add_argument("scorer", type=Path, help="the yardstick's score.py")
    parser.add_argument("tracks", type=Path, help="a folder of full-length MP3s, to time indexing")
    parser.add_argument("work", type=Path, help="keeps the queries, and a folder for each engine; a second run resumes")
    parser.add_argument("--engines", nargs="+", default=ENGINES)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--audfprint", default=shutil.which("audfprint"), help="the command from PyPI's audfprint2")
    options = vars(parser.parse_args())
    only, bench = options.pop("only"), Bench(**options)
    if "indexing" in only and not bench.audfprint:
        parser.error("install audfprint2 from PyPI")
    published_sets.make(bench.yardstick, bench.library("neural"), bench.work)
    for name in only:
        print(f"\n{name}")
        parts[name](bench)


if __name__ == "__main__":
    main()
