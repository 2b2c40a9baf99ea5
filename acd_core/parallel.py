"""Shares work among processes. Threads would not do: matching holds the GIL most of the time."""

from __future__ import annotations

import gc
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from acd_core.errors import AcdError

Context = TypeVar("Context")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Less work than this is over before workers could have started.
WORTH_WORKERS_S = 1.5
BATCH_S = 0.3
# Enough items in flight that one long file does not leave the other workers idle.
QUEUED_PER_WORKER = 64

_worker_context: Any = None


def spread(
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context, *, jobs: int | None, cost_s: float
) -> Iterator[Result]:
    """Yield `work(context, item)` for each item, in order. `context` is pickled once for each worker.

    `cost_s` is a rough guess at the time for all the items; `jobs` defaults to every core.
    """
    if jobs != 1 and len(items) > 1 and cost_s > WORTH_WORKERS_S:
        import loky

        if (n_workers := min(jobs or loky.cpu_count(), len(items))) > 1:
            # Sending a task costs about a millisecond, so small items go together, while all workers still get some.
            size = max(1, min(int(BATCH_S * len(items) / cost_s), len(items) // (8 * n_workers)))
            batches = [items[start : start + size] for start in range(0, len(items), size)]
            with closing(_in_workers(work, batches, context, n_workers)) as results:
                yield from chain.from_iterable(results)
            return
    _keep_memory()
    # The matrices are small, and BLAS threads would only spin.
    with threadpool_limits(1, "blas"):
        yield from (work(context, item) for item in items)


def _in_workers(
    work: Callable[[Context, Item], Result], batches: Sequence[Sequence[Item]], context: Context, n_workers: int
) -> Generator[list[Result], None, None]:
    import loky

    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(n_workers, initializer=_start_worker, initargs=(context,), env=one_thread)
    queued: deque[Future[list[Result]]] = deque()
    try:
        with _deaf_to_ctrl_c():
            queued.append(pool.submit(_work, work, batches[0]))
        for batch in batches[1:]:
            queued.append(pool.submit(_work, work, batch))
            if len(queued) > QUEUED_PER_WORKER * n_workers:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    except BrokenExecutor as error:
        raise AcdError("a worker process died; what was finished is kept") from error
    finally:
        pool.shutdown(kill_workers=bool(queued))


def _keep_memory() -> None:
    """Once glibc has freed a block this large, it reuses audio buffers instead of paging each one in anew."""
    np.empty(30 << 20, np.uint8)


def _start_worker(context: object) -> None:
    global _worker_context
    _worker_context = context
    _keep_memory()
    # Decoding makes objects by the million, and each round of the collector would walk the imports again.
    gc.set_threshold(100_000)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(1)
    os._exit(1)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Processes started in here ignore Ctrl-C for life: it reaches them all, and is the parent's to handle."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _work(work: Callable[[Any, Item], Result], batch: Sequence[Item]) -> list[Result]:
    return [work(_worker_context, item) for item in batch]
