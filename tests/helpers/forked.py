"""Runs a Python program in a process of its own, which is forked from one that has the slow libraries loaded.

The tests run acd and beets hundreds of times, and most of a short run would go on importing those. Tests of start-up,
signals and pipes start a new interpreter instead, and so do the guides' transcripts.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

# acd's own package comes first, because it turns off the telemetry of the others.
PRELOADED = ["acd_core", "acd_core.library", "acd_core.neural.engine", "acd_core.duplicates.groups", "av", "soundfile"]
PRELOADED += ["typer._adapters", "rich.table", "filelock", "beets.ui.commands", "mediafile", __name__]
# An interpreter reads these as it starts, so a run that changes one needs a new interpreter.
START_UP_PREFIXES = ("PYTHON", "LC_", "LANG", "LD_")

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(PRELOADED)


def start_up_settings(environment):
    return {name: value for name, value in environment.items() if name.startswith(START_UP_PREFIXES) and value}


FIRST_SETTINGS = start_up_settings(os.environ)


def run_module(module, arguments, *, cwd=None, env=None, input="", **options):
    """Work as `subprocess.run` does on `python -m module`, with the output captured as text."""
    env, arguments = dict(os.environ if env is None else env), list(map(str, arguments))
    if options or start_up_settings(env) != FIRST_SETTINGS or start_up_settings(os.environ) != FIRST_SETTINGS:
        options |= {} if "stdin" in options else {"input": input}
        text = {"capture_output": True, "text": True, "errors": "surrogateescape"}
        return subprocess.run(
            [sys.executable, "-m", module, *arguments], cwd=cwd, env=env, check=False, **text | options
        )
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(input)
        process = context.Process(target=become, args=(module, arguments, cwd or Path.cwd(), env, streams))
        process.start()
        process.join()
        outputs = (path.read_text(errors="surrogateescape") for path in streams[1:])
        return subprocess.CompletedProcess(arguments, process.exitcode, *outputs)


def become(module, arguments, cwd, env, streams):
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__", alter_sys=True)
