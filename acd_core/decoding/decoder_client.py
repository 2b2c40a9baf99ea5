"""Starts decoder processes, reads files through them, and stops any that crashes or hangs.

Each open file has a process to itself. When the file is finished with, its process waits for the next file.
"""

from __future__ import annotations

import atexit
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acd_core.decoding import forking
from acd_core.decoding.decoder_channel import Channel, Summary, create_shared_file
from acd_core.errors import AcdError, DecodeError

if TYPE_CHECKING:
    from acd_core.audio import Audio, Block
    from acd_core.extras import Extras

# A decoder has hung if one answer takes longer than this timeout plus the time that a slow disk needs for the whole
# file, which a decoder may have to read first. Both are set by hand, and generously: a limit that is too short refuses
# a healthy file on a busy machine, while one that is too long only delays the job.
ANSWER_TIMEOUT_S = 30.0
SLOW_DISK_BYTES_PER_S = 5e6
# A process that is dying closes its connection just before it has an exit status to report.
_EXIT_TIMEOUT_S = 1.0

_running: set[_Process] = set()
# The running processes that have no file open.
_idle: list[_Process] = []


def decode(path: Path, track: str) -> Audio:
    """Open `path` in a decoder process. If the decoder crashes or hangs, then or later, DecodeError is raised."""
    # Importing this at the top would load numpy before `start_in_advance` could start a process.
    from acd_core.audio import Audio

    file = _RemoteFile(path, track)
    coded = file if file.header_hash else None
    return Audio(file.blocks(), file.codec, file.lossless, coded, file.damaged, file.extras, file.lateness_s)


def start_in_advance(*, may_fork: bool) -> None:
    if not _running:
        _idle.append(_Process(may_fork=may_fork))


def stop_all() -> None:
    for process in list(_running):
        process.stop()


class _RemoteFile:
    """A file that is open in a decoder process. It follows the `audio.Coded` protocol."""

    def __init__(self, path: Path, track: str) -> None:
        self._path, self._track = path.absolute(), track
        self._process = _take_process(ANSWER_TIMEOUT_S + path.stat().st_size / SLOW_DISK_BYTES_PER_S)
        # The process is released only once: by a call to this, or when a file that was not read to its end is dropped.
        self._release = weakref.finalize(self, self._process.release)
        self._is_decoding = False
        # This is filled in when the file has been read to its end.
        self._summary = Summary()
        # A name such as /dev/stdin would lead to another file in the decoder process.
        self._process.ask("open", str(path.resolve() if path.parts[:2] == ("/", "dev") else self._path), track)
        self.codec, self.lossless, self.lateness_s, self.header_hash = self._answer()

    def blocks(self) -> Iterator[Block]:
        self._is_decoding = True
        self._process.ask("next_block")
        while not isinstance(answer := self._answer(), Summary):
            # The process decodes the next block while the caller works on this one.
            self._process.ask("next_block")
            yield answer
        self._summary = answer
        self._release()

    def hash(self) -> bytes:
        if self._release.alive:
            self._process.ask("summary")
            self._summary = self._answer()
            self._release()
        return self._summary.hash

    @property
    def size_bytes(self) -> int:
        return self._summary.size_bytes

    def damaged(self) -> bool:
        return self._summary.damaged

    def extras(self) -> Extras:
        if self._is_decoding or not self._release.alive:
            # The process is busy with the next block, or has gone on to another file, so the file is opened again.
            return _RemoteFile(self._path, self._track).extras()
        self._process.ask("extras")
        extras: Extras = self._answer()
        return extras

    def _answer(self) -> Any:
        try:
            return self._process.answer()
        except BaseException:
            self._release()
            raise


