"""Runs the real `beet` command in a folder of its own, and makes files to import."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mediafile import MediaFile

from acd_core import Library
from tests.helpers.programs import Result, ffmpeg
from tests.helpers.sounds import write

# One process, so that a run is quick. Paths are stored relative to `directory`, so a copy of the folder works.
CONFIG = "directory: music\nplugins: [acd]\nui: {color: no}\nimport: {duplicate_action: keep}\nacd: %s\n"


class Beets:
    def __init__(self, home):
        self.home, self.python = home, sys.executable
        self.configure()

    def configure(self, **options):
        (self.home / "config.yaml").write_text(CONFIG % json.dumps(options))

    def command(self, *arguments):
        environment = os.environ | {"BEETSDIR": str(self.home), "PYTHONPATH": "", "LOKY_MAX_CPU_COUNT": "1"}
        return {"args": [self.python, "-m", "beets", *map(str, arguments)], "cwd": self.home, "env": environment}

    def __call__(self, *arguments, answers="", status=0):
        done = subprocess.run(**self.command(*arguments), input=answers, capture_output=True, text=True, check=False)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    def dupes(self, *arguments, **options):
        return self("acd-dupes", *arguments, **options)

    def listed(self, template, *query):
        return set(self("ls", "-f", template, *query).stdout.splitlines())

    def files(self, folder="music"):
        return {path.name for path in (self.home / folder).rglob("*") if not path.is_dir()}

    def path(self, title):
        (path,) = (self.home / "music").rglob(f"*{title}.*")
        return path

    def analyses(self):
        """The core numbers each analysis, and never uses a number again."""
        with Library(self.home / "library.db.acd", create=False) as index:
            return {Path(entry.path).stem.split(" ", 1)[-1]: entry.recording for entry in index.entries()}


def tagged(path, **tags):
    file = MediaFile(path)
    file.update({"artist": "Demo", "title": path.stem} | tags)
    file.save()
    return path


def album(folder, tunes, suffix="flac", *options, **tags):
    folder.mkdir(parents=True)
    for number, tune in enumerate(tunes, 1):
        source = write(folder.parent.parent / "source.wav", tune)
        path = ffmpeg(source, folder / f"{folder.name}{number}.{suffix}", *options)
        tagged(path, album=folder.name, track=number, **tags)
    return folder
