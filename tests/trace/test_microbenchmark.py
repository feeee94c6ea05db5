import re

import pytest

from pimfast import InputError, Machine, measure_calls
from tests.trace.running import without_times

pytestmark = pytest.mark.slow


def test_every_call_is_timed_over_the_whole_machine(log):
    measure_calls(log, machine=Machine([64, 60]), dpu_counts=[8], sizes_B=[8, 16384], repetitions=1)
    calls = [line.split(" | ") for line in without_times(log.read_text()) if "@" in line]
    assert {head.split()[1] for head, _ in calls} == {
        *("dpu_alloc", "dpu_alloc_ranks", "dpu_load", "dpu_launch.empty", "dpu_sync", "dpu_free"),
        *("dpu_push_to_dpu", "dpu_push_from_dpu", "dpu_broadcast_to"),
        *("dpu_copy_to", "dpu_copy_from"),
    }
    pushes = [arguments for head, arguments in calls if "dpu_push_to_dpu" in head]
    assert [re.sub(r" offset_B=\d+", "", arguments) for arguments in pushes] == [
        f"n_dpus={n_dpus} n_ranks={n_ranks} total_payload_B={n_dpus * size} "
        f"dpu_payload_B={size} memory={memory} b_async=0 shared_buffer=0"
        for n_dpus, n_ranks in ((8, 1), (64, 1), (124, 2))
        for size, memory in ((8, "MRAM"), (8, "WRAM"), (16384, "MRAM"))
    ]


def test_size_that_the_sdk_refuses(log):
    with pytest.raises(InputError, match="multiples of 8"):
        measure_calls(log, sizes_B=[12])
