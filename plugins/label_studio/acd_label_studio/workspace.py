"""The folder behind one labelling project, with its settings, pairs, clips and models. No secret is stored in it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

from acd_core import InputError, Match
from acd_core.support.files import replace_file
from acd_core.tuning import Tuning
from acd_learning.selection import Order

FORMAT_VERSION = 1
# People hear at most this much of a match, with some context on each side, so that a clip lasts at most 30 s. Both
# values were set by hand.
LONGEST_SHOWN_S = 26.0
CONTEXT_S = 2.0
_LOCAL_FILES = "/data/local-files/"


@dataclass(frozen=True)
class Settings:
    url: str
    project: int
    # The path of the audio folder from Label Studio's document root.
    audio_prefix: str
    order: Order
    host: str
    port: int


@dataclass(frozen=True)
class Candidate:
    """A pair to be judged. The times of its match are those of the whole files, and not of the clips."""

    query: str
    reference: str
    match: Match | None
    # Whether clips were cut for the pair. Otherwise Label Studio plays the two files themselves.
    is_cut: bool = False

    @property
    def key(self) -> str:
        return hashlib.sha256(os.fsencode(f"{self.query}\0{self.reference}")).hexdigest()[:16]

    def shown_spans_s(self) -> list[tuple[float, float]]:
        """Return the span of each file that people judge. For a long match, this is only its beginning."""
        match = self.match
        if not match:
            return [(0.0, LONGEST_SHOWN_S), (0.0, LONGEST_SHOWN_S)]
        share = min(1, LONGEST_SHOWN_S / (match.query_end - match.query_start))
        sides = ((match.query_start, match.query_end), (match.reference_start, match.reference_end))
        return [(start_s, start_s + share * (end_s - start_s)) for start_s, end_s in sides]

    @property
    def offsets_s(self) -> list[float]:
        """The time in each file at which its clip begins."""
        if not self.is_cut:
            return [0.0, 0.0]
        return [max(0, start_s - CONTEXT_S) for start_s, _ in self.shown_spans_s()]

    @property
    def clip_names(self) -> tuple[str, str]:
        return f"{self.key}-a.flac", f"{self.key}-b.flac"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.audio = self.folder / "audio"
        self.labels = self.folder / "labels.csv"
        # The base model is the library's. The other is the same network, refitted to the labels.
        self.base_model = self.folder / "base.onnx"
        self.model = self.folder / "model.onnx"
        self._settings = self.folder / "project.json"
        self._pairs = self.folder / "pairs.json"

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
        """Return every pair that has been added, by its key."""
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
        rows = [asdict(replace(each, match=each.match and each.match.as_match())) for each in every.values()]
        replace_file(self._pairs, json.dumps(rows).encode())

    def current_model(self) -> Path:
        """Return the refitted model if there is one, and otherwise the base model."""
        return self.model if self.model.exists() else self.base_model

    def tuning(self) -> Tuning:
        return Tuning.of(self.current_model().read_bytes())

    def locate(self, url: object, prefix: str) -> Path | None:
        """Return the file under the audio folder that a task's URL stands for, or None. No URL is ever fetched."""
        if not isinstance(url, str) or not url.startswith(f"{_LOCAL_FILES}?"):
            return None
        try:
            name = Path(parse_qs(urlsplit(url).query)["d"][0]).relative_to(prefix)
            path = (self.audio / name).resolve()
            return path if path.is_relative_to(self.audio.resolve()) and path.is_file() else None
        except (KeyError, ValueError, OSError):
            return None


def clip_url(prefix: str, name: str) -> str:
    """Return the URL at which Label Studio serves the file `name` from the audio folder `prefix`."""
    return f"{_LOCAL_FILES}?d={quote(f'{prefix}/{name}')}"
