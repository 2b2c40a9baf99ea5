"""Shares work among processes, here or on a cluster. Threads would not do: matching holds the GIL most of the time."""

from __future__ import annotations

import gc
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from acd_core.errors import AcdError, UsageError, lacking
from acd_core.support.processes import exit_with_parent, keep_memory

Context = TypeVar("Context")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Less work than this is over before workers could have started.
WORTH_WORKERS_S = 1.5
BATCH_S = 0.3
# Enough items in flight that one long file does not leave the other workers idle.
QUEUED_PER_WORKER = 64

_worker_context: Any = None


@dataclass(frozen=True)
class Cluster:
    """A Dask scheduler, whose workers see the audio and the library at the same paths as this machine does."""

    address: str

    def __post_init__(self) -> None:
        if not self.address.strip():
            raise UsageError("the cluster's address is empty")
        if not find_spec("distributed"):
            raise lacking("cluster", "a cluster", "distributed")


# Where work runs: in at most so many processes, on a cluster, or by default on every core.
Jobs = int | Cluster | None


def parallel_map(
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context, *, jobs: Jobs, cost_s: float
) -> Iterator[Result]:
    """Yield `work(context, item)` for each item, in order. `context` is pickled once for each worker.

    `cost_s` is a rough guess at the time for all the items.
    """
    if isinstance(jobs, Cluster):
        if items:
            from acd_core.workers.cluster import connected

            with connected(jobs.address, partial(_on_cluster, work, context)) as (submit, n_workers):
                yield from _in_order(submit, items, n_workers, cost_s)
        return
    if jobs != 1 and len(items) > 1 and cost_s > WORTH_WORKERS_S:
        import loky

        if (n_workers := min(jobs or loky.cpu_count(), len(items))) > 1:
            yield from _in_processes(work, items, context, n_workers, cost_s)
            return
    keep_memory()
    # The matrices are small, and BLAS threads would only spin.
    with threadpool_limits(1, "blas"):
        yield from (work(context, item) for item in items)


def _in_order(
    submit: Callable[[Sequence[Item]], Future[list[Result]]], items: Sequence[Item], n_workers: int, cost_s: float
) -> Iterator[Result]:
    # Sending a task costs about a millisecond, so small items go together, while all workers still get some.
    size = max(1, min(int(BATCH_S * len(items) / cost_s), len(items) // (8 * n_workers)))
    queued: deque[Future[list[Result]]] = deque()
    for start in range(0, len(items), size):
        queued.append(submit(items[start : start + size]))
        if len(queued) > QUEUED_PER_WORKER * n_workers:
            yield from queued.popleft().result()
    while queued:
        yield from queued.popleft().result()


def _in_processes(
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context, n_workers: int, cost_s: float
) -> Iterator[Result]:
    import loky

    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(n_workers, initializer=_start_worker, initargs=(context,), env=one_thread)
    finished = False
    try:
        # The first task starts the processes.
        with _deaf_to_ctrl_c():
            pool.submit(_work, work, [])
        yield from _in_order(partial(pool.submit, _work, work), items, n_workers, cost_s)
        finished = True
    except BrokenExecutor as error:
        raise AcdError("a worker process died; what was finished is kept") from error
    finally:
        pool.shutdown(kill_workers=not finished)


def _on_cluster(work: Callable[[Context, Item], Result], context: Context, batch: Sequence[Item]) -> list[Result]:
    keep_memory()
    with threadpool_limits(1, "blas"):
        return [work(context, item) for item in batch]


def _start_worker(context: object) -> None:
    global _worker_context
    _worker_context = context
    keep_memory()
    # Each round of the collector would walk the imports again.
    gc.set_threshold(100_000)
    exit_with_parent()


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
