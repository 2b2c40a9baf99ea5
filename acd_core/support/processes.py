"""Prepares a process for audio work, whether it is a worker, a decoder process or the program itself."""

from __future__ import annotations

import os
import threading
import time
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from acd_core.support.garbage import collect_rarely

# glibc maps fresh pages for each allocation that is larger than any it has freed so far. It stops raising that
# threshold at 32 MiB, so this is just under the largest size that has an effect.
_LARGEST_REUSED_BYTES = 30 << 20
_PARENT_CHECK_INTERVAL_S = 1


def keep_memory() -> None:
    """Allocate and free one large block, so that glibc reuses audio buffers instead of paging each one in anew."""
    np.empty(_LARGEST_REUSED_BYTES, np.uint8)


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit numpy to one thread for a `with` block. The matrices are small, so more threads would save no time."""
    limits: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="blas")
    return limits


@cache
def _thread_pools() -> ThreadpoolController:
    # Finding the loaded libraries takes a millisecond or more, which is too long to repeat for each short query.
    return ThreadpoolController()


def prepare_child_process() -> None:
    """Tune the memory management of a process that acd has started, and have the process end when its parent does."""
    keep_memory()
    collect_rarely()
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    # A parent that is killed cannot stop its children, but the system then gives them another parent.
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_CHECK_INTERVAL_S)
    os._exit(1)
