"""Shares work among processes, here or on a cluster. Threads would not do: matching holds the GIL most of the time."""

from __future__ import annotations

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from acd_core.decoding import decoder_process
from acd_core.errors import AcdError, UsageError, lacking
from acd_core.support.processes import keep_memory, one_blas_thread, prepare_child_process

# The four numbers below are set by hand. They change how long a job takes, and never its results.
# A job that is expected to take less than this runs in the calling process, as it would end before workers had started.
WORTH_WORKERS_S = 1.5
# Sending a task costs about a millisecond, so small items are sent in batches of about this much work.
_BATCH_S = 0.3
# Batches are made smaller if a worker would get fewer than this, so that the workers finish at about the same time.
_MIN_BATCHES_PER_WORKER = 8
# Results are yielded in order, so the other workers need a queue to work on while one has a long file. A longer queue
# keeps more finished results in memory.
_QUEUED_BATCHES_PER_WORKER = 64

# In a worker process, this is the `context` that was given to `parallel_map`.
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


# Where work runs: in at most this many processes, on a cluster, or, for None, in one process for each core.
Jobs = int | Cluster | None


def parallel_map[Context, Item, Result](
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context, *, jobs: Jobs, cost_s: float
) -> Iterator[Result]:
    """Yield `work(context, item)` for each item, in order. `context` is pickled once for each worker.

    `cost_s` is a rough estimate of the CPU time for all the items. It decides whether local workers are worth
    starting, and how many items are sent at a time.
    """
    if isinstance(jobs, Cluster):
        if items:
            from acd_core.workers.cluster import connect

            with connect(jobs.address, partial(_run_batch_on_cluster, work, context)) as (submit, n_workers):
                yield from _map_in_batches(submit, items, n_workers, cost_s)
        return
    if jobs != 1 and len(items) > 1 and cost_s > WORTH_WORKERS_S:
        import loky

        n_workers = min(jobs or loky.cpu_count(), len(items))
        if n_workers > 1:
            yield from _map_in_workers(work, items, context, n_workers, cost_s)
            return
    yield from _map_in_this_process(work, items, context)


def _map_in_this_process[Context, Item, Result](
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context
) -> Iterator[Result]:
    keep_memory()
    with one_blas_thread():
        for item in items:
            yield work(context, item)


def _map_in_workers[Context, Item, Result](
    work: Callable[[Context, Item], Result], items: Sequence[Item], context: Context, n_workers: int, cost_s: float
) -> Iterator[Result]:
    import loky

    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(n_workers, initializer=_start_worker, initargs=(context,), env=one_thread)
    submit = partial(pool.submit, _run_batch_in_worker, work)
    finished = False
    try:
        # loky starts its processes when it is given the first task.
        with _ignoring_ctrl_c():
            submit([])
        yield from _map_in_batches(submit, items, n_workers, cost_s)
        finished = True
    except BrokenExecutor as error:
        raise AcdError("a worker process died; what was finished is kept") from error
    finally:
        pool.shutdown(kill_workers=not finished)


def _map_in_batches[Item, Result](
    submit: Callable[[Sequence[Item]], Future[list[Result]]], items: Sequence[Item], n_workers: int, cost_s: float
) -> Iterator[Result]:
    size_by_time = int(_BATCH_S * len(items) / cost_s)
    size_by_count = len(items) // (_MIN_BATCHES_PER_WORKER * n_workers)
    batch_size = max(1, min(size_by_time, size_by_count))
    queued: deque[Future[list[Result]]] = deque()
    for start in range(0, len(items), batch_size):
        queued.append(submit(items[start : start + batch_size]))
        if len(queued) > _QUEUED_BATCHES_PER_WORKER * n_workers:
            yield from queued.popleft().result()
    while queued:
        yield from queued.popleft().result()


def _start_worker(context: object) -> None:
    global _worker_context
    _worker_context = context
    # Nearly every job decodes files. This comes first, because a process can only be forked while it has one thread.
    decoder_process.allow_fork()
    # If that fails, the first file to be decoded tries again, and reports the cause.
    with suppress(AcdError):
        decoder_process.prepare()
    prepare_child_process()


def _run_batch_in_worker[Item, Result](work: Callable[[Any, Item], Result], batch: Sequence[Item]) -> list[Result]:
    return [work(_worker_context, item) for item in batch]


def _run_batch_on_cluster[Context, Item, Result](
    work: Callable[[Context, Item], Result], context: Context, batch: Sequence[Item]
) -> list[Result]:
    return list(_map_in_this_process(work, batch, context))


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Ignore Ctrl-C for a moment, so that the processes that are started meanwhile ignore it for good.

    A terminal sends Ctrl-C to the workers as well, but only the parent should act on it.
    """
    # Python lets only the main thread change a signal handler.
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
