"""The simulator answers as libdpu 2024.2 does, and reports what would hang there."""

import numpy as np
import pytest

from pimfast._api.upmem.machine import Machine, as_hardware
from tests.trace.running import run

pytestmark = pytest.mark.slow

ALL = str(2**32 - 1)


def shares(*sizes, profile="", **options):
    lines = run("./queues", "shares", profile, *map(str, sizes), **options).stdout.splitlines()
    return [[int(word) for word in line.split()] for line in lines]


def test_dpus_are_spread_over_ranks(programs):
    assert shares(65, 70, 100, 130, 2500) == [
        [33, 32],
        [38, 32],
        [52, 48],
        [48, 42, 40],
        [*[64] * 32, 60, *[56] * 7],
    ]
    assert shares(80, profile="dispatchOnAllRanks=true") == [[*[8] * 5, 6, *[1] * 34]]
    assert shares(ALL, profile="disabledMask=0xff") == [[56] * 40]


@pytest.mark.parametrize("ranks", [[64] * 5, [64, 61, 63, 64, 58], [1, 9, 1, 16], [4] * 6])
def test_formulas_spread_as_the_simulator_does(programs, ranks):
    sizes, machine = range(1, sum(ranks) + 1), Machine(ranks)
    for n_dpus, found in zip(sizes, shares(*sizes, machine=machine), strict=True):
        computed = as_hardware(machine).units_of_group(n_dpus, np.arange(len(found) + 1))
        assert computed.tolist() == [*found, 0]


@pytest.mark.parametrize(
    ("workload", "expected"), [("n_dpus=70", "38 32"), ("n_ranks=3", "64 64 64")]
)
def test_a_workload_sizes_the_machine_for_a_program_that_takes_all(
    programs, cli, log, workload, expected
):
    command = ["-p", workload, "--", "./queues", "shares", "", ALL, 5]
    assert cli("exec", *command).out == f"{expected} \n5 \n"
    assert cli("trace", "-o", log, *command).out == f"{expected} \n5 \n"


def test_failed_allocation_names_the_machine(programs):
    message = run("./queues", "shares", "", "3000", check=False).stderr
    assert "cannot allocate 3000 DPUs: the simulated machine has 2560" in message


@pytest.mark.parametrize(
    ("pattern", "answers"),
    {
        "members": "0 1 10 11 20 30 40 50 60 70",
        "kinds_of_set": "0 0 0 1",
        "loaded_rank_by_rank": "17 0",
        "dpu_without_blocks": "0 9 7",
        "blocks_not_enabled": "0 1",
        "refused_push": "11 0 0",
        "variable_without_host": "29",
        "status_of_a_busy_rank": "0 1",
        "indices": "-1 -1 0",
        "spare_thread": "0",
        "spare_rank": "0",
        "no_spare_thread": "8",
        "lost_error": "0",
        "error_during_sync": "1 0",
        "error_before_sync": "1 1",
        "queued_behind_the_callback": "0 7",
    }.items(),
)
def test_answers(programs, pattern, answers):
    assert run("./queues", pattern).stdout.strip() == answers


def test_a_variable_without_host_is_explained(programs):
    assert "declare it with __host" in run("./queues", "variable_without_host").stderr


@pytest.mark.parametrize(
    ("pattern", "cause"),
    {
        "whole_set_from_single_call": "a blocking call on several ranks",
        "whole_set_from_meeting": "a blocking call on several ranks",
        "sync_in_callback": "waits for its own rank",
        "last_worker_blocks": "every worker thread is in a callback",
        "full_queue": "fills the job queue",
    }.items(),
)
def test_deadlocks_are_reported(programs, pattern, cause):
    result = run("./queues", pattern, check=False)
    assert result.returncode == 1
    assert "this would deadlock on the real SDK" in result.stderr
    assert cause in result.stderr
