"""Turns Label Studio's export into one label for each pair."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from acd_core import InputError
from acd_core.cli.console import say
from acd_core.pairs import SPAN_COLUMNS
from acd_core.tables import read_table, write_table
from acd_label_studio.tasks import VERDICTS
from acd_label_studio.workspace import Candidate, Workspace

COLUMNS = ("query", "reference", "is_copy", "difficulty", *SPAN_COLUMNS, "n_answers", "agreement")


@dataclass(frozen=True)
class Answer:
    verdict: str
    # In the clips' times. None unless both sides have a region.
    spans_s: list[float] | None


@dataclass(frozen=True)
class Label:
    candidate: Candidate
    verdict: str
    answers: Sequence[Answer]

    def row(self) -> dict[str, object]:
        is_copy = VERDICTS[self.verdict] is not None
        drawn = [answer.spans_s for answer in self.answers if answer.spans_s and VERDICTS[answer.verdict] and is_copy]
        offsets_s = [offset_s for offset_s in self.candidate.offsets_s for _ in range(2)]
        edges_s = [
            round(median(edge) + offset, 3) for edge, offset in zip(zip(*drawn, strict=True), offsets_s, strict=False)
        ]
        if edges_s and (match := self.candidate.match):
            # An end that was left where a long match was cut short stands for the real one.
            whole_s = (match.query_end, match.reference_end)
            for n, (_, shown_s), end_s in zip((1, 3), self.candidate.shown_spans_s(), whole_s, strict=True):
                edges_s[n] = end_s if end_s > shown_s + 0.01 and edges_s[n] > shown_s - 0.25 else edges_s[n]
        return {
            "query": self.candidate.query,
            "reference": self.candidate.reference,
            "is_copy": int(is_copy),
            "difficulty": self.verdict.replace("_", "-") * is_copy,
            **dict(zip(SPAN_COLUMNS, edges_s, strict=False)),
            "n_answers": len(self.answers),
            "agreement": round(sum(answer.verdict == self.verdict for answer in self.answers) / len(self.answers), 3),
        }


@dataclass(frozen=True)
class Labels:
    resolved: list[Label]
    n_skipped: int
    # Pairs on which as many said copy as said none.
    n_tied: int
    # The verdicts on each pair that several people judged.
    overlaps: list[list[str]]

    def save(self, workspace: Workspace) -> None:
        """Set the last file aside if it holds labels that these lack, as when tasks have been deleted."""
        if (path := workspace.labels).exists():
            old = read_table(path, ("query", "reference"))
            pairs = {(label.candidate.query, label.candidate.reference) for label in self.resolved}
            if set(zip(old.texts("query"), old.texts("reference"), strict=True)) - pairs:
                path.replace(aside := path.with_stem(f"labels-{path.stat().st_mtime_ns}"))
                say(f"Some earlier labels are gone from the export, so they are kept in {aside}")
        write_table(workspace.labels, COLUMNS, (label.row() for label in self.resolved))

    def summary(self) -> list[str]:
        lines = [f"{len(self.resolved):,} labelled, {self.n_skipped:,} only skipped, {self.n_tied:,} left out as tied"]
        if self.overlaps:
            share, alpha = agreement(self.overlaps)
            figures = f"{share:.0%} of their answers agree, and Krippendorff's alpha is {alpha:.2f}"
            lines.append(f"Several people judged {len(self.overlaps):,}: {figures}")
        return lines


def read(export: Iterable[Mapping[str, Any]], workspace: Workspace) -> Labels:
    known, prefix = workspace.candidates(), workspace.settings().audio_prefix
    answers: dict[Candidate, dict[object, Answer]] = {}
    try:
        for task in export:
            if not (annotations := task["annotations"]):
                continue
            if not (candidate := known.get(task["data"].get("acd_pair"))):
                files = [workspace.locate(task["data"].get(side), prefix) for side in "ab"]
                if None in files:
                    raise InputError(f"task {task['id']} is not a pair of {workspace.folder}")
                candidate = Candidate(str(files[0]), str(files[1]), None)
            by_person = answers.setdefault(candidate, {})
            # A skip carries the pre-annotation, which is the model's guess and nobody's answer.
            for annotation in sorted(annotations, key=lambda each: each["updated_at"]):
                if not annotation["was_cancelled"] and (answer := _answer(annotation["result"])):
                    by_person[str(annotation["completed_by"])] = answer
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise InputError("that is not Label Studio's full JSON export") from error
    answered = {candidate: list(by_person.values()) for candidate, by_person in answers.items() if by_person}
    verdicts = {candidate: resolve([answer.verdict for answer in given]) for candidate, given in answered.items()}
    resolved = [Label(candidate, verdict, answered[candidate]) for candidate, verdict in verdicts.items() if verdict]
    overlaps = [[answer.verdict for answer in given] for given in answered.values() if len(given) > 1]
    return Labels(resolved, len(answers) - len(answered), len(answered) - len(resolved), overlaps)


def resolve(verdicts: Sequence[str]) -> str | None:
    """Vote on whether it is a copy, and then take the middle kind, or the more edited of two."""
    copies = sorted((verdict for verdict in verdicts if VERDICTS[verdict]), key=list(VERDICTS).index)
    if 2 * len(copies) == len(verdicts):
        return None
    return copies[len(copies) // 2] if 2 * len(copies) > len(verdicts) else "not_copy"


def agreement(overlaps: Sequence[Sequence[str]]) -> tuple[float, float]:
    """Return the share of answers that another on the same pair agrees with, and Krippendorff's nominal alpha."""

    def n_agreeing(verdicts: Sequence[str]) -> float:
        return sum(count * (count - 1) for count in Counter(verdicts).values()) / (len(verdicts) - 1)

    every = [verdict for verdicts in overlaps for verdict in verdicts]
    observed, by_chance = sum(map(n_agreeing, overlaps)) / len(every), n_agreeing(every) / len(every)
    return observed, 1.0 if by_chance == 1 else (observed - by_chance) / (1 - by_chance)


def _answer(result: Sequence[Mapping[str, Any]]) -> Answer | None:
    def values(name: str) -> list[Any]:
        return [entry["value"] for entry in result if entry.get("from_name") == name]

    verdicts = [choice for value in values("verdict") for choice in value["choices"] if choice in VERDICTS]
    if not verdicts:
        return None
    # A region that was drawn beside the model's corrects it.
    regions = [values(f"span_{side}")[-1:] for side in "ab"]
    spans_s = [float(region[0][edge]) for region in regions for edge in ("start", "end")] if all(regions) else None
    return Answer(verdicts[0], spans_s)
