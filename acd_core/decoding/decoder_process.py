"""Runs the installed decoders in a process of their own, so that one that crashes or hangs costs only its file.

The process answers one request at a time, and is kept for the next file.
"""

from __future__ import annotations

import atexit
import gc
import mmap
import os
import pickle
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acd_core.errors import AcdError, DecodeError
from acd_core.hookspecs import hookimpl

if TYPE_CHECKING:
    from acd_core.audio import Audio, Block
    from acd_core.extras import Extras

# For each answer. One may take a pass through the whole file, so a large file gets longer.
PATIENCE_S, SLOW_DISK_BYTES_PER_S = 30.0, 5e6
# Samples cross in shared memory, at a third of the cost of the socket. A larger block takes the socket after all.
_SHARED_BYTES = 1 << 24

_idle: list[_Process] = []
_running: set[_Process] = set()


@hookimpl
def acd_decode(path: Path) -> Audio:
    from acd_core.audio import Audio

    remote = _Remote(path)
    coded = remote if remote.header_hash else None
    return Audio(remote.blocks(), remote.codec, remote.lossless, coded, lambda: remote.damaged, remote.extras)


def prepare() -> None:
    """Have a process start up while the caller gets ready."""
    if not _running:
        _idle.append(_Process())


class _Process:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        # Whatever default the program has set for its own sockets.
        for end in (self._socket, theirs):
            end.setblocking(True)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        memory = [os.memfd_create("acd")] if hasattr(os, "memfd_create") else []
        try:
            self._shared = _mapped(memory)
            # In a session of its own, since Ctrl-C is the caller's to handle.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve({memory if self._shared else []})"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=environment,
                pass_fds=memory,
                start_new_session=True,
            )
        except OSError as error:
            raise AcdError(f"the decoders cannot be started: {error}") from error
        finally:
            for descriptor in (theirs.detach(), *memory):
                os.close(descriptor)
        self._answers = self._socket.makefile("rb")
        # Its first word is that it has started.
        self._is_ready, self._is_asked = False, True
        _running.add(self)

    @classmethod
    def take(cls, patience_s: float) -> _Process:
        """What goes wrong with the part of a file that was left unread is not the next one's fault."""
        while True:
            try:
                process = _idle.pop()
            except IndexError:
                process = cls()
            try:
                process._settle()
            except DecodeError as error:
                if not process._is_ready:
                    raise AcdError(f"the decoders cannot be started: {error}") from error
            if process._child.poll() is None:
                process._socket.settimeout(patience_s)
                return process
            process.stop()

    def ask(self, *request: object) -> None:
        self._is_asked = True
        # If it has died, `answer` says so.
        with suppress(OSError):
            self._socket.sendall(pickle.dumps(request))

    def answer(self) -> Any:
        try:
            pickled, n_shared_bytes = pickle.load(self._answers)
        except BaseException as error:
            waited_s = self._socket.gettimeout()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(1 if isinstance(error, EOFError | pickle.UnpicklingError) else 0)
            status = self.stop()
            if isinstance(error, TimeoutError):
                raise DecodeError(f"its decoder hung, and was stopped after {waited_s:.0f} s") from error
            if not isinstance(error, Exception):
                raise
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise DecodeError(f"its decoder crashed ({cause})") from error
        self._is_ready, self._is_asked = True, False
        answer = pickle.loads(pickled, buffers=[bytearray(self._shared[:n_shared_bytes])])
        if isinstance(answer, Exception):
            raise answer
        return answer

    def give_back(self) -> None:
        if self in _running:
            _idle.append(self)

    def stop(self) -> int:
        _running.discard(self)
        self._answers.close()
        self._socket.close()
        self._child.kill()
        return self._child.wait()

    def _settle(self) -> None:
        if self._is_asked:
            with suppress(OSError):
                self.answer()