class _Process:
    """One decoder process. Each call of `ask` must be followed by one of `answer`."""

    def __init__(self, *, may_fork: bool = False) -> None:
        try:
            self._child, self._channel = _launch(may_fork=may_fork)
        except OSError as error:
            raise AcdError(f"the decoders cannot be started: {error}") from error
        self.timeout_s: float | None = None
        self._has_started = False
        # A new process sends one message unasked, to say that it has started.
        self._owes_answer = True
        _running.add(self)

    def ask(self, method: str, *arguments: object) -> None:
        self._owes_answer = True
        # If the process has died, `answer` will report how.
        with suppress(OSError):
            self._channel.send((method, *arguments))

    def answer(self) -> Any:
        """Return the result of the last request, or raise the error that the request caused."""
        try:
            answer = self._channel.receive(self.timeout_s)
        except TimeoutError as error:
            self.stop()
            raise DecodeError(f"its decoder hung, and was stopped after {self.timeout_s:.0f} s") from error
        except (EOFError, OSError) as error:
            raise DecodeError(f"its decoder crashed ({self._cause_of_death()})") from error
        except BaseException:
            # After Ctrl-C, for example, half of a message may be left in the connection.
            self.stop()
            raise
        self._has_started = True
        self._owes_answer = False
        if isinstance(answer, Exception):
            raise answer
        return answer

    def wait_until_free(self) -> bool:
        """Discard any answer that the process still owes, and return whether the process is alive.

        The answer is about a file that was left half read, so an error in it says nothing about the next file.
        """
        try:
            if self._owes_answer:
                self.answer()
        except (DecodeError, OSError) as error:
            if not self._has_started:
                raise AcdError(f"the decoders cannot be started: {error}") from error
        return self._child.poll() is None

    def release(self) -> None:
        if self in _running:
            _idle.append(self)

    def stop(self) -> None:
        _running.discard(self)
        self._channel.close()
        self._child.kill()
        self._child.wait()

    def _cause_of_death(self) -> str | None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_TIMEOUT_S)
        self.stop()
        status = self._child.wait()
        return signal.strsignal(-status) if status < 0 else f"exit status {status}"


def _take_process(timeout_s: float) -> _Process:
    """Return an idle process, or else a new one, that is ready for a request."""
    while True:
        try:
            # Threads share the list, so it could become empty between a check and the pop.
            process = _idle.pop()
        except IndexError:
            process = _Process()
        if process.wait_until_free():
            process.timeout_s = timeout_s
            return process
        process.stop()


def _launch(*, may_fork: bool) -> tuple[subprocess.Popen[bytes] | forking.Forked, Channel]:
    """Start `decoder_server` in a new Python interpreter or, if that is allowed and safe, in a copy of this one.

    `multiprocessing.Process` will not do. It runs the user's script again unless it forks, forking is unsafe once
    there are threads, and it refuses to start from a daemonic process such as a Dask worker.
    """
    our_end, their_end = Pipe()
    with their_end, ExitStack() as cleanup:
        shared_file = create_shared_file()
        if shared_file is not None:
            cleanup.callback(os.close, shared_file)
        channel = Channel(our_end, shared_file)
        pass_fds = [] if shared_file is None else [shared_file]
        if may_fork:
            # Both processes need numpy, so it is imported once, before the fork. It may start threads.
            import numpy  # noqa: F401

            if forking.is_safe():
                serve = partial(_serve, shared_file)
                return forking.Forked(serve, stdin=their_end.fileno(), pass_fds=pass_fds), channel
        child = subprocess.Popen(
            # With -P and this PYTHONPATH, the child imports from exactly where this process does.
            [sys.executable, "-P", "-c", f"from acd_core.decoding.decoder_server import serve; serve({shared_file})"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            stdin=their_end.fileno(),
            stdout=subprocess.DEVNULL,
            pass_fds=pass_fds,
            # A session of its own keeps Ctrl-C from reaching the child, since that is for the caller to handle.
            start_new_session=True,
        )
    return child, channel


def _serve(shared_file: int | None) -> None:
    from acd_core.decoding.decoder_server import serve

    serve(shared_file)


atexit.register(stop_all)
# A forked copy of this process must not talk to its parent's decoder processes.
os.register_at_fork(after_in_child=_running.clear)
os.register_at_fork(after_in_child=_idle.clear)
