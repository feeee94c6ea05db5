"""Random host programs, and whether they are learnt exactly from small runs.

python -m tests.learn.random_programs FIRST_SEED N_PROGRAMS
"""

import random
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from pimfast._model.regions import Branch, Call, calls_in
from tests.learn.programs import TooLong, calls_of, learn_program, wrong_lines
from tests.models import loop, push, when

N_TRAINING_RUNS, N_TEST_RUNS, GROWTH = 100, 6, 100
LEAST_RUNS_PER_SITE = 20
MAX_TRAINING_CALLS, MAX_TEST_CALLS = 1500, 200_000

# n is the problem's size, and w a small one, such as a number of layers. {x} is n or w; {k} a
# power of two; {c} a small number; {b} a block size; {i} a loop's index, and {count} its count.
SIZES = [
    "{c}",
    "{x} + {c}",
    "n * w",
    "n + {c} * w",
    "ceil(n / n_dpus)",
    "n // n_dpus + 1",
    "align_up(ceil(n / n_dpus), {k})",
    "align_up(n, w)",
    "align_up(ceil(n / n_dpus), w)",
    "next_pow2({x})",
    "next_pow2(ceil(n / n_dpus))",
    "align_up(ceil(n / n_dpus), {k}) * align_up(w, 2)",
    "w * ceil(n / {b})",
    "ceil(n / n_dpus) + ceil(n / n_dpus) % 2",
    "n if n % 2 == 0 else align_up(n, 8)",
    "min(n, {b})",
    "max(ceil(n / n_dpus), 64)",
    "clamp(ceil(n / n_dpus), 32, {b})",
]
INDEXED_SIZES = [
    "{i} + 1",
    "{count} - {i}",
    "w * ({i} + 1)",
    "{i} % {c} + 1",
    "{i} // {c} + 1",
    "{i} % w + 1",
    "ceil(n / ({i} + 1))",
    "n if {i} == 0 else w",
]
COUNTS = ["{c}", "w", "w - 1", "w // 2", "n_dpus", "ceil(w / n_dpus)", "min(w, n_dpus)"]
INDEXED_COUNTS = ["{i}", "{i} + 1", "{count} - {i}", "ceil(({i} + 1) / n_dpus)", "{i} % {c}"]
# A loop over chunks, and the size of each.
CHUNKED = [
    ("ceil(n / {b})", "min({b}, n - {i} * {b})"),
    ("ceil(w / n_dpus)", "min(n_dpus, w - {i} * n_dpus)"),
    ("ceil(n / ({b} * n_dpus))", "min({b}, ceil(n / n_dpus) - {i} * {b})"),
]
GUARDS = [
    'e_op == "read"',
    'e_op != "scan"',
    "n > {b}",
    "w > {c}",
    "n % n_dpus != 0",
    "w % 2 == 0",
    "n_dpus < w",
]
INDEXED_GUARDS = [
    "{i} == 0",
    "{i} > 0",
    "{i} == {count} - 1",
    "{i} < {count} - 1",
    "{i} % {c} == 0",
    "{i} < n % n_dpus",
    "{i} >= w // 2",
    "{i} + 1 < n_dpus",
]


