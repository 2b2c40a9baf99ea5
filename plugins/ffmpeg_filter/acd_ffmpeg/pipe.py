"""stdin as a stream that every kind of stop simply ends, so that what is open gets closed in the usual way."""

from __future__ import annotations

import math
import os
import select
import signal
import time
from contextlib import suppress
from typing import Self, TextIO

_STDIN, _STDOUT = 0, 1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Stopped(Exception):
    pass


class Pipe:
    """With `passthrough`, every byte that is read has been written to stdout first."""

    def __init__(self, *, passthrough: bool) -> None:
        self.n_bytes = 0
        # By a signal or a closed output, rather than by the end of the input.
        self.cut_short = False
        self._passthrough, self._waiting = passthrough, False
        self._signalled_at_s = math.inf
        self._poll = select.poll()
        self._poll.register(_STDIN, select.POLLIN)
        if passthrough:
            self._poll.register(_STDOUT, 0)

    def __enter__(self) -> Self:
        # Under nohup, a hang-up stays ignored.
        wanted = [*_SIGNALS, *[signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)]
        self._handlers = {number: signal.signal(number, self._stop) for number in wanted}
        return self

    def __exit__(self, *error: object) -> None:
        if not self.cut_short:
            self._restore_handlers()

    def end_with(self, output: TextIO) -> None:
        """End as soon as nobody reads `output`, without waiting for a match to write."""
        self._poll.register(output, 0)

    def read(self, size: int, /) -> bytes:
        data = b""
        with suppress(_Stopped):
            self._waiting = True
            try:
                data = b"" if self.cut_short else self._transfer(size)
            except BrokenPipeError:
                self.cut_short = True
            finally:
                self._waiting = False
        self.n_bytes += len(data)
        return data

    def drain(self) -> None:
        """Pass on the rest, which the next command needs even if it cannot be matched."""
        while self.read(1 << 16):
            pass

    def _transfer(self, size: int) -> bytes:
        ready = dict(self._poll.poll())
        data = os.read(_STDIN, size) if _STDIN in ready else None
        # A reader that leaves once the input has ended has missed nothing.
        if data is None or (data and len(ready) > 1):
            raise BrokenPipeError
        unwritten = memoryview(data if self._passthrough else b"")
        while unwritten:
            unwritten = unwritten[os.write(_STDOUT, unwritten) :]
        return data

    def _stop(self, number: int, _: object) -> None:
        # A wrapper may pass on a signal that reached this process too, so only a later one means "at once".
        if time.monotonic() - self._signalled_at_s > 1:
            self._restore_handlers()
            signal.raise_signal(number)
        self._signalled_at_s = min(self._signalled_at_s, time.monotonic())
        was_running, self.cut_short = not self.cut_short, True
        if self._waiting and was_running:
            raise _Stopped

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
