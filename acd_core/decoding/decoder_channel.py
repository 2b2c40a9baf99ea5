"""Carries messages between a program and its decoder process, with the samples in shared memory.

The memory is a mapped file that has no name, so the system frees it however the two processes end. A block made by
`multiprocessing.shared_memory` has a name, and needs a third process to remove that name after a crash.
"""

from __future__ import annotations

import math
import mmap
import os
import pickle
import select
import tempfile
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from acd_core.audio import Floats

# This holds a block of `audio.BLOCK_SAMPLES` in stereo. A larger block goes through the connection, which is slower.
# A larger file would take longer to fill at every start.
_SHARED_BYTES = 1 << 21


class Summary(NamedTuple):
    """The last answer about a file. The hash and the size are those of `audio.Coded`, if the decoder gives them."""

    hash: bytes = b""
    size_bytes: int = 0
    damaged: bool = False


def create_shared_file() -> int | None:
    """Return the descriptor of a new file that has no name, or None if one cannot be made."""
    try:
        with tempfile.TemporaryFile(buffering=0) as file:
            # The file is filled now, because a full disk would crash a process that later wrote to a hole in it.
            file.write(bytes(_SHARED_BYTES))
            # This fails if the file is too short, or if its file system cannot map files.
            mmap.mmap(file.fileno(), _SHARED_BYTES).close()
            return os.dup(file.fileno())
    except (OSError, ValueError):
        return None


class Channel:
    """One end of a connection, and the shared file that both ends have mapped.

    The two ends must take turns to send, because the shared file holds the array of only one message.
    """

    def __init__(self, connection: Connection, shared_file: int | None) -> None:
        self._connection = connection
        self._shared = memoryview(bytearray() if shared_file is None else mmap.mmap(shared_file, _SHARED_BYTES))
        # This returns the array that lies in the shared file, for as long as anything refers to it.
        self._shared_array: Callable[[], Floats | None] = lambda: None
        # `Connection.poll` builds a selector for each call, which takes longer than receiving a small message.
        self._arrivals = select.poll()
        self._arrivals.register(connection, select.POLLIN)

    def empty(self, shape: tuple[int, int]) -> Floats:
        """Return an array to fill and send. If the shared file is free, the array lies in it and is never copied."""
        # Importing this at the top would load numpy before a decoder process could be started.
        import numpy as np

        if self._shared_array() is not None or 4 * math.prod(shape) > len(self._shared):
            return np.empty(shape, np.float32)
        array: Floats = np.ndarray(shape, np.float32, self._shared)
        self._shared_array = weakref.ref(array)
        return array

    def send(self, message: object) -> None:
        """Send anything that can be pickled. The arrays in it are sent apart from the pickle, which saves a copy."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        sizes = [len(array) for array in arrays]
        is_shared = len(buffers) == 1 and self._share(buffers[0])
        self._connection.send_bytes(pickle.dumps((pickled, sizes, is_shared)))
        for array in [] if is_shared else arrays:
            self._connection.send_bytes(array)

    def receive(self, timeout_s: float | None = None) -> Any:
        """Return the next message. Raise TimeoutError if none comes, and EOFError or OSError if the sender died."""
        if timeout_s is not None and not self._arrivals.poll(1000 * timeout_s):
            raise TimeoutError
        pickled, sizes, is_shared = pickle.loads(self._connection.recv_bytes())
        if is_shared:
            # The array is copied out, since the next message will overwrite the shared file.
            arrays = [bytearray(self._shared[: sizes[0]])]
        else:
            arrays = [bytearray(self._connection.recv_bytes()) for _ in sizes]
        return pickle.loads(pickled, buffers=arrays)

    def close(self) -> None:
        self._connection.close()

    def _share(self, buffer: pickle.PickleBuffer) -> bool:
        """Put an array in the shared file, unless it is there already. Return False if there is no room for it."""
        if (shared_array := self._shared_array()) is not None:
            return memoryview(buffer).obj is shared_array
        array = buffer.raw()
        if fits := 0 < len(array) <= len(self._shared):
            self._shared[: len(array)] = array
        return fits
