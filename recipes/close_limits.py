"""Fit the close comparison's limits to the re-encodes that close_corpus.py has made, and write limits.json."""

import argparse
import json
import math
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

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

# The values that follow are this script's own choices, and were set by hand. Wider limits let more re-encodes be
# removed, and hide fainter edits.
# Only re-encodes of at least this nominal bitrate are fitted to.
MIN_KBPS = 128
# A limit lets this share of them pass, and then lies further out by this share of the distance from their median.
PASSING_SHARE = 0.995
MARGIN_SHARE = 0.1
# These measures give a sound's worst moment. A song has many more moments than a master here, so their margin is wider.
MOMENTARY_MEASURES = ("blip_db", "click_db", "clipping", "side_surplus_db", "treble_surplus_db")
MOMENTARY_MARGIN_SHARE = 0.5
# Some measures hardly move with any codec. Their limits are no tighter than these, which are too small to notice.
MIN_LIMITS = {
    "eq_db": 0.5,
    "phase_radians": 0.2,
    "width_db": 0.5,
    "balance_db": 0.5,
    "dull_channel_db": 2.0,
    "edge_db": 3.0,
    "high_tone_db": 8.0,
    "wavering_db": 0.25,
    "blip_db": 17.0,
    "click_sharpness_db": 6.0,
    "burst_db": 3.0,
    "critical_band_db": 3.0,
    "hiss_db": 3.0,
    "level_db": 1.5,
    "exact_clipping": 1.5,
    "side_surplus_db": 1.0,
    "treble_surplus_db": 1.0,
}
# A few re-encodes exceed these limits, but the difference can be heard, so such re-encodes are treated as edits.
MAX_LIMITS = {"click_db": 15.0, "hiss_db": 4.0, "tone_db": 9.0}
# Exceeding one of these limits can get a lossless file removed. They therefore lie this far beyond every value seen.
SAFETY_MARGINS = {"detail_share": 0.15, "rounding_proof": 0.01}
# Within these limits, the residual is accepted as a codec's noise. Some measures are only taken if it is not.
CODEC_NOISE_MEASURES = ("step_distance", "underflow", "bits_per_detail")
# With fewer values than this, a measure takes its limit from brief and long sounds together.
MIN_VALUES = 40
# A changed word is placed correctly if both of its reported times are within this of the truth.
PLACING_TOLERANCE_S = 0.1

# The limit of each measure, by family of codecs.
LimitsByFamily = dict[str, dict[str, float]]


class Measurement(NamedTuple):
    """The highest value that each measure reached in the comparison of one re-encode with its master."""

    length_class: str
    codec_family: str
    peaks: dict[str, float]


def compare(copy: Path, master: Path, overrides: dict[str, float] | None = None) -> tuple[Observations, Limits]:
    """Compare two files under the present limits, or with some overridden. The returned limits hold the peaks."""
    audios = decode(copy), decode(master)
    length_s = soundfile.info(master).duration
    limits = Limits(length_s, audios)
    limits.values |= overrides or {}
    with threadpool_limits(1):
        return compare_closely(*audios, Line(length_s), limits), limits


def observe(copy: Path, master: Path) -> Observations:
    found, _ = compare(copy, master)
    return found


def all_measures() -> list[str]:
    return sorted(Limits(length_s=0).values)


def measure_re_encode(copy: Path) -> Measurement:
    """Compare a re-encode twice, so that every measure is taken: with its codec's noise accepted, and rejected."""
    master = copy.with_name("master.flac")
    unlimited = dict.fromkeys(all_measures(), math.inf)
    _, rejected = compare(copy, master, unlimited | dict.fromkeys(CODEC_NOISE_MEASURES, -math.inf))
    _, accepted = compare(copy, master, unlimited)
    peaks = {measure: value for measure, value in (rejected.peaks | accepted.peaks).items() if math.isfinite(value)}
    return Measurement(length_class(soundfile.info(master).duration), codec_family(decode(copy).codec), peaks)


def measure_changed_word(copy: Path) -> tuple[str, float]:
    """Return the codec family of a copy with a changed word, and how far that word stands out in decibels."""
    _, limits = compare(copy, copy.with_name("sung.flac"))
    return codec_family(decode(copy).codec), limits.peaks["word_db"]


