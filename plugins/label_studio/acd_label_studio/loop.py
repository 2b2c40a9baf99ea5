"""The steps of the labelling loop that talk to Label Studio."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from acd_core import Tally
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning, refit
from acd_label_studio import choosing, labels, tasks
from acd_label_studio.studio import Studio
from acd_label_studio.workspace import Candidate, Workspace
from acd_learning.selection import Order


def add_pairs(workspace: Workspace, studio: Studio, found: Iterable[Candidate], limit: int, tally: Tally) -> int:
    """Import the most useful of the pairs that the project lacks, and return how many."""
    settings, tuning = workspace.settings(), workspace.tuning()
    present = {task["data"].get("acd_pair") for task in studio.export(settings.project)}
    new: dict[str, Candidate] = {}
    for candidate in found:
        # A folder against its own library gives each pair both ways round.
        keys = {candidate.key, Candidate(candidate.reference, candidate.query, None).key}
        if not keys & present and not keys & new.keys():
            new[candidate.key] = candidate
    best_first = sorted(new.values(), key=lambda each: tasks.prediction(each, tuning, settings.order)["score"])
    chosen = choosing.cut(best_first[:limit], workspace.audio, tally)
    workspace.add(chosen)
    studio.import_tasks(
        settings.project, [tasks.task(each, settings.audio_prefix, tuning, settings.order) for each in chosen]
    )
    return len(chosen)


def reorder(workspace: Workspace, studio: Studio, order: Order | None = None) -> None:
    """Give the pairs that are still to be judged the current model's guesses and scores."""
    settings, tuning, known = workspace.settings(), workspace.tuning(), workspace.candidates()
    workspace.save_settings(settings := replace(settings, order=order or settings.order))
    waiting = {
        task["id"]: tasks.prediction(known[task["data"]["acd_pair"]], tuning, settings.order)
        for task in studio.export(settings.project)
        if task["data"].get("acd_pair") in known and not task["annotations"]
    }
    studio.replace_predictions(settings.project, waiting)


def learn(workspace: Workspace, studio: Studio) -> Iterator[str]:
    """Pull the labels and refit, saying what happens."""
    pulled = labels.read(studio.export(workspace.settings().project), workspace)
    pulled.save(workspace)
    yield from pulled.summary()
    base = workspace.base_model.read_bytes()
    judged = [(match, tasks.VERDICTS[each.verdict]) for each in pulled.resolved if (match := each.candidate.match)]
    tuning, trials = refit(Tuning.of(base), workspace.tuning(), judged)
    yield from map(str, trials)
    if any(trial.adopted for trial in trials):
        replace_file(workspace.model, tuning.into(base))
        reorder(workspace, studio)
        yield f"Wrote {workspace.model}: `acd upgrade --model` gives it to a library"
