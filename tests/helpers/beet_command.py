"""Runs the real `beet` command in a folder of its own, and makes files to import."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mediafile import MediaFile

from acd_core import Library
from tests.helpers.forked import run_module
from tests.helpers.programs import Result, ffmpeg
from tests.helpers.sounds import write

# beets stores paths relative to `directory`, so a copy of the whole folder is a working library too.
CONFIG = "directory: music\nplugins: [acd]\nui: {color: no}\nimport: {duplicate_action: keep}\nacd: %s\n"


class Beets:
    """A beets library in the folder `home`. Calling it runs `beet`, and checks the exit status."""

    def __init__(self, home):
        self.home = home
        self.python = sys.executable
        self.configure()

    def configure(self, **options):
        """Replace the plugin's section of the configuration."""
        (self.home / "config.yaml").write_text(CONFIG % json.dumps(options))

    def command(self, *arguments):
        """Return the arguments for `subprocess`. The run is held to one process, which makes it quicker."""
        environment = os.environ | {"BEETSDIR": str(self.home), "PYTHONPATH": "", "LOKY_MAX_CPU_COUNT": "1"}
        return {"args": [self.python, "-m", "beets", *map(str, arguments)], "cwd": self.home, "env": environment}

    def __call__(self, *arguments, answers="", status=0):
        command = self.command(*arguments)
        if self.python == sys.executable:
            done = run_module("beets", arguments, cwd=self.home, env=command["env"], input=answers)
        else:
            done = subprocess.run(**command, input=answers, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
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
        """Return the number of each title's analysis. A new analysis always gets a new number."""
        with Library(self.home / "library.db.acd", create=False) as index:
            return {Path(entry.path).stem.split(" ", 1)[-1]: entry.recording for entry in index.entries()}


def tagged(path, **tags):
    """Give a file an artist, a title and any other tags, and return its path."""
    file = MediaFile(path)
    file.update({"artist": "Demo", "title": path.stem} | tags)
    file.save()
    return path


def album(folder, tunes, suffix="flac", *options, **tags):
    """Encode the tunes with ffmpeg's `options`, as an album that is named after its folder."""
    folder.mkdir(parents=True)
    for number, tune in enumerate(tunes, 1):
        source = write(folder.parent.parent / "source.wav", tune)
        path = ffmpeg(source, folder / f"{folder.name}{number}.{suffix}", *options)
        tagged(path, album=folder.name, track=number, **tags)
    return folder