def fit_limit(measure: str, values: list[float]) -> float:
    if measure in SAFETY_MARGINS:
        limit = max(values) + SAFETY_MARGINS[measure]
    else:
        median, high = np.quantile(values, [0.5, PASSING_SHARE])
        margin_share = MOMENTARY_MARGIN_SHARE if measure in MOMENTARY_MEASURES else MARGIN_SHARE
        limit = high + margin_share * (high - median)
    return round(min(max(limit, MIN_LIMITS.get(measure, -math.inf)), MAX_LIMITS.get(measure, math.inf)), 3)


def fit_limits(measurements: list[Measurement], length: str) -> LimitsByFamily:
    """Fit the limits of one length class. An uneven codec keeps only those that are wider than the common ones."""
    limits: LimitsByFamily = {family: {} for family in ("common", *UNEVEN_CODECS)}
    for family, measure in product(limits, all_measures()):
        relevant = [each for each in measurements if each.codec_family == family and measure in each.peaks]
        values = [each.peaks[measure] for each in relevant if each.length_class == length]
        if measure in SAFETY_MARGINS or len(values) < MIN_VALUES:
            values = [each.peaks[measure] for each in relevant]
        if values and (limit := fit_limit(measure, values)) > limits["common"].get(measure, -math.inf):
            limits[family][measure] = limit
    return limits


def widen_word_limits(limits: LimitsByFamily, words: list[tuple[str, float]]) -> None:
    """Move each limit for a word halfway out to the faintest changed word. For this measure, edits are known too."""
    # A family without a limit of its own starts from the common limit as it then stands, so the order must not change.
    for family in sorted({family for family, _ in words}, reverse=True):
        faintest_db = min(word_db for word_family, word_db in words if word_family == family)
        fitted_db = limits[family].get("word_db", limits["common"]["word_db"])
        limits[family]["word_db"] = round(max(fitted_db, (fitted_db + faintest_db) / 2), 3)


def is_removable(found: Observations, side: int) -> bool:
    return not (found.differences or found.doubt or found.shortfalls[1 - side])


def only_copy_is_removable(found: Observations) -> bool:
    return is_removable(found, QUERY) and not is_removable(found, REFERENCE)


def word_is_placed(found: Observations) -> bool:
    for difference in found.differences:
        if span := re.match(r"0:([\d.]+)-0:([\d.]+)", difference):
            errors_s = float(span[1]) - WORD_AT_S, float(span[2]) - (WORD_AT_S + WORD_S)
            if max(map(abs, errors_s)) <= PLACING_TOLERANCE_S + 1e-6:
                return True
    return False


def print_counts(corpus: Path, copies: list[Path]) -> None:
    """Print how the corpus fares under the limits in limits.json."""
    additions = [path for name in ADDITIONS for path in sorted(corpus.glob(f"*/{name}"))]
    words, voices = sorted(corpus.glob("*/word-*")), sorted(corpus.glob("*/voice-*"))
    copy_is_removable, master_is_removable = partial(is_removable, side=QUERY), partial(is_removable, side=REFERENCE)
    # Each row has a title, the copies, the name of their reference, and the outcome that is counted.
    rows = [
        ("Re-encodes that can go", copies, "master.flac", only_copy_is_removable),
        ("Masters that could go for a copy with added sound", additions, "master.flac", master_is_removable),
        ("Changed words that are placed", words, "sung.flac", word_is_placed),
        ("Copies with a changed word that could go", words, "sung.flac", copy_is_removable),
        ("Copies with a faint voice that could go", voices, "master.flac", copy_is_removable),
    ]
    # Spawned processes read the limits afresh, whereas forked ones would inherit the old limits from this one's cache.
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for title, paths, reference, is_counted in rows:
            found = workers.map(observe, paths, [path.with_name(reference) for path in paths], chunksize=8)
            print(f"{title}: {sum(map(is_counted, found))} of {len(paths)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that close_corpus.py has filled")
    corpus = parser.parse_args().work / "close"
    names = [name for name in ENCODES if int(re.findall(r"-(\d+)", name)[0]) >= MIN_KBPS]
    copies = [path for name in names for path in sorted(corpus.glob(f"*/{name}"))]
    with ProcessPoolExecutor() as workers:
        measurements = list(workers.map(measure_re_encode, copies, chunksize=8))
        words = list(workers.map(measure_changed_word, sorted(corpus.glob("*/word-*")), chunksize=8))
    fitted = {length: fit_limits(measurements, length) for length in ("brief", "long")}
    for limits in fitted.values():
        widen_word_limits(limits, words)
    TARGET.write_text(json.dumps(fitted, indent=2) + "\n")
    print_counts(corpus, copies)


if __name__ == "__main__":
    main()
