"""Fit the close comparison's limits to the re-encodes that close_corpus.py has made, and write limits.json."""

import argparse
import json
import math
import re
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import soundfile
from close_corpus import ADDITIONS, ENCODES, WORD_AT_S, WORD_S
from threadpoolctl import threadpool_limits

from acd_core.comparing import limits as limits_module
from acd_core.comparing.close import compare_closely
from acd_core.comparing.kinds import Line
from acd_core.comparing.limits import UNEVEN_CODECS, Limits, codec_family, length_class
from acd_core.comparing.observations import QUERY, REFERENCE, Observations
from acd_core.decoding.ffmpeg import decode

TARGET = Path(limits_module.__file__).with_suffix(".json")
MIN_KBPS = 128
# Each limit lets this share of plain re-encodes pass, and lies further out by a share of the way from their median.
PASSING_SHARE, MARGIN = 0.995, 0.1
# These give a sound's worst moment. A song has many more moments than a master here, so they need a wider margin.
MOMENTARY, MOMENTARY_MARGIN = ("blip_db", "click_db", "clipping", "side_surplus_db", "treble_surplus_db"), 0.5
# Some measures hardly move with any codec. Their limits are no tighter than this, which is too little to notice.
LEAST = {
    "eq_db": 0.5,
    "phase_radians": 0.2,
    "width_db": 0.5,
    "balance_db": 0.5,
    "dull_channel_db": 2.0,
    "edge_db": 3.0,
    "high_tone_db": 8.0,
    "wavering_db": 0.25,
    "blip_db": 17.0,
    "burst_db": 3.0,
    "critical_band_db": 3.0,
    "hiss_db": 3.0,
    "level_db": 1.5,
    "exact_clipping": 1.5,
    "side_surplus_db": 1.0,
    "treble_surplus_db": 1.0,
}
# A few re-encodes go further than this, but it can be heard, so they stay.
MOST = {"click_db": 15.0, "hiss_db": 4.0, "tone_db": 9.0}
# These two can cost a lossless file, so every master must pass them, and with room to spare.
ROOM = {"detail_share": 0.15, "rounding_proof": 0.01}
# These say that the noise is a codec's. They are only measured once nothing else was found.
EXCUSES = ("step_distance", "underflow", "bits_per_detail")
# With fewer values than this, a measure takes its limit from brief and long sounds together.
MIN_VALUES = 40


def compare(copy: Path, master: Path, values: dict[str, float] | None = None) -> tuple[Observations, Limits]:
    audios = decode(copy), decode(master)
    limits = Limits(length_s := soundfile.info(master).duration, audios)
    limits.values |= values or {}
    with threadpool_limits(1):
        return compare_closely(*audios, Line(length_s), limits), limits


def peaks(copy: Path) -> tuple[str, str, dict[str, float]]:
    """Measure a re-encode with no limit in the way, and again with its codec doubted, to see what else fits it."""
    unlimited, master = dict.fromkeys(Limits(0).values, math.inf), copy.with_name("master.flac")
    doubted = unlimited | dict.fromkeys(EXCUSES, -math.inf)
    measured = compare(copy, master, doubted)[1].peaks | compare(copy, master, unlimited)[1].peaks
    finite = {name: value for name, value in measured.items() if math.isfinite(value)}
    return length_class(soundfile.info(master).duration), codec_family(decode(copy).codec), finite


def fit(measure: str, values: list[float]) -> float:
    median, high = np.quantile(values, [0.5, PASSING_SHARE])
    margin = MOMENTARY_MARGIN if measure in MOMENTARY else MARGIN
    limit = max(values) + ROOM[measure] if measure in ROOM else high + margin * (high - median)
    return round(min(max(limit, LEAST.get(measure, -math.inf)), MOST.get(measure, math.inf)), 3)


def fit_all(measured: list[tuple[str, str, dict[str, float]]], length: str) -> dict[str, dict[str, float]]:
    limits = {family: {} for family in ("common", *UNEVEN_CODECS)}
    for family, measure in product(limits, sorted(Limits(0).values)):
        rows = [(own, each[measure]) for own, kin, each in measured if kin == family and measure in each]
        values = [value for own, value in rows if own == length]
        if measure in ROOM or len(values) < MIN_VALUES:
            values = [value for _, value in rows]
        if values and (limit := fit(measure, values)) > limits["common"].get(measure, -math.inf):
            limits[family][measure] = limit
    return limits


def word_db(changed: Path) -> tuple[str, float]:
    return codec_family(decode(changed).codec), compare(changed, changed.with_name("sung.flac"))[1].peaks["word_db"]


def observe(copy: Path, master: Path) -> Observations:
    return compare(copy, master)[0]


def can_go(found: Observations, side: int) -> bool:
    return not (found.differences or found.doubt or found.shortfalls[1 - side])


def is_placed(found: Observations) -> bool:
    spans = (re.match(r"0:([\d.]+)-0:([\d.]+)", each) for each in found.differences)
    errors_s = (
        np.subtract([float(span[1]), float(span[2])], [WORD_AT_S, WORD_AT_S + WORD_S]) for span in spans if span
    )
    return any(np.abs(each).max() <= 0.1 + 1e-6 for each in errors_s)


def print_counts(corpus: Path, copies: list[Path]) -> None:
    added = [path for name in ADDITIONS for path in sorted(corpus.glob(f"*/{name}"))]
    words, voices = (sorted(corpus.glob(f"*/{change}-*")) for change in ("word", "voice"))
    questions = {
        "Re-encodes that can go": (copies, "master", lambda found: can_go(found, QUERY) > can_go(found, REFERENCE)),
        "Masters that could go for a copy with added sound": (added, "master", lambda found: can_go(found, REFERENCE)),
        "Changed words that are placed": (words, "sung", is_placed),
        "Copies with a changed word that could go": (words, "sung", lambda found: can_go(found, QUERY)),
        "Copies with a faint voice that could go": (voices, "master", lambda found: can_go(found, QUERY)),
    }
    # New processes read the limits that were just written.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for title, (paths, master, holds) in questions.items():
            found = workers.map(observe, paths, [path.with_name(f"{master}.flac") for path in paths], chunksize=8)
            print(f"{title}: {sum(map(holds, found))} of {len(paths)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="as given to close_corpus.py")
    corpus = parser.parse_args().work / "close"
    plain = [name for name in ENCODES if int(re.findall(r"-(\d+)", name)[0]) >= MIN_KBPS]
    copies = [path for name in plain for path in sorted(corpus.glob(f"*/{name}"))]
    with ProcessPoolExecutor() as workers:
        measured = list(workers.map(peaks, copies, chunksize=8))
        words = list(workers.map(word_db, sorted(corpus.glob("*/word-*")), chunksize=8))
    fitted = {length: fit_all(measured, length) for length in ("brief", "long")}
    # Here the edits are known too, so the limit goes halfway between the codecs and the faintest changed word.
    for family, faintest_db in dict(sorted(words, reverse=True)).items():
        for limits in fitted.values():
            own_db = limits[family].get("word_db", limits["common"]["word_db"])
            limits[family]["word_db"] = round(max(own_db, (own_db + faintest_db) / 2), 3)
    TARGET.write_text(json.dumps(fitted, indent=2) + "\n")
    print_counts(corpus, copies)


if __name__ == "__main__":
    main()
