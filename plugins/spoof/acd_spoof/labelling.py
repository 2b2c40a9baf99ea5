"""Sends chosen files to Label Studio to be labelled as real or synthetic, and fetches people's answers."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acd_core import InputError, Tally, UsageError
from acd_core.edits import save_flac
from acd_core.excerpts import read_windows
from acd_core.support.files import replace_file
from acd_core.tables import read_table, write_table
from acd_label_studio.choosing import CLIP_HZ
from acd_label_studio.client import DEFAULT_URL, LabelStudioClient
from acd_label_studio.tasks import MODEL_VERSION
from acd_label_studio.workspace import LONGEST_SHOWN_S, clip_url

# The page shows neither the file's name nor the detector's guess, because either would sway the answer.
CONFIG = """<View>
  <Header value="Is this a person's own voice?" size="3"/>
  <Audio name="audio" value="$audio" hotkey="a"/>
  <Choices name="verdict" toName="audio" choice="single-radio" required="true" showInline="true">
    <Choice value="real" alias="bonafide" hotkey="1"/>
    <Choice value="synthetic" alias="spoof" hotkey="2"/>
  </Choices>
  <Header value="Keys: a plays, 1 and 2 choose, Ctrl+Enter submits, Ctrl+Space skips" size="5"/>
</View>"""
# Label Studio shows the task with the lowest score first, and a score must be under 1. A task's score is therefore
# place / (place + _SCORE_SCALE), which rises with its place for any positive scale.
_SCORE_SCALE = 1000


@dataclass
class Project:
    """A project in Label Studio, with the folder that holds its clips and labels. The token is never stored there."""

    folder: Path
    studio: LabelStudioClient
    # The URL, the project's number, its audio prefix, and the file behind each clip, as stored in spoof.json.
    state: dict[str, Any]

    @classmethod
    def open(cls, folder: Path, url: str | None, token: str | None) -> Project:
        """Open the project in `folder`, or prepare a new one, which is created when files are first sent."""
        state = {"url": (url or DEFAULT_URL).rstrip("/"), "files": {}}
        with suppress(FileNotFoundError):
            state = json.loads((folder / "spoof.json").read_bytes())
        if url and url.rstrip("/") != state["url"]:
            raise UsageError(f"{folder} belongs to {state['url']}: choose a new folder with --work")
        return cls(folder.resolve(), LabelStudioClient(str(state["url"]), token), state)

    @property
    def labels(self) -> Path:
        return self.folder / "spoof-labels.csv"

    def sent(self) -> set[str]:
        """Return the files that are in the project now, or that were labelled before their tasks were deleted."""
        self.studio.check_access()
        return {name for name, _ in self._tasks()} | self._pulled().keys()

    def send(self, names: Sequence[str], tally: Tally) -> None:
        """Add a task for each file. People get the files in this order, after any that were sent before."""
        audio = self.folder / "audio"
        audio.mkdir(parents=True, exist_ok=True)
        clips = {f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.flac": name for name in names}
        for clip, name in tally.track(clips.items(), "Cutting", len(clips)):
            save_flac(audio / clip, next(read_windows(name, CLIP_HZ, LONGEST_SHOWN_S)), CLIP_HZ)
        if "project" not in self.state:
            with self.studio.creating_project("acd synthetic speech", CONFIG) as project:
                self.state |= {"project": project, "prefix": self.studio.add_storage(project, audio, next(iter(clips)))}
        first = len(self.state["files"])
        self.state["files"] |= clips
        replace_file(self.folder / "spoof.json", json.dumps(self.state).encode())
        tasks = [
            {
                "data": {"audio": clip_url(self.state["prefix"], clip), "acd_clip": clip},
                "predictions": [
                    {"model_version": MODEL_VERSION, "score": place / (place + _SCORE_SCALE), "result": []}
                ],
            }
            for place, clip in enumerate(clips, first)
        ]
        self.studio.import_tasks(self.state["project"], tasks)

    def pull(self) -> int:
        """Write the majority's label for each file, and return how many files have one.

        A file whose task has been deleted keeps its earlier label.
        """
        if "project" not in self.state:
            raise InputError(f"nothing was sent from {self.folder}: `acd spoof send` does that")
        labels = self._pulled() | {name: _majority(task) for name, task in self._tasks()}
        rows = [{"file": name, "label": label} for name, label in labels.items() if label]
        write_table(self.labels, ("file", "label"), rows)
        return len(rows)

    def _pulled(self) -> dict[str, str]:
        if not self.labels.exists():
            return {}
        table = read_table(self.labels, ("file", "label"))
        return dict(zip(table.texts("file"), table.texts("label"), strict=True))

    def _tasks(self) -> list[tuple[str, Mapping[str, Any]]]:
        tasks = self.studio.export(self.state["project"]) if "project" in self.state else []
        return [(name, task) for task in tasks if (name := self.state["files"].get(task["data"].get("acd_clip")))]


def _majority(task: Mapping[str, Any]) -> str:
    """Return the label that more than half of a task's answers give, or "" if there is none."""
    answers = (part for each in task["annotations"] if not each["was_cancelled"] for part in each["result"])
    ranked = Counter(choice for answer in answers for choice in answer["value"].get("choices", ())).most_common()
    return str(ranked[0][0]) if ranked and ranked[0][1] > sum(count for _, count in ranked) / 2 else ""
