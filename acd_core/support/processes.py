"""Prepares a process for audio work, whether it is a worker, the decoders' process or the program itself."""

from __future__ import annotations

import os
import threading
import time

import numpy as np

# glibc asks the system anew for each block that is larger than any it has freed so far, up to a limit of 32 MiB.
_LARGEST_REUSED_BYTES = 30 << 20


def keep_memory() -> None:
    """Allocate and free one large block, so that glibc reuses audio buffers instead of paging each one in anew."""
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)


def exit_with_parent() -> None:
    """End this process within a second of its parent, even if the parent was killed."""

    def watch(parent_pid: int) -> None:
        while os.getppid() == parent_pid:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
