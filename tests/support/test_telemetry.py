"""acd and the libraries that it loads send nothing, and leave nothing in the user's home folder."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers.sounds import hiss, write

pytestmark = pytest.mark.slow

# This script indexes in worker processes, and then matches through the command line.
SCRIPT = """
import sys, acd_core.cli, acd_core.workers.parallel
acd_core.workers.parallel.WORTH_WORKERS_S = 0
with acd_core.Library("db", jobs=2) as library:
    library.add("music")
sys.argv = ["acd", "match", "music/0.wav", "--db", "db"]
acd_core.cli.main()
"""


def environment(home):
    """Return a bare environment. The test's own has the opt-outs set already, which would hide a failure."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    """Runs SCRIPT, and gives a folder with its "home" and, if strace can run, a "trace" of the sockets it opened."""
    folder = tmp_path_factory.mktemp("observed")
    (folder / "home").mkdir()
    for number in range(2):
        write(folder / f"music/{number}.wav", hiss(number))
    tracer = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "trace=socket,connect"]
    # A connection is noted and then refused, so that even a failing test sends nothing.
    tracer += ["-e", "inject=connect:error=ENETUNREACH"]
    if not shutil.which("strace") or subprocess.run([*tracer, "true"], cwd=folder, check=False).returncode:
        (folder / "trace").unlink(missing_ok=True)
        tracer = []
    subprocess.run([*tracer, sys.executable, "-c", SCRIPT], cwd=folder, env=environment(folder / "home"), check=True)
    return folder


@pytest.mark.slow
def test_a_run_leaves_nothing_in_the_users_home(observed):
    assert list((observed / "home").iterdir()) == []


def test_a_run_opens_no_network_socket(observed):
    if not (observed / "trace").exists():
        pytest.skip("strace cannot run here")

    assert "AF_INET" not in (observed / "trace").read_text()


def test_hugging_face_is_told_even_if_it_was_imported_first(tmp_path):
    script = "from huggingface_hub import constants; import acd_core; print(constants.HF_HUB_DISABLE_TELEMETRY)"

    assert subprocess.check_output([sys.executable, "-c", script], env=environment(tmp_path), text=True) == "True\n"
