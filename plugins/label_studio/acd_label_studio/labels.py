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
# These two tolerances were set by hand. A match counts as cut short if it runs on past the part that was shown by the
# first, and a region counts as reaching the cut if it ends within the second.
_CUT_SHORT_S = 0.01
_AT_THE_CUT_S = 0.25


@dataclass(frozen=True)
class Answer:
    """One person's answer on one pair."""

    verdict: str
    # The start and end of the region in each clip, in the clips' own times. It is None unless both clips have one.
    spans_s: list[float] | None


@dataclass(frozen=True)
class Label:
    """The verdict that people's answers on one pair add up to."""

    candidate: Candidate
    verdict: str
    answers: Sequence[Answer]

    def row(self) -> dict[str, object]:
        """Return the label as a row of labels.csv."""
        is_copy = VERDICTS[self.verdict] is not None
        return {
            "query": self.candidate.query,
            "reference": self.candidate.reference,
            "is_copy": int(is_copy),
            "difficulty": self.verdict.replace("_", "-") if is_copy else "",
            **dict(zip(SPAN_COLUMNS, self._spans_s() if is_copy else (), strict=False)),
            "n_answers": len(self.answers),
            "agreement": round(sum(answer.verdict == self.verdict for answer in self.answers) / len(self.answers), 3),
        }

    def _spans_s(self) -> list[float]:
        """Return the median of the regions of those who heard a copy, in the files' times, or [] if none was drawn."""
        drawn = [answer.spans_s for answer in self.answers if answer.spans_s and VERDICTS[answer.verdict]]
        if not drawn:
            return []
        query_offset_s, reference_offset_s = self.candidate.offsets_s
        offsets_s = (query_offset_s, query_offset_s, reference_offset_s, reference_offset_s)
        edges = zip(zip(*drawn, strict=True), offsets_s, strict=True)
        edges_s = [round(median(times_s) + offset_s, 3) for times_s, offset_s in edges]
        if match := self.candidate.match:
            # Only the start of a long match is shown, so a region that reaches the cut is extended to the match's end.
            ends_s = (match.query_end, match.reference_end)
            for place, (_, cut_s), end_s in zip((1, 3), self.candidate.shown_spans_s(), ends_s, strict=True):
                if end_s > cut_s + _CUT_SHORT_S and edges_s[place] > cut_s - _AT_THE_CUT_S:
                    edges_s[place] = end_s
        return edges_s


@dataclass(frozen=True)
class Labels:
    """Everything that one export says."""

    resolved: list[Label]
    # The number of pairs that everyone skipped.
    n_skipped: int
    # The number of pairs on which as many people heard a copy as heard none.
    n_tied: int
    # The verdicts on each pair that several people judged.
    overlaps: list[list[str]]

    def save(self, workspace: Workspace) -> None:
        """Write labels.csv. The old file is kept under another name if it has labels that would otherwise be lost."""
        path = workspace.labels
        if path.exists():
            old = read_table(path, ("query", "reference"))
            pairs = {(label.candidate.query, label.candidate.reference) for label in self.resolved}
            if set(zip(old.texts("query"), old.texts("reference"), strict=True)) - pairs:
                aside = path.with_stem(f"labels-{path.stat().st_mtime_ns}")
                path.replace(aside)
                say(f"Some earlier labels are gone from the export, so they are kept in {aside}")
        write_table(workspace.labels, COLUMNS, (label.row() for label in self.resolved))

    def summary(self) -> list[str]:
        """Return lines that tell the user how many pairs are labelled, and how well the people agree."""
        lines = [f"{len(self.resolved):,} labelled, {self.n_skipped:,} only skipped, {self.n_tied:,} left out as tied"]
        if self.overlaps:
            share, alpha = agreement(self.overlaps)
            figures = f"{share:.0%} of their answers agree, and Krippendorff's alpha is {alpha:.2f}"
            lines.append(f"Several people judged {len(self.overlaps):,}: {figures}")
        return lines


def read(export: Iterable[Mapping[str, Any]], workspace: Workspace) -> Labels:
    """Resolve the tasks of an export into labels. Only each person's latest answer on a pair counts."""
    known = workspace.candidates()
    prefix = workspace.settings().audio_prefix
    answers: dict[Candidate, dict[object, Answer]] = {}
    try:
        for task in export:
            annotations = task["annotations"]
            if not annotations:
                continue
            candidate = known.get(task["data"].get("acd_pair"))
            if not candidate:
                files = [workspace.locate(task["data"].get(side), prefix) for side in "ab"]
                if None in files:
                    raise InputError(f"task {task['id']} is not a pair of {workspace.folder}")
                candidate = Candidate(str(files[0]), str(files[1]), None)
            by_person = answers.setdefault(candidate, {})
            # A skipped annotation still carries the pre-annotation, which is the model's guess and nobody's answer.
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
    """Return the combined verdict, or None if the vote on whether the pair is a copy is tied.

    The kind of a copy is the median of the kinds that were given, and the more edited one if two are in the middle.
    """
    copies = sorted((verdict for verdict in verdicts if VERDICTS[verdict]), key=list(VERDICTS).index)
    if 2 * len(copies) == len(verdicts):
        return None
    return copies[len(copies) // 2] if 2 * len(copies) > len(verdicts) else "not_copy"


def agreement(overlaps: Sequence[Sequence[str]]) -> tuple[float, float]:
    """Return the share of answers that agree with another on the same pair, and Krippendorff's nominal alpha."""

    def n_agreeing(verdicts: Sequence[str]) -> float:
        return sum(count * (count - 1) for count in Counter(verdicts).values()) / (len(verdicts) - 1)

    every = [verdict for verdicts in overlaps for verdict in verdicts]
    observed = sum(map(n_agreeing, overlaps)) / len(every)
    by_chance = n_agreeing(every) / len(every)
    return observed, 1.0 if by_chance == 1 else (observed - by_chance) / (1 - by_chance)


def _answer(result: Sequence[Mapping[str, Any]]) -> Answer | None:
    def values(name: str) -> list[Any]:
        return [entry["value"] for entry in result if entry.get("from_name") == name]

    verdicts = [choice for value in values("verdict") for choice in value["choices"] if choice in VERDICTS]
    if not verdicts:
        return None
    # The last region on each side is used, because one that was drawn beside the model's is a correction of it.
    regions = [values(f"span_{side}")[-1:] for side in "ab"]
    spans_s = [float(region[0][edge]) for region in regions for edge in ("start", "end")] if all(regions) else None
    return Answer(verdicts[0], spans_s)
