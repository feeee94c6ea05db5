import random
import struct
import tempfile
from dataclasses import replace

import pytest

from pimfast._kernel import _native
from pimfast._kernel._native import Action, Block, Step
from pimfast._kernel.cpu.build import describe_core
from pimfast._kernel.cpu.target import BUFFERS, Cost, MemoryLevel
from pimfast._kernel.upmem.slots import Tally
from pimfast._public.analysis import load_target
from tests.kernel.reference import ReferenceCore, dpu_cycles

MEASURE = 2**64 - 1
READ, WRITE, MEET, LOCK, UNLOCK, TAKE, GIVE, STOP = range(1, 9)


def read_log(schedule, data):
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        return schedule(file.fileno(), lambda _: None)


def replay(steps, target, costs, words):
    blocks = [Block(len(steps) + 1, 0, {}, [*steps, Step(Action.RETURN, 0, 0, 0, [])])]
    core = describe_core(target, costs)
    data = struct.pack(f"{len(words)}Q", *words)
    return read_log(lambda *log: _native.replay(blocks, core, *log), data)


def random_core(rng):
    units = {name: rng.randint(1, 3) for name in "abc"}

    def cost(longest):
        needed = rng.sample(sorted(units), rng.randint(0, 2))
        return Cost(
            rng.randint(1, longest), {unit: rng.choice([1, 1, 1, 2, 70]) for unit in needed}
        )

    caches = [MemoryLevel(f"L{n}", 64 * 3**n, cost(30)) for n in range(rng.randint(0, 3))]
    target = replace(
        load_target("ideal"),
        units=units,
        buffers={name: rng.choice([0, 1, 2, 5, 20]) for name in BUFFERS},
        levels=(*caches, MemoryLevel("memory", 0, cost(150))),
        width=rng.randint(0, 4),
        ordered_memory=rng.random() < 0.5,
    )
    return target, [*(cost(9) for _ in range(4)), *(level.cost for level in target.levels[1:])]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_the_core_matches_a_plain_scheduler_on_random_graphs(seed):
    rng = random.Random(seed)
    target, costs = random_core(rng)
    reference, times, steps, words = ReferenceCore(target, costs), [0], [], [MEASURE, 0]
    for result in range(1, 150):
        operands = [rng.randrange(result) for _ in range(rng.randint(0, 2))]
        ready, kind = max([0, *(times[n] for n in operands)]), rng.randrange(4)
        if kind < 2:
            size = rng.choice([1, 2, 4, 8, 16])
            words.append(3500 + rng.randrange(0, 1000, rng.choice([1, 8, 64])))
            steps.append(Step((Action.LOAD, Action.STORE)[kind], 0, size, result, operands))
            end = reference.access(("load", "store")[kind], words[-1], size, ready)
            times.append(0 if kind else end)
        else:
            steps.append(Step(Action.COMPUTE, kind, 1, result, operands))
            times.append(reference.compute(kind, ready))

    schedule = replay(steps, target, costs, words).schedule
    coverage, kinds = schedule.coverage, range(len(costs))
    assert schedule.cycles == reference.retired[-1] == sum(schedule.waited)
    assert coverage.issued == [len(reference.issued[x]) for x in kinds]
    assert coverage.both_active == [
        [len(reference.active[x] & reference.active[y]) for y in kinds] for x in kinds
    ]
    assert coverage.issued_and_full == [
        [len(reference.issued[x] & reference.full[b]) for b in BUFFERS] for x in kinds
    ]


def test_a_schedule_longer_than_the_window_keeps_its_cycles_and_admits_inexact_roofs():
    costs = [Cost(1, {}), Cost(1, {}), Cost(100_000, {})]
    chain = [Step(Action.COMPUTE, 2, 1, n + 1, [n]) for n in range(20)]
    exact = replay(chain, load_target("ideal"), costs, [MEASURE, 0]).schedule
    assert (exact.cycles, exact.coverage.both_active[2][2]) == (2_000_000, 2_000_000)
    assert exact.coverage.exact
    late = [*chain, Step(Action.COMPUTE, 2, 1, 21, [])]
    inexact = replay(late, load_target("ideal"), costs, [MEASURE, 0]).schedule
    assert (inexact.cycles, inexact.coverage.exact) == (2_000_000, False)


@pytest.mark.parametrize("words", [[MEASURE, 0], [MEASURE, 7], [5], [MEASURE, 0, 64, 0]])
def test_a_log_that_does_not_follow_the_table_is_incomplete(words):
    steps, costs = [Step(Action.LOAD, 0, 8, 1, [])], [Cost(1, {})] * 2
    assert not replay(steps, load_target("ideal"), costs, words).complete


def schedule_dpu(*tasklets):
    """Each tasklet is a list of (slots, kind, object, amount)."""
    data = b""
    for number, events in enumerate(tasklets):
        tallies = [0] * len(Tally)
        header = (0, 1, number, len(tasklets), len(events), 0.0, *tallies)
        data += struct.pack(f"QIIIId{len(tallies)}Q", *header)
        data += b"".join(struct.pack("4I", *event) for event in events)
    dpu = _native.DpuDescription(11, 77, 61, 0.5)
    return read_log(lambda *log: _native.schedule_launches(dpu, *log), data)


def cycles_of(*tasklets):
    return schedule_dpu(*tasklets).by_serial[0, 0].slowest.cycles


@pytest.mark.parametrize("n_tasklets", [1, 2, 5, 11, 12, 16, 24])
def test_the_dpu_matches_a_cycle_by_cycle_simulation(n_tasklets):
    rng = random.Random(n_tasklets)
    tasklets, scripts = [[] for _ in range(n_tasklets)], [[] for _ in range(n_tasklets)]
    for events, script in zip(tasklets, scripts, strict=True):
        for turn in range(9):
            slots, size = rng.randint(20, 200), 8 * rng.randint(1, 40)
            meets = turn % 3 == 2
            events.append((slots, MEET, 1, n_tasklets) if meets else (slots, READ, 0, size))
            script += ["work"] * slots + ["barrier" if meets else size]
        events.append((0, STOP, 0, 0))
    expected = dpu_cycles(scripts, 11, lambda size: 77 + size // 2)
    assert cycles_of(*tasklets) == pytest.approx(expected, rel=0.02)


def test_a_mutex_serialises_and_its_waiters_spin():
    critical = [(0, LOCK, 5, 0), (100, UNLOCK, 5, 0), (0, STOP, 0, 0)]
    assert cycles_of(*[critical] * 4) == pytest.approx(4 * 100 * 11)
    # With over 11 tasklets left, those that spin take slots from the one that holds it.
    spinning = sum(100 * max(11, left) for left in range(1, 21))
    assert cycles_of(*[critical] * 20) == pytest.approx(spinning)


def test_a_semaphore_admits_its_first_count():
    guarded = [(0, TAKE, 5, 2), (100, GIVE, 5, 0), (0, STOP, 0, 0)]
    assert cycles_of(*[guarded] * 6) == pytest.approx(3 * 100 * 11)


def test_writes_queue_on_one_engine():
    assert cycles_of(*[[(0, WRITE, 0, 1024), (0, STOP, 0, 0)]] * 3) == 3 * (61 + 512)


def test_tasklets_that_never_meet_leave_the_launch_incomplete():
    launches = schedule_dpu([(1, MEET, 1, 2), (0, STOP, 0, 0)], [(1, STOP, 0, 0)])
    assert not launches.complete
