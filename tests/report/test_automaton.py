"""The flat automaton must make the same calls as the loop nest that it comes from."""

import itertools
import random

import pytest

from pimfast import InputError
from pimfast._formula.syntax import format_expression
from pimfast._model.made_calls import unroll
from pimfast._model.regions import Parameter, Region
from pimfast._report.automaton.flatten import flatten
from tests.models import MACHINE, NUMBER, app_of, call, database, formula, loop, when


def transitions_of(app):
    automaton = flatten(*app.regions.values(), MACHINE)
    names = [state.call.site[6:] if state.call else state.name for state in automaton.states]
    return {
        (names[t.source], names[t.target]): " & ".join(map(format_expression, t.guard + t.chances))
        for t in automaton.transitions
    }


def test_the_guards_of_a_database():
    assert transitions_of(database()) == {
        ("start", "10"): "",
        ("10", "20"): 'e_op != "insert" & not b_data_on_dpus',
        ("10", "30"): 'e_op != "insert" & b_data_on_dpus',
        ("10", "90"): 'e_op == "insert"',
        ("20", "30"): "",
        ("30", "31"): "",
        ("31", "40"): 'e_op == "count"',
        ("31", "50"): 'e_op == "select"',
        ("40", "90"): "",
        ("50", "90"): "",
        ("90", "end"): "",
    }


def test_a_loop_that_begins_with_an_optional_call():
    assert transitions_of(app_of(loop("i", 3, when("i == 0", call("f", 1)), call("g", 2)))) == {
        ("start", "1"): "",
        ("1", "2"): "",
        ("2", "2"): "i + 1 < 3",
        ("2", "end"): "i + 1 >= 3",
    }


def test_an_uncertain_branch_has_probabilities():
    found = transitions_of(app_of(when(formula(0.25, "fitted"), call("f", 1))))
    assert found == {("start", "1"): "0.25", ("start", "end"): "1 - 0.25", ("1", "end"): ""}


def test_too_many_paths_are_refused():
    steps = [when(f"n % {k}", when(f"n > {k}", call("f", k))) for k in range(2, 40)]
    with pytest.raises(InputError, match="too large to draw"):
        flatten(app_of(*steps).regions["APP"], MACHINE)


def random_block(rng, indices, lines):
    def number():
        return rng.choice(["n", "2", "0", "b_x", "m", "m * n", "ceil(m / 2)", *indices, *indices])

    def step():
        kind = rng.choice(["call", "call", "branch", "loop"][: 4 if len(indices) < 3 else 2])
        if kind == "call":
            return call("f", next(lines))
        if kind == "loop":
            index = f"i{len(indices)}"
            return loop(index, number(), *random_block(rng, [*indices, index], lines))
        tests = [f"{number()} {rng.choice(['<', '==', '>', '!='])} {number()}", 'e == "a"', "b_x"]
        guard = rng.choice([*tests, f"{tests[0]} or not b_x", f'{tests[0]} and e != "b"'])
        return when(guard, step(), otherwise=[step()] if rng.random() < 0.4 else [])

    return tuple(step() for _ in range(rng.randint(1, 2)))


def walk(automaton, workload):
    state, scope = 0, dict(workload)
    while state < len(automaton.states) - 1:
        [taken] = [
            t
            for t in automaton.transitions
            if t.source == state and all(MACHINE.value_of(g, scope) for g in t.guard)
        ]
        scope |= {i: MACHINE.value_of(e, scope) for i, e in taken.indices.items()}
        state = taken.target
        if automaton.states[state].call:
            yield automaton.states[state].call


def test_random_nests_and_their_automata_agree():
    parameters = {"n": NUMBER, "b_x": Parameter(low=0, high=1), "e": Parameter(("a", "b", "c"))}
    parameters["m"] = Parameter(low=1, high=2)
    rng = random.Random(0)
    for _ in range(120):
        region = Region("R", parameters, before=random_block(rng, [], itertools.count()))
        automaton = flatten(region, MACHINE)
        for n in (0, 1, 3):
            workload = {"n": n, "m": 2, "b_x": rng.randrange(2), "e": rng.choice("abc")}
            expected = [made.call for made in unroll(region, workload, MACHINE)]
            assert list(walk(automaton, workload)) == expected
