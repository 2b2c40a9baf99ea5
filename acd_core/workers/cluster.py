"""Runs batches of work on a Dask cluster. Only `parallel` imports this, and only when asked to."""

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

CONNECT_TIMEOUT_S = 10
_GONE = (CancelledError, distributed.client.ClosedClientError, distributed.comm.CommClosedError)

Submit = Callable[[Sequence[Any]], Future[list[Any]]]


class _Job(distributed.WorkerPlugin):  # type: ignore[misc]
    """The work and its context. Dask hands a plugin to workers that join or restart later, too."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._by_thread: dict[int, Callable[[Sequence[Any]], list[Any]]] = {}

    def run(self, batch: Sequence[Any]) -> list[Any]:
        # A library may be used by only one thread.
        if (thread := threading.get_ident()) not in self._by_thread:
            self._by_thread[thread] = cloudpickle.loads(self._pickled)
        return self._by_thread[thread](batch)

    def teardown(self, worker: distributed.Worker) -> None:
        self._by_thread.clear()
        # Closes the library's files.
        gc.collect()


def _run(job: str, batch: Sequence[Any]) -> list[Any]:
    plugin = distributed.get_worker().plugins[job]
    assert isinstance(plugin, _Job)
    return plugin.run(batch)


@contextmanager
def connected(address: str, work: Callable[[Sequence[Any]], list[Any]]) -> Iterator[tuple[Submit, int]]:
    """Give a way to submit a batch to `work`, and the number of threads that the cluster has for it."""
    try:
        # The client would hang on its way out after refusing an address.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (ValueError, NotImplementedError) as error:
        raise UsageError(f"{address!r} is not the address of a Dask scheduler, such as tcp://host:8786") from error
    except OSError as error:
        raise AcdError(f"no Dask scheduler answers at {address}") from error
    # It logs a traceback for each failure that is explained here.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL + 1)
    job, executor = f"acd-{uuid.uuid4().hex}", client.get_executor(pure=False)
    try:
        if not (n_threads := sum(client.nthreads().values())):
            logging.getLogger("acd").warning(f"waiting for workers to join the cluster at {address}")
        client.register_plugin(_Job(cloudpickle.dumps(work)), name=job)
        yield lambda batch: executor.submit(_run, job, batch), max(n_threads, 1)
    except ImportError as error:
        raise AcdError(f"the cluster lacks {error.name}: install this acd for its scheduler and workers") from error
    except distributed.KilledWorker as error:
        raise AcdError("the same files made one worker after another die; what was finished is kept") from error
    except _GONE as error:
        raise AcdError(f"the cluster at {address} has gone; what was finished is kept") from error
    finally:
        # An unfinished run may get here after Dask's own thread has stopped, and would wait on it for ever.
        if not sys.is_finalizing():
            with closing(client), suppress(*_GONE, ValueError):
                executor.shutdown(wait=False)
                client.unregister_worker_plugin(job)
