"""The copy-detection paper's experiment: its baseline, frozen and fine-tuned, beside acd with and without verifying."""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import torch
from measure import ACD

import acd_clap
from acd_core import Library, hookimpl, scoring
from acd_core.audio import listen
from acd_core.decoding.ffmpeg import decode
from acd_core.neural.budgets import OPENING
from acd_core.neural.chunks import Chunk
from acd_core.neural.frontend import spectrogram
from acd_core.neural.query import describe_query
from acd_core.neural.retrieve import retrieve
from acd_core.records import Effort


class OneEncoder:
    """Both heads sit on the same encoder, so each clip need go through it only once."""

    def __init__(self) -> None:
        self.vectors, self.encoder = {}, None

    @hookimpl
    def acd_descriptor(self, model: bytes):
        descriptor = acd_clap.acd_descriptor(model)
        self.encoder, descriptor.encoder = self.encoder or descriptor.encoder, self
        return descriptor

    def embed(self, clip: np.ndarray) -> np.ndarray:
        if (key := hash(clip.tobytes())) not in self.vectors:
            self.vectors[key] = self.encoder.embed(clip)
        return self.vectors[key]


def matches(library: Library, queries: Path) -> Iterator[dict]:
    return (match.record() for match in library.match_many(queries, threshold=0))


def best(library: Library, queries: Path) -> Iterator[dict]:
    """The paper gives a query only its best reference."""
    return (max(same, key=itemgetter("score")) for _, same in groupby(matches(library, queries), itemgetter("query")))


def nearest(library: Library, queries: Path) -> Iterator[dict]:
    """Give each query the reference whose descriptors have the highest mean cosine along a line."""
    names = {entry.recording: entry.path for entry in library.entries()}
    engine, budget = library._reader.engine, OPENING[Effort.NORMAL]
    for path in queries.rglob("*.flac"):
        power = np.concatenate(list(spectrogram(listen(decode(path).blocks))))
        chunk = Chunk(power, 0, len(power), 0)
        query = [series for probe in budget.probes for series in describe_query(engine.descriptor, chunk, probe)]
        if candidates := retrieve(engine.references(None), query, budget):
            place = candidates[candidates.similarities.argmax()]
            yield {"query": str(path), "reference": names[place.recording], "score": place.similarity}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="from `acd dataset build`, of audio that neither model has heard")
    parser.add_argument("training", type=Path, help="a folder of other audio, for the baseline's dense layers")
    parser.add_argument("work", type=Path, help="a new folder, or one that holds only the baseline's models")
    arguments, encoder_options = parser.parse_known_args()
    models = {"baseline, frozen": ["--steps", "0"], "baseline, fine-tuned": []}
    for name, options in models.items():
        places = ["--out", arguments.work / f"{name}.safetensors", "--work", arguments.work / "training"]
        subprocess.run([*ACD, "clap", "train", arguments.training, *places, *options, *encoder_options], check=True)
    torch.set_num_threads(1)
    shared = OneEncoder()
    systems = {name: {"model": arguments.work / f"{name}.safetensors", "plugins": [shared]} for name in models}
    for name, options in (systems | {"acd, unverified": {}, "acd": {}}).items():
        with Library(arguments.work / name, jobs=1, **options) as library:
            library.add(arguments.set / "references")
            started_s = time.process_time()
            records = list(
                {"acd": matches, "acd, unverified": nearest}.get(name, best)(
                    library, arguments.set.resolve() / "queries"
                )
            )
        cost_s = time.process_time() - started_s
        (found := arguments.work / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
        report = scoring.score(arguments.set, found)
        print(f"{name}: {1000 * cost_s / report.overall.n_queries:.0f} CPU ms a query")
        for part, scored in report.by_difficulty.items():
            low, high = scored.figures.intervals.get("micro_ap", (0, 0))
            print(
                f"  {part:12}{scored.n_copies:4} {scored.figures.values['micro_ap']:.3f}, {low:.2f} to {high:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
