"""Fit the close comparison's limits to the re-encodes that close_corpus.py has made, and write limits.json."""

import argparse
import json
import math
import re
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from close_corpus import ADDITIONS, ENCODES, WORD_AT_S, WORD_S
from threadpoolctl import threadpool_limits

from acd_core.comparing import limits as limits_module
from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.comparing.limits import BRIEF_S, Limits
from acd_core.comparing.observations import QUERY, REFERENCE, Observations
from acd_core.decode import decode

TARGET = Path(limits_module.__file__).with_suffix(".json")
MIN_KBPS = 128
# Each limit lets this share of plain re-encodes pass, and lies further out by a share of the way from their median.
PASSING_SHARE, MARGIN = 0.995, 0.1
FAINT_WORDS_SHARE = 0.05
# Some measures hardly move with any codec. Their limits are no tighter than this, which is too little to notice.
LEAST = {
    "eq_db": 0.5,
    "phase_radians": 0.2,
    "width_db": 0.5,
    "balance_db": 0.5,
    "burst_db": 3.0,
    "exact_clipping": 1.5,
    "side_surplus_db": 1.0,
    "treble_surplus_db": 1.0,
}
# Losing the treble of one channel takes away 3 dB, which must never pass for a codec's doing.
MOST = {"treble_surplus_db": 2.5}
# These two can cost a lossless file, so every master must pass them, and with room to spare.
ROOM = {"detail_share": 0.15, "rounding_proof": 0.01}
# These say that the noise is a codec's. They are only measured once nothing else was found.
EXCUSES = ("step_distance", "underflow", "bits_per_detail", "wma_bits_per_detail")


def compare(copy: Path, master: Path, overrides: dict[str, float]) -> tuple[Observations, dict[str, float]]:
    limits = Limits(length_s := soundfile.info(master).duration)
    limits.values |= overrides
    with threadpool_limits(1):
        return compare_closely(decode(copy), decode(master), Line(length_s), limits), limits.peaks


def peaks(copy: Path) -> dict[str, float]:
    """Measure a re-encode with no limit in the way, and again with its codec doubted, to see what else fits it."""
    unlimited, master = dict.fromkeys(Limits(0).values, math.inf), copy.with_name("master.flac")
    doubted = unlimited | dict.fromkeys(EXCUSES, -math.inf)
    measured = compare(copy, master, doubted)[1] | compare(copy, master, unlimited)[1]
    return {name: value for name, value in measured.items() if math.isfinite(value)}


def word_db(changed: Path) -> float:
    return compare(changed, changed.with_name("sung.flac"), {})[1]["word_db"]


def fit(values: dict[str, list[float]], all_values: dict[str, list[float]]) -> dict[str, float]:
    limits = {}
    for name in sorted(all_values):
        # A measure that brief sounds seldom give takes its limit from all of them.
        median, high = np.quantile(values[name] if len(values[name]) > 100 else all_values[name], [0.5, PASSING_SHARE])
        limit = max(all_values[name]) + ROOM[name] if name in ROOM else high + MARGIN * (high - median)
        limits[name] = round(min(max(limit, LEAST.get(name, -math.inf)), MOST.get(name, math.inf)), 3)
    return limits


def observe(pair: tuple[Path, Path]) -> Observations:
    return compare(*pair, json.loads(TARGET.read_text())[length_of(pair[1])])[0]


def length_of(master: Path) -> str:
    return "brief" if soundfile.info(master).duration < BRIEF_S else "long"


def can_go(found: Observations, side: int) -> bool:
    return not (found.differences or found.doubt or found.shortfalls[1 - side])


def is_placed(found: Observations) -> bool:
    spans = (re.match(r"0:([\d.]+)-0:([\d.]+)", each) for each in found.differences)
    errors_s = (
        np.subtract([float(span[1]), float(span[2])], [WORD_AT_S, WORD_AT_S + WORD_S]) for span in spans if span
    )
    return any(np.abs(each).max() <= 0.1 + 1e-6 for each in errors_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="as given to close_corpus.py")
    corpus = parser.parse_args().work / "close"
    plain = [name for name in ENCODES if int(re.findall(r"-(\d+)", name)[0]) >= MIN_KBPS]
    copies = [path for name in plain for path in sorted(corpus.glob(f"*/{name}"))]
    values = {length: defaultdict(list) for length in ("brief", "long", "all")}
    with ProcessPoolExecutor() as workers:
        for copy, measured in zip(copies, workers.map(peaks, copies, chunksize=8), strict=True):
            for name, value in measured.items():
                values[length_of(copy.with_name("master.flac"))][name].append(value)
                values["all"][name].append(value)
        fitted = {each: fit(values[each], values["all"]) for each in ("brief", "long")}
        # Here the edits are known too, so the limit goes halfway between the codecs and all but the faintest words.
        words = sorted(corpus.glob("*/word-*"))
        faint_word_db = np.quantile(list(workers.map(word_db, words)), FAINT_WORDS_SHARE)
        for limits, name in product(fitted.values(), ("word_db", "aac_word_db")):
            limits[name] = round(max(limits[name], (limits[name] + faint_word_db) / 2), 3)
        TARGET.write_text(json.dumps(fitted, indent=2) + "\n")

        def count(title: str, paths: list[Path], master: str, holds) -> None:
            found = workers.map(observe, [(path, path.with_name(master)) for path in paths], chunksize=8)
            print(f"{title}: {sum(map(holds, found))} of {len(paths)}")

        count(
            "Re-encodes that can go",
            copies,
            "master.flac",
            lambda found: can_go(found, QUERY) and not can_go(found, REFERENCE),
        )
        added = [path for name in ADDITIONS for path in sorted(corpus.glob(f"*/{name}"))]
        count(
            "Masters that could go for a copy with added sound",
            added,
            "master.flac",
            lambda found: can_go(found, REFERENCE),
        )
        count("Changed words that are placed", words, "sung.flac", is_placed)


if __name__ == "__main__":
    main()
