import os
import socket
from functools import partial

import pytest
from distributed import Client, LocalCluster

from pimfast import InputError
from pimfast._sweep import cluster, sweep
from tests.sweep.grids import DATABASE, GRID, UNPRUNABLE, records

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler serves HTTP even without a dashboard, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(2, scheduler_kwargs=scheduler, **options) as local, Client(local) as client:
        yield client


def answers(found):
    reduced = found.top(50), found.best_per("e_op", "n_elements"), found.pareto("-n_elements")
    return found.best(), *map(list, reduced), records(found.to_pandas())


@pytest.mark.parametrize("by_address", [False, True])
def test_equals_local_results(client, by_address, monkeypatch):
    monkeypatch.setattr(sweep, "ROWS_PER_CHUNK", 600)
    remote = DATABASE.sweep(GRID, client=client.scheduler.address if by_address else client)
    assert answers(remote) == answers(DATABASE.sweep(GRID))
    assert client.status == "running"


def test_survives_a_worker_that_dies(client, monkeypatch, tmp_path):
    def dying_once(search, mark, *arguments):
        if arguments[-1] == 5 and not mark.exists():
            mark.touch()
            os._exit(1)
        return search(*arguments)

    expected = list(DATABASE.sweep(GRID).best_per("n_ranks", "n_elements"))
    workers = set(client.nthreads())
    dying = partial(dying_once, sweep.search_chunk, tmp_path / "died")
    monkeypatch.setattr(sweep, "search_chunk", dying)
    assert list(DATABASE.sweep(GRID, client=client).best_per("n_ranks", "n_elements")) == expected
    assert len(workers - set(client.nthreads())) == 1


def test_refuses_an_address_without_a_scheduler(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Dask scheduler answers at {address}"):
            DATABASE.sweep(GRID, client=address).best()
    with pytest.raises(InputError, match="give a Dask client, or a scheduler's address"):
        DATABASE.sweep(GRID, client=8786).best()


@pytest.mark.parametrize("objective", ["latency_us + 1e12 / n_elements", UNPRUNABLE])
def test_a_pruned_search_equals_the_local_one(client, objective):
    grid = GRID | {"n_elements": range(1, 10**9, 1001)}
    local, remote = (DATABASE.sweep(grid, minimise=objective, client=c) for c in (None, client))
    assert list(remote.top(5)) == list(local.top(5))
