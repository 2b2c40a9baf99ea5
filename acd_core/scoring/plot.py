"""Draws the precision-recall plot."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from acd_core.scoring.report import Report


def plot(report: Report, path: Path) -> None:
    """Draw the curve of all queries and of each difficulty. The suffix of `path` chooses the image format."""
    figure = Figure(figsize=(6, 4.5), dpi=150, layout="constrained")
    axes = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    curves = {"all": report.overall} | (report.by_difficulty if len(report.by_difficulty) > 1 else {})
    for name, part in curves.items():
        recalls, precisions = part.figures.recalls, part.figures.precisions
        # The area under these steps is the micro-AP.
        x = [0, *recalls, max(recalls, default=0)]
        y = [next(iter(precisions), 0), *precisions, 0]
        label = f"{name}: micro-AP {part.figures.values['micro_ap']:.3f}"
        axes.step(x, y, where="pre", label=label)
    axes.grid(alpha=0.3)
    # The names come from the user's table, where a dollar sign must not be read as the start of a formula.
    for text in axes.legend(loc="lower left").get_texts():
        text.set_parse_math(False)
    figure.savefig(path)
