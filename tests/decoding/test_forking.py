"""A forked process is cut off from its parent's files and clean-up, and can be stopped."""

import subprocess
import sys
import threading

from acd_core.decoding import forking

# Each test forks a fresh interpreter, because pytest's own process has threads.
PREAMBLE = """
import atexit, os, subprocess, time
from acd_core.decoding.forking import Forked

def fork(function, pass_fds=()):
    return Forked(function, stdin=os.open(os.devnull, os.O_RDONLY), pass_fds=pass_fds)
"""


def printed_by(script):
    done = subprocess.run([sys.executable, "-c", PREAMBLE + script], capture_output=True, text=True, timeout=60)
    return done.stdout.split()


def test_a_child_keeps_only_the_descriptors_that_it_is_passed():
    script = """
reader, writer = os.pipe()
print(fork(lambda: os.fstat(writer), [writer]).wait(), fork(lambda: os.fstat(reader), [writer]).wait())
"""
    assert printed_by(script) == ["0", "1"]


def test_a_child_neither_prints_nor_runs_its_parents_exit_handlers():
    script = """
atexit.register(os.write, os.dup(1), b"exit ")
fork(lambda: print("child", flush=True), range(100)).wait()
"""
    assert printed_by(script) == ["exit"]


def test_a_child_that_hangs_times_out_and_can_be_killed():
    script = """
child = fork(lambda: time.sleep(30))
try:
    child.wait(0.01)
except subprocess.TimeoutExpired:
    child.kill()
    print(child.wait())
"""
    assert printed_by(script) == ["-9"]


def test_a_process_with_a_second_thread_is_not_safe_to_fork():
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        assert not forking.is_safe()
    finally:
        done.set()