class Author:
    sizes, indexed_sizes, guards, item_sizes_B = SIZES, INDEXED_SIZES, GUARDS, (4, 8)

    def __init__(self, seed):
        self.random = random.Random(seed)

    def block(self, loops=(), n_branches=0):
        n_steps = (
            self.random.randint(2, 4)
            if not loops and not n_branches
            else self.random.randint(1, 3 - bool(n_branches))
        )
        return tuple(self.step(loops, n_branches) for _ in range(n_steps))

    def step(self, loops, n_branches):
        draw = self.random.random()
        if len(loops) < 3 and draw < (0.5, 0.35, 0.3)[len(loops)]:
            return self.loop(loops, n_branches)
        if n_branches < 2 and draw > 0.75:
            guard = self.formula(self.guards, INDEXED_GUARDS, loops, 0.75)
            then = self.block(loops, n_branches + 1)
            has_else = self.random.random() < 0.3
            return when(
                guard, *then, otherwise=self.block(loops, n_branches + 1) if has_else else ()
            )
        return self.call(loops)

    def call(self, loops):
        chunks = [size for _, _, size in loops if size]
        if chunks and self.random.random() < 0.5:
            size = self.random.choice(chunks)
        else:
            size = self.formula(self.sizes, self.indexed_sizes, loops, 0.3)
        return push(0, f"{self.random.choice(self.item_sizes_B)} * ({size})")

    def loop(self, loops, n_branches):
        index = "abc"[len(loops)]
        if self.random.random() < 0.25:
            block = self.block_size()
            iterations, size = (
                text.format(b=block, i=index) for text in self.random.choice(CHUNKED)
            )
        else:
            iterations, size = self.formula(COUNTS, INDEXED_COUNTS, loops, 0.4), None
        loops = (*loops, (index, iterations, size))
        body = list(self.block(loops, n_branches))
        if not any(isinstance(step, Call) for step in body):
            body.insert(self.random.randint(0, len(body)), self.call(loops))
        return loop(index, iterations, *body)

    def formula(self, plain, indexed, loops, indexed_share):
        choose = self.random.choice
        index, iterations, _ = choose(loops) if loops else ("", "", "")
        template = choose(indexed if loops and self.random.random() < indexed_share else plain)
        constants = {"k": choose([4, 8, 16, 64]), "c": choose([2, 3, 4, 5]), "b": self.block_size()}
        return template.format(x=choose("nw"), i=index, count=f"({iterations})", **constants)

    def block_size(self):
        return self.random.choice([256, 384, 512, 1000, 1024])

    def workload(self, growth=(1, 1, 1)):
        ranges = {"n_dpus": (1, 16), "n": (30, 20_000), "w": (1, 24)}
        sizes = {
            name: min(
                round(low * times * (high / low) ** self.random.random()),
                2560 if name == "n_dpus" else 10**9,
            )
            for (name, (low, high)), times in zip(ranges.items(), growth, strict=True)
        }
        return sizes | {"e_op": self.random.choice(["read", "scan", "write"])}


@dataclass
class Trial:
    notes: tuple
    wrong_lines: set

    @property
    def is_flagged(self):
        """Tell whether a note names a site at which a run first goes wrong."""
        named = re.findall(r"app\.c:(\d+)", " ".join(self.notes))
        return not self.wrong_lines.isdisjoint(map(int, named))


def _fitting(program, workloads, wanted, max_calls):
    kept = []
    for workload in workloads:
        try:
            if len(calls_of(program, workload, max_calls)) <= max_calls:
                kept.append(workload)
        except TooLong:
            continue
        if len(kept) == wanted:
            break
    return kept


def numbered(block, lines):
    """Give the calls their lines in source order."""

    def renumber(step):
        if isinstance(step, Call):
            return replace(step, site=f"app.c:{next(lines)}")
        if isinstance(step, Branch):
            then = numbered(step.then, lines)
            return replace(step, then=then, otherwise=numbered(step.otherwise, lines))
        return replace(step, body=numbered(step.body, lines))

    return tuple(map(renumber, block))


def _program_and_runs(author):
    """Draw programs until the training runs exercise every call site of one."""
    growths = [(GROWTH, GROWTH, GROWTH), (1, GROWTH, 1), (GROWTH, GROWTH, 1), (1, GROWTH, GROWTH)]
    while True:
        program = numbered(author.block(), count(10, 5))
        small = (author.workload() for _ in range(2 * N_TRAINING_RUNS))
        training = _fitting(program, small, N_TRAINING_RUNS, MAX_TRAINING_CALLS)
        reached = [np.unique(calls_of(program, workload)[:, 0]) for workload in training]
        n_runs = np.unique(np.concatenate([[], *reached]), return_counts=True)[1]
        if len(n_runs) == len(calls_in(program)) and n_runs.min() >= LEAST_RUNS_PER_SITE:
            large = (author.workload(growth) for growth in growths * 10)
            if tests := _fitting(program, large, N_TEST_RUNS, MAX_TEST_CALLS):
                return program, training, tests


def trial(seed):
    """Learn a program from small runs, and compare it on runs whose n is 100 times as large.

    So are n_dpus and w, in those runs that then stay short enough to list.
    """
    program, training, tests = _program_and_runs(Author(seed))
    app = learn_program(program, training)
    wrong = (wrong_lines(app, program, test, MAX_TEST_CALLS) for test in tests)
    return Trial(app.notes, set().union(*wrong))


def main(first_seed, n_programs):
    seeds = range(first_seed, first_seed + n_programs)
    with ProcessPoolExecutor() as pool:
        trials = dict(zip(seeds, pool.map(trial, seeds), strict=True))
    wrong = {seed: result for seed, result in trials.items() if result.wrong_lines}
    print(f"{n_programs - len(wrong)} of {n_programs} are exact; the others have seeds {[*wrong]}")
    print(f"{sum(bool(result.notes) for result in wrong.values())} of those have a note")
    print(
        f"{sum(result.is_flagged for result in wrong.values())} have one that names the faulty site"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
