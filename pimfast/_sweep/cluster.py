"""Running a sweep's chunks on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from pimfast._errors import InputError, PimfastError, warn
from pimfast._io.extras import require

TaskResult = TypeVar("TaskResult")

CONNECT_TIMEOUT_S = 10
_CHUNKS_PER_THREAD = 4


class DaskClient(Protocol):
    """A `distributed.Client`."""

    def nthreads(self) -> Mapping[str, int]: ...


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        n_threads = sum(client.nthreads().values())
        if not n_threads:
            warn("the Dask cluster has no workers yet; the sweep waits for one")
        self.n_threads: int = max(n_threads, 1)
        # Enough chunks to keep every thread busy, and to share the work with workers that join.
        self.n_chunks_at_once: int = _CHUNKS_PER_THREAD * max(n_threads, 4)

    def map(self, work: Callable[[int], TaskResult], n_chunks: int) -> Iterator[TaskResult]:
        """Yield each chunk's result in order. Only a few wait at a time, which bounds memory."""
        client, waiting = self._client, deque[Any]()
        # Data that a task made is made again if its worker dies; scattered data would be lost.
        shared = client.submit(partial(_same, work), pure=False)
        try:
            for chunk in range(n_chunks):
                waiting.append(client.submit(_run_chunk, shared, chunk, pure=False))
                if len(waiting) == self.n_chunks_at_once:
                    yield _result_of(waiting.popleft())
            while waiting:
                yield _result_of(waiting.popleft())
        finally:
            for future in (*waiting, shared):
                future.release()


@contextmanager
def connected(client: Any) -> Iterator[Cluster]:
    """Accept a Dask client, which stays open, or the address of a scheduler."""
    distributed = require("distributed", "dask")
    if isinstance(client, distributed.Client):
        if client.status != "running":
            raise InputError(f"the Dask client is {client.status}; give one that is connected")
        yield Cluster(client)
        return
    if not isinstance(client, str) or not client:
        raise InputError(f"client is {client!r}; give a Dask client, or a scheduler's address")
    try:
        own = distributed.Client(client, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {client} ({error}); start one with `dask scheduler`, "
            "and give its address as tcp://HOST:PORT"
        ) from error
    with own:
        yield Cluster(own)


def _result_of(future: Any) -> Any:
    try:
        return future.result()
    except require("distributed", "dask").KilledWorker as error:
        raise PimfastError(f"one chunk's workers keep dying ({error})") from error
    except (CancelledError, OSError) as error:
        raise PimfastError(f"the Dask cluster dropped the sweep ({error}); run it again") from error


def _same(work: Callable[[int], TaskResult]) -> Callable[[int], TaskResult]:
    return work


def _run_chunk(work: Callable[[int], TaskResult], chunk: int) -> TaskResult:
    return work(chunk)
