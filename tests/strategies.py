"""Random formulas, models and workloads, built so that every formula is defined."""

from hypothesis import strategies as st

from pimfast._api.upmem.machine import Machine
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Parameter, Region
from tests.models import NUMBER, call, formula, loop, push, when

WORDS = ("count", "insert", "select")
INTEGER_FORMS = [
    "{} + {}",
    "{} * {}",
    "abs({} - {})",
    "{} // ({} + 1)",
    "{} % ({} + 1)",
    "ceil({} / ({} + 1))",
    "floor({} / 4) + {}",
    "align_up({}, {} + 1)",
    "align_down({}, 8) + next_pow2({})",
    "min({}, {})",
    "max(-{}, {})",
    "clamp({}, 2, {} + 2)",
    "dpus_in_ranks({} % 7) + ranks_for_dpus({} % 500)",
    "({0} if {0} < {1} else 3)",
]
REAL_FORMS = ["sqrt({}) * 0.37 + log({} + 1)", "log2({} + 1) + exp(-{})", "{} ** 1.5 / ({} + 3)"]


SIGNS = ("<", "<=", ">", ">=", "==", "!=")


class RandomProgram:
    """Draws from a plain generator: recursive strategies take far longer than the tests do."""

    def __init__(self, random, estimates=True):
        self.pick, self.estimates = random.choice, estimates

    def integer(self, names, depth=2):
        if depth == 0 or self.pick([True, False, False]):
            return self.pick([*names, *names, "0", "1", "2", "7", "64"])
        return self.filled(self.pick(INTEGER_FORMS), names, depth - 1)

    def filled(self, form, names, depth):
        return form.format(*(f"({self.integer(names, depth)})" for _ in range(2)))

    def guard(self, names):
        if self.pick([True, False, False]):
            form = self.pick(["{} and {}", "{} or {}", "not {} and {}"])
            return form.format(self.comparison(names), self.comparison(names))
        return self.comparison(names)

    def comparison(self, names):
        name = self.pick([names[-1], self.pick(names)])
        sides = [self.pick([name, name, f"{name} + 1", f"5 - {name}"]), self.integer(names, 1)]
        comparison = f" {self.pick(SIGNS)} ".join(
            f"({side})" for side in sides[:: self.pick([1, -1])]
        )
        category = f'e_op {self.pick(["==", "!="])} "{self.pick(WORDS)}"'
        return self.pick([comparison, comparison, comparison, category, f"({sides[1]})"])

    def block(self, names=("n_dpus", "m", "n"), depth=3):
        return tuple(self.step(names, depth) for _ in range(self.pick([1, 1, 2, 3])))

    def step(self, names, depth):
        kind = self.pick(["push", "launch"] + ["loop", "branch"] * 2 * (depth > 0))
        line, estimated = self.pick(range(999)), self.estimates and self.pick(range(5)) == 0
        if kind == "push":
            size = self.pick(["8 * ({})", "{}", "24", "24", "2**20 * ({})"])
            return push(line, size.format(self.integer(names)), self.pick(["to", "from"]))
        if kind == "launch":
            time_us = formula(self.filled(self.pick(REAL_FORMS), names, 1), "given")
            return call("dpu_launch", line, "k", self.pick([time_us, None]), n_dpus="n_dpus")
        if kind == "loop":
            count, index = f"min({self.integer(names)}, 9) - 1", f"i{len(names)}"
            count = formula(f"({count}) * 0.7", "fitted") if estimated else count
            return loop(index, count, *self.block((*names, index), depth - 1))
        guard = formula("m / 8", "fitted") if estimated else self.guard(names)
        otherwise = self.block(names, depth - 1) if self.pick([True, False]) else ()
        return when(guard, *self.block(names, depth - 1), otherwise=otherwise)

    def app(self):
        parameters = {"n_dpus": NUMBER, "m": NUMBER, "n": NUMBER, "e_op": Parameter(WORDS)}
        region = Region("APP", parameters, self.block(), self.block(depth=1))
        return BehaviourModel({"APP": region})


_randoms = st.randoms(use_true_random=True)
apps = _randoms.map(lambda random: RandomProgram(random).app())
exact_apps = _randoms.map(lambda random: RandomProgram(random, estimates=False).app())
integer_formulas = _randoms.map(lambda random: RandomProgram(random).integer(("m", "n")))
guards = _randoms.map(lambda random: RandomProgram(random).guard(("m", "n")))
machines = st.just(Machine()) | st.lists(st.integers(55, 64), min_size=3, max_size=5).map(Machine)
workloads = st.fixed_dictionaries(
    {
        "n_dpus": st.integers(1, 200),
        "m": st.integers(0, 12),
        "n": st.integers(0, 300),
        "e_op": st.sampled_from(WORDS),
    }
)
batches = st.lists(workloads, min_size=1, max_size=8)


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}
