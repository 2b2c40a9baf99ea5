"""Decoders run in a process of their own, which may crash or hang without harming the caller."""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Pipe

import numpy as np
import pytest

from acd_core import DecodeError, Library
from acd_core.decoding import decoder_channel, decoder_client
from acd_core.excerpts import excerpts
from tests.helpers.installed_plugins import install_plugin
from tests.helpers.programs import acd

# For a file called crash, hang or bug, this decoder yields one second of audio and then does what the name says.
BAD_DECODER = """
import ctypes, time
import numpy as np
from acd_core import Audio, Block, hookimpl

FAULTS = {"crash": lambda: ctypes.string_at(0), "hang": lambda: time.sleep(999), "bug": lambda: 1 / 0}

def blocks(fault):
    yield Block(np.ones((1, 8000), np.float32), 8000)
    fault()

@hookimpl
def acd_decode(path):
    return Audio(blocks(FAULTS[path.stem])) if path.stem in FAULTS else None
"""


@pytest.fixture
def new_processes():
    """Keeps the test from using a decoder process that an earlier test started, or leaving one for a later test."""
    decoder_client.stop_all()
    yield
    decoder_client.stop_all()


@pytest.fixture
def bad_decoder(new_processes, tmp_path, monkeypatch):
    """Installs BAD_DECODER for this process, and gives an environment that installs it for others."""
    return install_plugin(tmp_path / "site", "bad_decoder", BAD_DECODER, monkeypatch)


def first_half_second(path):
    return excerpts(path, [(0, 0.5)], 8000)[0]


@pytest.mark.slow
def test_a_decoder_that_crashes_hangs_or_raises_costs_one_file(bad_decoder, tmp_path, music, monkeypatch):
    monkeypatch.setattr(decoder_client, "ANSWER_TIMEOUT_S", 3)
    folder = shutil.copytree(music, tmp_path / "music")
    for stem in ("bug", "crash", "hang"):
        (folder / f"{stem}.wav").write_text(stem)

    with Library(tmp_path / "db", jobs=1) as library:
        tally = library.add(folder)

    assert tally.n_read == 3
    assert list(tally.failures.values()) == [
        "its decoder failed: ZeroDivisionError('division by zero')",
        "its decoder crashed (Segmentation fault)",
        "its decoder hung, and was stopped after 3 s",
    ]


@pytest.mark.slow
def test_a_crash_in_the_unread_part_of_a_file_is_not_blamed_on_the_next_file(bad_decoder, tmp_path, music):
    (tmp_path / "crash.wav").touch()

    assert len(first_half_second(tmp_path / "crash.wav")) == 4000
    assert len(first_half_second(music / "tune0.flac")) == 4000


@pytest.mark.slow
def test_the_command_line_reports_a_crash_and_carries_on(bad_decoder, tmp_path, library, music):
    (crash := tmp_path / "crash.wav").write_text("crash")

    result = acd("match", crash, music, "--db", library.directory, "--format", "jsonl", env=bad_decoder)

    assert result.status == 1
    assert len(result.records) == 3
    assert "crash.wav: its decoder crashed" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_forked_decoder_process_that_crashes_costs_one_file(bad_decoder, tmp_path, music, jobs):
    # The first file goes to the forked process, and its size makes the job worth workers.
    (crash := tmp_path / "crash.wav").touch()
    os.truncate(crash, 30_000_000)

    result = acd("index", crash, music, "--db", tmp_path / "db", "-j", jobs, env=bad_decoder)

    assert "crash.wav: its decoder crashed (Segmentation fault)" in result.stderr
    assert "3 files read, 1 failed" in result.stderr


def test_the_programs_own_socket_timeout_does_not_reach_the_decoders(new_processes, music):
    socket.setdefaulttimeout(5)
    try:
        assert len(first_half_second(music / "tune0.flac")) == 4000
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.slow
def test_threads_decode_side_by_side_and_an_error_does_not_disturb_them(music, tmp_path):
    (tmp_path / "bad.mp3").write_text("no")
    paths = [*sorted(music.iterdir()), tmp_path / "bad.mp3"] * 3

    def read(path):
        try:
            return excerpts(path, [(30, 31)], 8000)[0].tobytes()
        except DecodeError as error:
            return str(error)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(read, paths)) == list(map(read, paths))


# This script has no `__main__` guard, and decodes both in itself and in a daemonic child, as a Dask worker is.
UNGUARDED_SCRIPT = """
import multiprocessing, sys
from acd_core.excerpts import excerpts

def read():
    print(len(excerpts(sys.argv[1], [(0, 1)], 8000)[0]), flush=True)

print("started", file=sys.stderr, flush=True)
read()
daemon = multiprocessing.get_context("fork").Process(target=read, daemon=True)
daemon.start()
daemon.join()
read()
"""


@pytest.mark.slow
def test_a_script_runs_only_once_and_may_decode_in_a_daemonic_process(tmp_path, music):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", script, music / "tune0.flac"]

    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    assert done.stdout.split() == ["8000", "8000", "8000"]
    assert done.stderr == "started\n"


@pytest.mark.slow
def test_a_hung_decoder_ends_silently_when_its_caller_is_killed(bad_decoder, tmp_path):
    (path := tmp_path / "hang.wav").touch()
    script = (
        "import os, sys; from acd_core.excerpts import read_mono; "
        f"next(read_mono(sys.argv[1], 8000)); os.kill(os.getpid(), {signal.SIGKILL})"
    )

    with subprocess.Popen([sys.executable, "-c", script, path], stderr=subprocess.PIPE, env=bad_decoder) as caller:
        assert caller.wait(120) == -signal.SIGKILL
        # The decoder process inherited this pipe, so the pipe ends only when that process does.
        assert select.select([caller.stderr], [], [], 30)[0]
        assert caller.stderr.read() == b""


@pytest.fixture(params=["shared memory", "no shared memory"])
def channel_ends(request, monkeypatch):
    """The two ends of a channel, whose shared file has room for 100 samples."""
    monkeypatch.setattr(decoder_channel, "_SHARED_BYTES", 400)
    shared_file = decoder_channel.create_shared_file() if request.param == "shared memory" else None
    yield [decoder_channel.Channel(end, shared_file) for end in Pipe()]
    if shared_file is not None:
        os.close(shared_file)


@pytest.mark.parametrize("n_samples", [0, 100, 101])
def test_an_array_of_any_size_crosses_the_channel_and_outlasts_the_next(channel_ends, n_samples):
    sender, receiver = channel_ends
    samples = np.arange(n_samples, dtype=np.float32)

    sender.send(samples)
    received = receiver.receive()
    sender.send(-samples)
    receiver.receive()

    np.testing.assert_array_equal(received, samples)


def test_the_channel_tells_a_silent_sender_from_one_that_is_gone(channel_ends):
    sender, receiver = channel_ends

    with pytest.raises(TimeoutError):
        receiver.receive(timeout_s=0.01)
    sender.close()
    with pytest.raises(EOFError):
        receiver.receive(timeout_s=0.01)


def test_an_array_in_the_shared_file_is_not_overwritten_while_the_sender_holds_it(channel_ends):
    sender, receiver = channel_ends
    arrays = [sender.empty((2, 50)), sender.empty((2, 50))]
    for value, array in enumerate(arrays):
        array[:] = value

    for number in (0, 1, 0):
        sender.send(arrays[number])
        np.testing.assert_array_equal(receiver.receive(), np.full((2, 50), number))
    sender.send(arrays[0][1])
    np.testing.assert_array_equal(receiver.receive(), np.zeros(50))
