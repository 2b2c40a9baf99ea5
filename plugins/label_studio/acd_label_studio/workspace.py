"""The folder behind one labelling project: its settings, pairs, clips and models. It never holds a secret."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from acd_core import InputError, Match
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning
from acd_learning.selection import Order

FORMAT_VERSION = 1
LONGEST_SHOWN_S, CONTEXT_S = 26.0, 2.0
_LOCAL_FILES = "/data/local-files/"


@dataclass(frozen=True)
class Settings:
    url: str
    project: int
    # The audio folder as Label Studio names it, from its document root.
    audio_prefix: str
    order: Order
    host: str
    port: int


@dataclass(frozen=True)
class Candidate:
    """A pair to be judged. Its match is in the files' times."""

    query: str
    reference: str
    match: Match | None
    # If not, Label Studio plays the two files themselves.
    is_cut: bool = False

    @property
    def key(self) -> str:
        return hashlib.sha256(os.fsencode(f"{self.query}\0{self.reference}")).hexdigest()[:16]

    def shown_spans_s(self) -> list[tuple[float, float]]:
        """Return the part of each file that is played. Of a long match, the start is enough to judge it by."""
        if not (match := self.match):
            return [(0.0, LONGEST_SHOWN_S)] * 2
        share = min(1, LONGEST_SHOWN_S / (match.query_end - match.query_start))
        sides = ((match.query_start, match.query_end), (match.reference_start, match.reference_end))
        return [(start_s, start_s + share * (end_s - start_s)) for start_s, end_s in sides]

    @property
    def offsets_s(self) -> list[float]:
        """Where each clip begins in its file."""
        return [max(0, start_s - CONTEXT_S) * self.is_cut for start_s, _ in self.shown_spans_s()]

    @property
    def clip_names(self) -> tuple[str, str]:
        return f"{self.key}-a.flac", f"{self.key}-b.flac"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.audio, self.labels = self.folder / "audio", self.folder / "labels.csv"
        # The library's model, and the same with whatever the labels have improved.
        self.base_model, self.model = self.folder / "base.onnx", self.folder / "model.onnx"
        self._settings, self._pairs = self.folder / "project.json", self.folder / "pairs.json"

    @property
    def is_set_up(self) -> bool:
        return self._settings.exists()

    def settings(self) -> Settings:
        if not self.is_set_up:
            raise InputError(f"{self.folder} holds no labelling project: `acd label setup` makes one")
        values = json.loads(self._settings.read_bytes())
        if values.pop("format") > FORMAT_VERSION:
            raise InputError(f"{self.folder} was made by a newer acd")
        return Settings(**values | {"order": Order(values["order"])})

    def save_settings(self, settings: Settings) -> None:
        replace_file(self._settings, json.dumps({"format": FORMAT_VERSION} | asdict(settings), indent=1).encode())

    def candidates(self) -> dict[str, Candidate]:
        rows = json.loads(self._pairs.read_bytes()) if self._pairs.exists() else []
        found = (
            Candidate(
                row["query"],
                row["reference"],
                row["match"] and Match.from_fields(row["match"]),
                row["is_cut"],
            )
            for row in rows
        )
        return {candidate.key: candidate for candidate in found}

    def add(self, candidates: Iterable[Candidate]) -> None:
        every = self.candidates() | {candidate.key: candidate for candidate in candidates}
        replace_file(self._pairs, json.dumps(list(map(asdict, every.values()))).encode())

    def current_model(self) -> Path:
        return self.model if self.model.exists() else self.base_model

    def tuning(self) -> Tuning:
        return Tuning.of(self.current_model().read_bytes())

    def locate(self, url: object, prefix: str) -> Path | None:
        """Return the file below the audio folder that a task's URL stands for. Nothing is ever fetched."""
        if not isinstance(url, str) or not url.startswith(f"{_LOCAL_FILES}?"):
            return None
        try:
            name = Path(parse_qs(urlsplit(url).query)["d"][0]).relative_to(prefix)
            path = (self.audio / name).resolve()
            return path if path.is_relative_to(self.audio.resolve()) and path.is_file() else None
        except (KeyError, ValueError, OSError):
            return None


def clip_url(prefix: str, name: str) -> str:
    return f"{_LOCAL_FILES}?d={quote(f'{prefix}/{name}')}"
