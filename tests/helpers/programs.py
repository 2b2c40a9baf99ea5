"""Runs acd and ffmpeg as a user would."""

import json
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.helpers.forked import run_module

ROOT = Path(__file__).parents[2]


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def acd(*arguments, **options):
    done = run_module("acd_core", arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Result(done.returncode, done.stdout, done.stderr)


@cache
def script_option(stream="a"):
    """Return the option by which the installed ffmpeg reads a filter from a file. Release 7 changed its spelling."""
    trial = [
        "ffmpeg",
        "-v",
        "quiet",
        "-f",
        "lavfi",
        "-i",
        "anullsrc=d=0.1",
        "-/filter:a",
        "/dev/stdin",
        "-f",
        "null",
        "-",
    ]
    is_new = subprocess.run(trial, input=b"anull", check=False).returncode == 0
    return f"-/filter:{stream}" if is_new else f"-filter_script:{stream}"


def ffmpeg(source, target, *options):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", source, *options, target], check=True)
    return target
