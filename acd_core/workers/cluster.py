"""Runs batches of work on a Dask cluster. Dask is optional, so `parallel` imports this only when given a cluster."""

from __future__ import annotations

import gc
import logging
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, suppress
from typing import Any

import cloudpickle
import distributed

from acd_core.errors import AcdError, UsageError

# This is set by hand, and is shorter than Dask's default so that a mistyped address is soon reported.
_CONNECT_TIMEOUT_S = 10
_LOST_CLUSTER_ERRORS = (CancelledError, distributed.client.ClosedClientError, distributed.comm.CommClosedError)

type RunBatch = Callable[[Sequence[Any]], list[Any]]
type SubmitBatch = Callable[[Sequence[Any]], Future[list[Any]]]


class _Job(distributed.WorkerPlugin):  # type: ignore[misc]
    """Holds the function that runs a batch, with its context, on each worker.

    It is a Dask plugin because Dask also gives those to workers that join or restart later.
    """

    def __init__(self, pickled_function: bytes) -> None:
        self._pickled_function = pickled_function
        self._function_by_thread: dict[int, RunBatch] = {}

    def run(self, batch: Sequence[Any]) -> list[Any]:
        # The context may hold a library, which only one thread may use, so each thread unpickles a copy of its own.
        thread = threading.get_ident()
        if thread not in self._function_by_thread:
            self._function_by_thread[thread] = cloudpickle.loads(self._pickled_function)
        return self._function_by_thread[thread](batch)

    def teardown(self, worker: distributed.Worker) -> None:
        self._function_by_thread.clear()
        # A library's files stay open until its objects have been collected.
        gc.collect()


def _run_batch(job_name: str, batch: Sequence[Any]) -> list[Any]:
    job = distributed.get_worker().plugins[job_name]
    assert isinstance(job, _Job)
    return job.run(batch)


@contextmanager
def connect(address: str, run_batch: RunBatch) -> Iterator[tuple[SubmitBatch, int]]:
    """Give a function that submits a batch to `run_batch` on the cluster, and the number of threads that it has.

    Failures of the cluster inside the `with` block are raised as AcdError.
    """
    try:
        # The address is checked first, because a client that has refused an address hangs when Python exits.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (ValueError, NotImplementedError) as error:
        raise UsageError(f"{address!r} is not the address of a Dask scheduler, such as tcp://host:8786") from error
    except OSError as error:
        raise AcdError(f"no Dask scheduler answers at {address}") from error
    # The client would log a traceback for each of the failures that are explained below.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL + 1)
    job_name = f"acd-{uuid.uuid4().hex}"
    executor = client.get_executor(pure=False)
    try:
        n_threads = sum(client.nthreads().values())
        if not n_threads:
            logging.getLogger("acd").warning(f"waiting for workers to join the cluster at {address}")
        client.register_plugin(_Job(cloudpickle.dumps(run_batch)), name=job_name)
        yield lambda batch: executor.submit(_run_batch, job_name, batch), max(n_threads, 1)
    except ImportError as error:
        raise AcdError(f"the cluster lacks {error.name}: install this acd for its scheduler and workers") from error
    except distributed.KilledWorker as error:
        raise AcdError("the same files made one worker after another die; what was finished is kept") from error
    except _LOST_CLUSTER_ERRORS as error:
        raise AcdError(f"the cluster at {address} has gone; what was finished is kept") from error
    finally:
        # A run that was left unfinished gets here as Python exits. Dask's own thread has stopped by then, and closing
        # the client would wait on that thread for ever.
        if not sys.is_finalizing():
            with closing(client), suppress(*_LOST_CLUSTER_ERRORS, ValueError):
                executor.shutdown(wait=False)
                client.unregister_worker_plugin(job_name)
