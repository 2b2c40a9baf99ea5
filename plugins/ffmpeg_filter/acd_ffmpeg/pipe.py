"""Reads stdin so that a signal or a closed output looks like the end of the input.

However a stream is stopped, the occurrences that are still open are then ended and reported in the usual way.
"""

from __future__ import annotations

import math
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Self, TextIO

from acd_core.records import clock, time_of_day

_STDIN = 0
_STDOUT = 1
# This is the capacity of a pipe on Linux.
_DRAIN_BYTES = 1 << 16
# A wrapper script may pass on a signal that has reached this process too. Signals within this time of the first count
# as one, and a later signal stops the process at once. The value was set by hand.
_SAME_SIGNAL_S = 1
# Polling for no events still reports that the other end of a pipe has been closed.
_ONLY_HANG_UPS = 0
# A poll takes its timeout in milliseconds, as a 32-bit number.
_LONGEST_POLL_S = 2e6


class _Stopped(Exception):
    """A signal handler raises this to break out of a read that is waiting for input."""


class Pipe:
    """stdin as a binary stream. Inside a `with` block, the signals that would stop the process end the stream instead.

    With `passthrough`, every byte that `read` returns has already been written to stdout.
    """

    def __init__(self, *, passthrough: bool) -> None:
        self.n_bytes = 0
        # Whether a signal or a closed output has ended the stream before the end of the input.
        self.cut_short = False
        self._passthrough = passthrough
        self._waiting = False
        self._signalled_at_s = math.inf
        self._stall_ms: float | None = None
        self._warn: Callable[[str], None] = lambda message: None
        self._poll = select.poll()
        self._poll.register(_STDIN, select.POLLIN)
        if passthrough:
            self._poll.register(_STDOUT, _ONLY_HANG_UPS)

    def __enter__(self) -> Self:
        wanted = [signal.SIGINT, signal.SIGTERM]
        # Under nohup, SIGHUP is ignored, and must stay so.
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            wanted.append(signal.SIGHUP)
        self._handlers = {number: signal.signal(number, self._stop) for number in wanted}
        return self

    def __exit__(self, *error: object) -> None:
        # After a stop the handlers stay, so that a repeat of the same signal cannot break into the program's exit.
        if not self.cut_short:
            self._restore_handlers()

    def stop_when_closed(self, output: TextIO) -> None:
        """End the stream as soon as the reader of `output` leaves, even if there is no match to write."""
        self._poll.register(output, _ONLY_HANG_UPS)

    def report_stalls(self, after_s: float, warn: Callable[[str], None]) -> None:
        """Call `warn` with a sentence when nothing has arrived for `after_s`, and again when the input goes on."""
        self._stall_ms, self._warn = min(after_s, _LONGEST_POLL_S) * 1000, warn

    def read(self, size: int, /) -> bytes:
        """Wait for up to `size` bytes. Return no bytes at the end of the input, or once the stream is stopped."""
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
        """Pass on the rest of the input, which the next command needs even if it cannot be matched."""
        while self.read(_DRAIN_BYTES):
            pass

    def _transfer(self, size: int) -> bytes:
        """Read from stdin, and copy to stdout if that was asked for. Raise BrokenPipeError if the output is closed."""
        ready = dict(self._poll.poll(self._stall_ms) or self._wait_out_stall())
        if _STDIN not in ready:
            raise BrokenPipeError
        data = os.read(_STDIN, size)
        is_output_closed = len(ready) > 1
        # A reader that leaves once the input has ended has missed nothing.
        if data and is_output_closed:
            raise BrokenPipeError
        unwritten = memoryview(data if self._passthrough else b"")
        while unwritten:
            unwritten = unwritten[os.write(_STDOUT, unwritten) :]
        return data

    def _wait_out_stall(self) -> list[tuple[int, int]]:
        since = datetime.now().astimezone() - timedelta(milliseconds=self._stall_ms or 0)
        self._warn(f"the feed has stalled: nothing has arrived since {time_of_day(since)}")
        ready = self._poll.poll()
        if dict(ready).get(_STDIN, 0) & select.POLLIN:
            self._warn(f"the feed goes on, after {clock((datetime.now().astimezone() - since).total_seconds())}")
        return ready

    def _stop(self, number: int, _: object) -> None:
        if time.monotonic() - self._signalled_at_s > _SAME_SIGNAL_S:
            self._restore_handlers()
            signal.raise_signal(number)
        self._signalled_at_s = min(self._signalled_at_s, time.monotonic())
        was_running = not self.cut_short
        self.cut_short = True
        if self._waiting and was_running:
            raise _Stopped

    def _restore_handlers(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
