"""The price of one run."""

import json
from pathlib import Path

import pytest

import pimfast
from tests.conftest import needs_program
from tests.times.programs import build

pytestmark = [
    pytest.mark.slow,
    needs_program("clang"),
    pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning"),
]

QUEUE = """
MUTEX_INIT(lock);
uint32_t n_taken;
int main(void) {
  for (;;) {
    mutex_lock(lock);
    const uint32_t job = n_taken++;
    mutex_unlock(lock);
    if (job >= share) return 0;
    work(WORK);
  }
}
"""


def printing(milliseconds):
    return ["sh", "-c", f"echo cpu_ms={milliseconds}"]


def test_skewed_data_is_priced_by_its_slowest_dpu():
    build(share="(index == 101 ? 7 * n : n - index)")
    found = pimfast.estimate("./host 150 1000")
    analysed = pimfast.analyse_kernels("./host 150 1000").runs[0]
    assert found.kernel_us == pytest.approx(analysed.time_us, rel=0.001)
    assert found.kernel_us == pytest.approx(
        7 * pimfast.estimate("./host 1 1000").kernel_us, rel=0.03
    )


def test_the_parts_add_up_and_a_log_gives_the_same(cli):
    build(preparing_us=300_000, merging_us=50_000)
    done = cli("estimate", "--format", "json", "--log", "run.log", "--", "./host", 4, 10_000)
    found = json.loads(done.out)
    assert found["sdk_us"] + found["kernel_us"] + found["host_us"] == pytest.approx(
        found["total_us"]
    )
    assert found["interval"][0] < found["total_us"] < found["interval"][1]
    assert min(found["sdk_us"], found["kernel_us"]) > 0
    logged = pimfast.estimate("run.log")
    assert logged.total_us == pytest.approx(found["total_us"])
    merging = max(logged.sites, key=lambda site: site["host_us"])
    assert (merging["call"], merging["host_us"] >= 50_000) == ("dpu_push_from_dpu", True)
    without = pimfast.estimate("run.log", without_host=[merging["site"]])
    assert without.host_us == pytest.approx(logged.host_us - merging["host_us"])


def test_both_sides_cover_the_same_span():
    build(preparing_us=300_000)
    whole = pimfast.estimate("./host 1 10", cpu="sleep 0.01")
    work = pimfast.estimate("./host 1 10", cpu=printing(9000))
    assert whole.host_us >= 300_000
    assert "first transfer to the last" in str(work)
    assert sum(site["host_us"] for site in work.sites[:3]) == 0
    assert work.cpu_us == {"sh": 9e6}
    assert work.verdict.startswith("PIM wins")
    assert pimfast.estimate("./host 1 10", cpu=printing(0.001)).verdict.startswith("CPU (sh) wins")


def test_work_from_a_queue_goes_to_the_tasklet_that_is_free():
    build(work=300)
    in_turns_us = pimfast.estimate("./host 1 64").kernel_us
    build(QUEUE, work=300)
    assert pimfast.estimate("./host 1 64").kernel_us == pytest.approx(in_turns_us, rel=0.1)


def test_a_plain_log_has_no_kernel_time_and_says_so():
    build()
    found = pimfast.estimate(pimfast.trace("./host 2 100", "run.log").path, cpu=printing(9000))
    assert (found.kernel_us, found.includes_kernel_time) == (0, False)
    assert found.verdict.startswith("Too close to call")


def test_a_timeline_is_drawn(cli):
    build(merging_us=20_000)
    assert cli("estimate", "--timeline", "run.png", "--", "./host", 70, 100_000).status == 0
    assert Path("run.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "./host", 9000, 1], "exited with status"),
        (["--cpu", "false", "--", "./host", 1, 1], "CPU false failed"),
        (["-p", "n=1,2", "--", "./host", 1, "{n}"], "one run takes one each"),
        (["--build", "make", "host.c"], "a log is priced as it is"),
    ],
)
def test_what_cannot_be_priced_is_named(words, message, cli):
    build()
    done = cli("estimate", *words)
    assert done.status != 0
    assert message in done.err