class _Remote:
    """One open file, and its `Coded`."""

    def __init__(self, path: Path) -> None:
        self._process = process = _Process.take(PATIENCE_S + path.stat().st_size / SLOW_DISK_BYTES_PER_S)
        self._release = weakref.finalize(self, process.give_back)
        self._hash, self.size_bytes, self.damaged = b"", 0, False
        self._path, self._has_begun = path.absolute(), False
        # /dev/stdin is another file over there.
        process.ask("open", path.resolve() if path.is_relative_to("/dev") else path.absolute())
        self.codec, self.lossless, self.header_hash = self._answer()

    def blocks(self) -> Iterator[Block]:
        self._has_begun = True
        self._process.ask("block")
        while (block := self._answer()) is not None:
            # The next one is decoded while this one is worked on.
            self._process.ask("block")
            yield block
        self.hash()

    def hash(self) -> bytes:
        if self._release.alive:
            self._process.ask("end")
            self._hash, self.size_bytes, self.damaged = self._answer()
        self._release()
        return self._hash

    def extras(self) -> Extras:
        # By then the process is decoding a block ahead, or has gone on to another file.
        if self._has_begun or not self._release.alive:
            return _Remote(self._path).extras()
        self._process.ask("extras")
        extras: Extras = self._answer()
        return extras

    def _answer(self) -> Any:
        try:
            return self._process.answer()
        except BaseException:
            self._release()
            raise


class _Server:
    def __init__(self) -> None:
        # Now, while the caller is busy with its own start.
        import acd_core.decoding.ffmpeg  # noqa: F401
        from acd_core.plugins import load_plugins

        self._plugins = load_plugins(isolated=False)
        self._audio: Audio

    def open(self, path: Path) -> tuple[str, bool, bytes | None]:
        audio = self._audio = self._plugins.hook.acd_decode(path=path)
        return audio.codec, audio.lossless, audio.coded.header_hash if audio.coded else None

    def block(self) -> Block | None:
        return next(self._audio.blocks, None)

    def extras(self) -> Extras:
        return self._audio.extras()

    def end(self) -> tuple[bytes, int, bool]:
        coded = self._audio.coded
        return coded.hash() if coded else b"", coded.size_bytes if coded else 0, self._audio.damaged()


def _mapped(memory: list[int]) -> memoryview:
    """Map the one file in `memory`, on a system that has such files."""
    with suppress(IndexError, OSError):
        os.ftruncate(memory[0], _SHARED_BYTES)
        return memoryview(mmap.mmap(memory[0], _SHARED_BYTES))
    return memoryview(bytearray())


def _packed(answer: object, shared: memoryview) -> tuple[bytes, int]:
    n_bytes = 0

    def stays_inline(buffer: pickle.PickleBuffer) -> bool:
        nonlocal n_bytes
        if n_bytes or not 0 < len(raw := buffer.raw()) <= len(shared):
            return True
        n_bytes = len(raw)
        shared[:n_bytes] = raw
        return False

    return pickle.dumps(answer, 5, buffer_callback=stays_inline), n_bytes


def serve(memory: list[int]) -> None:
    from acd_core.support.processes import exit_with_parent, keep_memory

    line = socket.socket(fileno=os.dup(0))
    # A decoder's own programs must not read the requests.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    exit_with_parent()
    keep_memory()
    # Decoding makes objects by the million, and each round of the collector would walk the imports again.
    gc.set_threshold(100_000)
    server, shared, answer = _Server(), _mapped(memory), None
    with suppress(EOFError, OSError), line.makefile("rb") as requests, line.makefile("wb") as answers:
        while True:
            pickle.dump(_packed(answer, shared), answers)
            answers.flush()
            verb, *arguments = pickle.load(requests)
            try:
                answer = getattr(server, verb)(*arguments)
            except Exception as error:
                # A plugin's own kind of error may not survive the journey.
                if isinstance(error, OSError) and error.strerror:
                    answer = OSError(error.errno, error.strerror)
                else:
                    answer = DecodeError(
                        str(error) if isinstance(error, AcdError) else f"its decoder failed: {error!r}"
                    )


@atexit.register
def _stop_all() -> None:
    for process in list(_running):
        process.stop()


for _processes in (_idle, _running):
    os.register_at_fork(after_in_child=_processes.clear)
