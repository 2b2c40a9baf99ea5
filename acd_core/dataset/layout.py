"""Names the files in a dataset's folder, and reads and writes its manifest."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acd_core.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Layout:
    folder: Path

    @property
    def manifest(self) -> Path:
        return self.folder / "dataset.json"

    @property
    def references(self) -> Path:
        return self.folder / "references"

    @property
    def work(self) -> Path:
        """The folder of files that let a build resume. It is deleted when the build is finished."""
        return self.folder / "acd-unfinished"

    @property
    def lock(self) -> Path:
        return self.work / "lock"

    def clear(self) -> None:
        """Delete everything that an unfinished build has made, except its lock."""
        made = {*self.work.iterdir(), self.references, self.folder / "training", self.folder / "queries"}
        for path in made - {self.lock}:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def truth(self, query_set: str) -> Path:
        """Return the path of the table that gives the right answers for a query set."""
        return self.folder / f"{query_set}.csv"

    def read(self) -> dict[str, Any]:
        """Return the manifest of a finished or unfinished dataset. Raise InputError if the folder has none."""
        try:
            manifest: dict[str, Any] = json.loads(self.manifest.read_bytes())
            version = manifest["acd_dataset"]
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.folder} is not a dataset from `acd dataset build`") from error
        if version > FORMAT_VERSION:
            raise InputError(f"the dataset in {self.folder} has format {version}: install a newer acd")
        return manifest

    def read_finished(self) -> dict[str, Any]:
        """Return the manifest. Raise InputError unless the build was finished."""
        if "sets" not in (manifest := self.read()):
            raise InputError(f"the dataset in {self.folder} is unfinished: run `acd dataset build` again")
        return manifest

    def write(self, manifest: dict[str, Any]) -> None:
        """Replace the manifest atomically."""
        partial = self.work / "dataset.json"
        partial.write_text(json.dumps({"acd_dataset": FORMAT_VERSION} | manifest, indent=1) + "\n")
        partial.replace(self.manifest)
