"""The countermeasure's six systems on the corpus from spoof_corpus.py: equal error rate against the amount chosen."""

import argparse
import csv
import time
from pathlib import Path

import numpy as np
import soundfile
import torch
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from spoof_corpus import KNOWN

from acd_core import Tally
from acd_core.scoring import equal_error_rate
from acd_pretrained import FROZEN_DEPTH
from acd_pretrained.encoder import Encoder
from acd_spoof.detector import log_odds
from acd_spoof.learning import Learner, Plan
from acd_spoof.systems import System

SEEDS, N_ROUNDS = (0, 1, 2), 8


def generators(corpus: Path, name: str) -> dict[str, str]:
    return {str(corpus / row["file"]): row["generator"] for row in csv.DictReader((corpus / f"{name}.csv").open())}


def errors(scores: np.ndarray, makers: np.ndarray) -> dict[str, float]:
    """Return the equal error rate of all real speech against each group of generators."""
    unseen = sorted(set(makers.tolist()) - {*KNOWN, "-"})
    groups = {"unseen": unseen, "known": KNOWN} | {name: [name] for name in (*unseen, *KNOWN)}
    parts = {name: np.isin(makers, [*group, "-"]) for name, group in groups.items()}
    return {name: equal_error_rate(scores[part], makers[part] != "-") for name, part in parts.items()}


def giveaways(path: str) -> list[float]:
    """Length, level, the share of silence, the file's size and the bandwidth."""
    samples, _ = soundfile.read(path)
    power, spectrum = np.square(samples.reshape(-1, 160)).mean(axis=1), np.abs(np.fft.rfft(samples)) ** 2
    bandwidth = np.flatnonzero(np.convolve(spectrum, np.ones(100), "same") > spectrum.mean() / 100)[-1]
    return [len(samples), power.mean(), np.mean(power < power.max() / 1000), Path(path).stat().st_size, bandwidth]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path, help="gets the features, and spoof.png")
    parser.add_argument("--encoder", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--layers", type=int)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    sets = [generators(arguments.corpus.resolve(), name) for name in ("seed", "pool", "test")]
    labels = [{name: "bonafide" if maker == "-" else "spoof" for name, maker in each.items()} for each in sets]
    taught, tested, makers = labels[0] | labels[1], list(sets[2]), np.array(list(sets[2].values()))
    cheat = HistGradientBoostingClassifier(max_depth=3).fit(list(map(giveaways, taught)), list(taught.values()))
    print("giveaways alone:", errors(cheat.decision_function(list(map(giveaways, tested))), makers), flush=True)

    encoder, results = Encoder(arguments.encoder, arguments.layers, depth=FROZEN_DEPTH), {}
    started_s = time.process_time()
    for name in tested[:20]:
        encoder.embed(soundfile.read(name, dtype="float32")[0])
    print(f"{20 * soundfile.info(tested[0]).duration / (time.process_time() - started_s):.1f} times real time")
    for system in System:
        runs = []
        for seed in SEEDS:
            # Each seed also draws another four fifths of the seed set: a linear layer has little else to vary.
            rng = np.random.default_rng(seed)
            first = {name: label for name, label in labels[0].items() if rng.random() < 0.8}
            plan = Plan(system, n_rounds=N_ROUNDS, seed=seed)
            scratch = arguments.work / "run"
            scratch.mkdir(exist_ok=True)
            for stale in scratch.glob("*/*"):
                stale.unlink()
            learner = Learner(encoder, first, labels[1], labels[2], plan, scratch, Tally())
            scored = (np.array(list(map(log_odds, learner.logits(tested).values()))) for _ in learner.run(str))
            runs.append([errors(scores, makers) for scores in scored])
        results[system] = {by: 100 * np.array([[each[by] for each in run] for run in runs]) for by in runs[0][0]}
        for by, rates in results[system].items():
            print(f"{system:16}{by:15}", rates.mean(axis=0).round(1), "last:", rates[:, -1].round(1), flush=True)

    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, by in zip(figure.subplots(1, 2), ("unseen", "known"), strict=True):
        for system, rates in results.items():
            curves, shares = np.broadcast_to(rates[by], (len(SEEDS), N_ROUNDS + 1)), np.linspace(0, 50, N_ROUNDS + 1)
            (line,) = axes.plot(shares, curves.mean(axis=0), "o-" if system.is_active else "--", label=system, ms=3)
            axes.fill_between(shares, curves.min(axis=0), curves.max(axis=0), color=line.get_color(), alpha=0.15)
        axes.set(title=f"New speakers, {by} generators", xlabel="Pool chosen, %", ylabel="Equal error rate, %")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(System), frameon=False)
    figure.savefig(arguments.work / "spoof.png")


if __name__ == "__main__":
    main()
