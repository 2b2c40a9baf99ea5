"""Fits the weights that turn the MASK and Philips engines' evidence into log odds, and prints them.

Edited stretches of the training audio are matched against a library of two thirds of that audio, and a logistic
regression learns which matches are right. Copy the printed weights into each plugin's fingerprint.py.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from acd_core import Clip, DecodeError, Library, Tally
from acd_core.audio import Floats
from acd_core.decoding.sources import gather
from acd_core.edits import Studio, Take, draw_edits, edit, installed_transforms
from acd_core.excerpts import excerpts
from acd_core.neural.fitting import fit
from acd_core.odds import Chances
from acd_core.plugins import installed_plugins

RATE_HZ = 16_000
# These sizes were set by hand. Larger ones give a steadier fit, and take longer.
LONGEST_S = 45
N_SOURCES = 1500
N_QUERIES = 3000
# A source that is shorter or quieter than this holds too little to make queries from.
SHORTEST_S = 1.5
QUIETEST_RMS = 1e-3
# A source is left out if it matches another even this weakly, because a true match between the two is labelled false.
SHARED_AUDIO_SCORE = 0.3
HARD_SHARE = 0.3
# One query in three is a copy here, while scores suppose one in five. The weights are (1/5) / (1/3) and (4/5) / (2/3).
COPY_WEIGHT = 0.6
OTHER_WEIGHT = 1.2


def sources(folder: Path, rng: np.random.Generator) -> list[Clip]:
    """Return the openings of randomly chosen files, favouring larger files, and leaving out those that share audio."""
    files = gather(folder, installed_plugins(), Tally())
    clips = []
    weights = np.sqrt([file.stamp.size_bytes for file in files])
    for number in rng.choice(len(files), min(N_SOURCES, len(files)), replace=False, p=weights / weights.sum()):
        with suppress(DecodeError):
            (samples,) = excerpts(files[number].path, [(0, LONGEST_S)], RATE_HZ)
            if len(samples) > SHORTEST_S * RATE_HZ and samples.std() > QUIETEST_RMS:
                clips.append(Clip(samples, RATE_HZ, str(number)))
    with Library.temporary() as library:
        repeated = {record.query for record in library.duplicates(clips, threshold=SHARED_AUDIO_SCORE)}
    return [clip for clip in clips if clip.name not in repeated]


def queries(known: list[Clip], unknown: list[Clip], rng: np.random.Generator) -> Iterator[Clip]:
    """Yield edited stretches of 1 to 10 s, each named after its source. Every third comes from a `known` source."""

    def stretch(clips: list[Clip]) -> tuple[str, Take]:
        weights = np.sqrt([len(clip.samples) for clip in clips])
        clip = clips[rng.choice(len(clips), p=weights / weights.sum())]
        n_samples = int(RATE_HZ * 10 ** rng.random())
        samples = clip.samples[rng.integers(max(1, len(clip.samples) - n_samples)) :][:n_samples]
        return clip.name, Take(samples, RATE_HZ, 0.0, len(samples) / RATE_HZ)

    def unrelated() -> Floats:
        return stretch(unknown)[1].samples

    studio = Studio(rng, other=unrelated, speech=unrelated)
    for number in range(N_QUERIES):
        name, take = stretch(unknown if number % 3 else known)
        edits = draw_edits(installed_transforms(), rng, hard=rng.random() < HARD_SHARE)
        yield Clip(edit(take, edits, studio)[0].samples, RATE_HZ, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="the folder `audio` that corpus.py makes")
    rng = np.random.default_rng(0)
    clips = sources(parser.parse_args().audio, rng)
    known, unknown = clips[0::3] + clips[1::3], clips[2::3]
    asked = list(queries(known, unknown, rng))
    for engine in ("mask", "mask18", "philips"):
        with Library.temporary(engine=engine, jobs=1) as library:
            library.add(known)
            found = [(query, match) for query in asked for match in library.match(query, threshold=0) if match.evidence]
            library_s = library.info()["duration_s"]
        labels = np.array([query.name == match.reference for query, match in found])
        chances = [Chances().log(len(query.samples) / RATE_HZ, library_s) for query, _ in found]
        weights = np.where(labels, COPY_WEIGHT, OTHER_WEIGHT)
        fitted = fit(np.array([match.evidence for _, match in found]), labels, weights, -np.array(chances))
        print(engine, tuple(round(weight, 2) for weight in (*fitted.weights, fitted.bias)), flush=True)


if __name__ == "__main__":
    main()
