"""Runs `acd dupes` on collections of sounds that are alike, and counts false records and planted copies found."""

import argparse
import json
import os
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
from like_collections import HELD_OUT, TUNED_ON, Collection, Materials
from measure import ACD, cpu_seconds
from yardstick import edits
from yardstick.options import REPORTED_SEED, add_audio_options
from yardstick.programs import new_folder, require_editors
from yardstick.queries import Query
from yardstick.sources import MIN_RMS, RATE_HZ, rms

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from related import coherence

N_SOUNDS = 1000
N_PLANTED = 100
# A sound is used only if it is this long, and is cut to the greater length.
MIN_LENGTH_S, MAX_LENGTH_S = 0.1, 8
# A copy gets one or two of the yardstick's easy edits. Those that mix in another recording are left out.
STAGES = [[edit for edit in stage if edit not in (edits.voiceover, edits.mix)] for _, stage in edits.STAGES]
# Real collections hold a few true duplicates, and lines that were spliced from one take. Two sounds are taken to share
# a recording if their phases agree this well over the band, whatever acd says. Chance gives under 0.1. Two strikes of
# one drum and two phrases on one sampled piano are partly in phase too, so those must agree far better.
MIN_COHERENCE = 0.25
MIN_INSTRUMENT_COHERENCE = 0.6
INSTRUMENTS = "drums", "piano"


def write(path: Path, samples: np.ndarray) -> None:
    soundfile.write(path, samples * 0.5 / np.abs(samples).max(), RATE_HZ)


def build(collection: Collection, materials: Materials, target: Path) -> None:
    """Write NUMBER.flac for each sound, and NUMBER-EDITS.flac for each planted copy."""
    rng, max_samples = materials.rng, MAX_LENGTH_S * RATE_HZ
    usable = (each for each in collection(materials) if len(each) > MIN_LENGTH_S * RATE_HZ and rms(each) > MIN_RMS)
    sounds = [each[:max_samples] for each in islice(usable, N_SOUNDS)]
    with new_folder(target) as folder:
        for number, samples in enumerate(sounds):
            write(folder / f"{number}.flac", samples)
        for number in rng.choice(len(sounds), N_PLANTED, replace=False):
            copy = Query(sounds[number], rng, outsiders={})
            stages = sorted(rng.choice(len(STAGES), rng.integers(1, 3), replace=False))
            chosen = [STAGES[stage][rng.integers(len(STAGES[stage]))] for stage in stages]
            for edit in chosen:
                edit(copy)
            write(folder / f"{number}-{'-'.join(edit.__name__ for edit in chosen)}.flac", copy.samples)


def original_of(path: str) -> Path:
    return Path(path).with_stem(Path(path).stem.partition("-")[0])


def coherence_of(*paths: Path) -> float:
    return coherence(*(soundfile.read(path)[0] for path in paths), RATE_HZ)


def figures(folder: Path, records: list[dict], min_coherence: float) -> dict[str, object]:
    found, false_scores, n_duplicates = set(), [], 0
    for record in records:
        pair = record["query"], record["reference"]
        originals = list(map(original_of, pair))
        if originals[0] != originals[1] and coherence_of(*originals) < min_coherence:
            false_scores.append(record["score"])
            continue
        found |= {path for path in pair if Path(path) not in originals}
        n_duplicates += originals[0] != originals[1]
    return {
        "sounds": len(os.listdir(folder)) - N_PLANTED,
        "false_records": len(false_scores),
        "highest_false_score": max(false_scores, default=None),
        "planted_found": len(found) / N_PLANTED,
        "records_of_true_duplicates": n_duplicates,
    }


def main() -> None:
    collections = {collection.__name__: collection for collection in (*TUNED_ON, *HELD_OUT)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK", help="gets each collection, which later runs reuse")
    add_audio_options(parser)
    parser.add_argument("--seed", type=int, default=REPORTED_SEED, help="another seed draws other sounds and edits")
    parser.add_argument("--only", nargs="+", choices=collections, default=collections, metavar="COLLECTION")
    parser.add_argument("--build-only", action="store_true", help="make the collections, and do not run acd")
    arguments = parser.parse_args()
    require_editors()
    for name in arguments.only:
        folder = arguments.work.absolute() / f"{name}-{arguments.seed}"
        if not folder.exists():
            materials = Materials(arguments.cache, arguments.esc10, np.random.default_rng(arguments.seed))
            build(collections[name], materials, folder)
        if not arguments.build_only:
            out = folder.with_suffix(".jsonl")
            cpu_seconds(*ACD, "dupes", folder, "--format", "jsonl", out=out)
            records = list(map(json.loads, out.read_text().splitlines()))
            min_coherence = MIN_INSTRUMENT_COHERENCE if name in INSTRUMENTS else MIN_COHERENCE
            print(json.dumps({"collection": name, **figures(folder, records, min_coherence)}), flush=True)


if __name__ == "__main__":
    main()
