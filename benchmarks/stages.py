"""Finds the stage of the search at which the yardstick's hard copies are lost, leaving out each part of it in turn."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from search import add_yardstick_argument
from yardstick.scoring import read_truth, true_copies

import acd_core
from acd_core.audio import listen
from acd_core.decoding.ffmpeg import decode
from acd_core.neural import judge, sketch
from acd_core.neural.budgets import OPENING
from acd_core.neural.chunks import Chunk
from acd_core.neural.frontend import spectrogram
from acd_core.neural.query import describe_query
from acd_core.neural.retrieve import retrieve
from acd_core.neural.seeds import find_seeds

NORMAL = OPENING[acd_core.Effort.NORMAL]
# Each variant gives the budget of the search, whether the descriptor's second view (of what is under talk) is used,
# and whether the restorer is used.
VARIANTS = {
    "as shipped": (NORMAL, True, True),
    "no screen: verify the best 20": (replace(NORMAL, n_unscreened=20, n_screened=0), True, True),
    "no restorer: plain contrast": (NORMAL, True, False),
    "no view under talk": (NORMAL, False, True),
    "no other pitches": (replace(NORMAL, probes=NORMAL.probes[:1]), True, True),
}


class FirstView:
    """Stands in for a descriptor, and offers only its first view."""

    n_views = 1

    def __init__(self, descriptor) -> None:
        self.describe, self.hop_frames = descriptor.describe, descriptor.hop_frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_yardstick_argument(parser)
    yardstick = parser.parse_args().yardstick
    rows = list(true_copies(read_truth(yardstick / "hard.csv")).values())
    paths = [yardstick / "queries" / "hard" / f"{row['query']}.wav" for row in rows]
    powers = [np.concatenate(list(spectrogram(listen(decode(path).blocks)))) for path in paths]
    is_talked_over = np.array(["voiceover" in row["edits"] for row in rows])
    with acd_core.Library.temporary() as library:
        library.add(yardstick / "references")
        numbers = {Path(entry.path).stem: entry.recording for entry in library.entries()}
        engine = library._reader.engine
        references = engine.references(None)
        print(f"{'share of copies (talked over)':32}{'retrieved':>16}{'followed':>16}{'ranked first':>16}")
        for name, (budget, uses_both_views, restored) in VARIANTS.items():
            descriptor = engine.descriptor if uses_both_views else FirstView(engine.descriptor)
            # For each copy, this says whether its reference was retrieved, followed and ranked first.
            reached = []
            for row, power in zip(rows, powers, strict=True):
                chunk = Chunk(power, 0, len(power), 0)
                true_recording = numbers[row["reference"]]
                query = [series for probe in budget.probes for series in describe_query(descriptor, chunk, probe)]
                candidates = retrieve(references, query, budget)
                template = judge.restore(power)[0] if restored else sketch.contrast(power)
                seeds = find_seeds(references, candidates, query, template * sketch.audible(power)[:, None], 0, budget)
                tried = candidates.recordings[: None if budget.n_screened else budget.n_unscreened]
                followed = [seed.candidate.recording for seed in seeds]
                reached.append((true_recording in tried, true_recording in followed, true_recording in followed[:1]))
            print(
                f"{name:32}",
                *(f"{each.mean():8.3f} ({each[is_talked_over].mean():.2f})" for each in np.transpose(reached)),
            )


if __name__ == "__main__":
    main()
