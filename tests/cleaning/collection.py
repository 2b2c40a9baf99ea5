"""A folder `music`, and plans for it in the form that the report saves."""

import json
from pathlib import Path

import msgspec

from acd_core.cleaning.decisions import Seen
from acd_core.decoding.sources import File


def contents(folder):
    """Map each file under a folder to its bytes."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


class Collection:
    def __init__(self, root):
        self.root = root
        self.music = root / "music"
        self.out = root / "out"
        self.plan_file = root / "plan.json"

    def add(self, *names, text=None):
        """Make files in `music`. Each holds its own name, unless `text` is given."""
        for name in names:
            (self.music / name).parent.mkdir(parents=True, exist_ok=True)
            (self.music / name).write_bytes((text or name).encode(errors="surrogateescape"))

    def plan(self, keeper_of, **fields):
        """Save a plan that removes each key in favour of its value, and make the files that are not there yet."""
        names = [*keeper_of, *keeper_of.values()]
        self.add(*(name for name in names if not (self.music / name).exists()))
        files = [File.at(self.music / name) for name in names]
        plan = {
            "acd_plan": 1,
            "searched": [str(self.music)],
            "remove": [{"copy": f"{self.music}/{a}", "keepers": [f"{self.music}/{b}"]} for a, b in keeper_of.items()],
            "files": {file.name: msgspec.structs.asdict(Seen.of(file, file.content_hash())) for file in files},
        }
        self.plan_file.write_text(json.dumps(plan | fields))
        return self.plan_file

    @property
    def clean(self):
        """The arguments that apply the plan."""
        return "clean", "--plan", self.plan_file, "--to", self.out, "--yes"

    @property
    def undo(self):
        return "clean", "--undo", self.out

    def moved(self):
        return set(contents(self.out / "music"))
