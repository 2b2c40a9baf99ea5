"""The steps of the labelling loop that talk to Label Studio: adding pairs, reordering them, and learning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from acd_core import Tally
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning, refit
from acd_label_studio import choosing, labels, tasks
from acd_label_studio.client import LabelStudioClient
from acd_label_studio.workspace import Candidate, Workspace
from acd_learning.selection import Order


def add_pairs(
    workspace: Workspace, studio: LabelStudioClient, found: Iterable[Candidate], limit: int, tally: Tally
) -> int:
    """Import up to `limit` of the most useful pairs that the project lacks, and return how many were imported."""
    settings = workspace.settings()
    tuning = workspace.tuning()
    present = {task["data"].get("acd_pair") for task in studio.export(settings.project)}
    new: dict[str, Candidate] = {}
    for candidate in found:
        # Matching a folder against its own library gives each pair both ways round, and one of the two is enough.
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


def reorder(workspace: Workspace, studio: LabelStudioClient, order: Order | None = None) -> None:
    """Give the unanswered tasks the current model's guesses and scores. An `order` replaces the project's own."""
    settings = workspace.settings()
    settings = replace(settings, order=order or settings.order)
    tuning = workspace.tuning()
    known = workspace.candidates()
    workspace.save_settings(settings)
    waiting = {
        task["id"]: tasks.prediction(known[task["data"]["acd_pair"]], tuning, settings.order)
        for task in studio.export(settings.project)
        if task["data"].get("acd_pair") in known and not task["annotations"]
    }
    studio.replace_predictions(settings.project, waiting)


def learn(workspace: Workspace, studio: LabelStudioClient) -> Iterator[str]:
    """Pull the labels, refit the model to them, and yield lines that tell the user what happened."""
    pulled = labels.read(studio.export(workspace.settings().project), workspace)
    pulled.save(workspace)
    yield from pulled.summary()
    base = workspace.base_model.read_bytes()
    judged = [(match, tasks.VERDICTS[each.verdict]) for each in pulled.resolved if (match := each.candidate.match)]
    tuning, evaluations = refit(Tuning.of(base), workspace.tuning(), judged)
    yield from map(str, evaluations)
    if any(evaluation.adopted for evaluation in evaluations):
        replace_file(workspace.model, tuning.into(base))
        reorder(workspace, studio)
        yield f"Wrote {workspace.model}: `acd upgrade --model` gives it to a library"
