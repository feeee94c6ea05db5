"""What lowering saves, judged by the program that it makes."""

import numpy as np
import pytest

import pimfast
from pimfast._evaluate._native import Schedule
from pimfast._evaluate.runner import Runner
from pimfast._graph.program import flatten
from tests.models import app_of, call, database, formula, loop, push, synthetic_platform, when

LAUNCH = call("dpu_launch", 1, n_dpus="n_dpus")
LAUNCH_US = 52


def lowered(*steps):
    predictor = pimfast.Predictor(app_of(*steps), synthetic_platform())
    return predictor, [opcode for opcode, _ in flatten([predictor._model.total]).instructions]


def test_a_loop_of_alike_calls_is_a_multiplication():
    predictor, opcodes = lowered(loop("i", "n", loop("j", "n", LAUNCH)))
    assert "loop" not in opcodes
    assert predictor.predict({"n_dpus": 1, "n": 10**9}) == LAUNCH_US * 1e18


def test_first_last_and_threshold_iterations_need_no_loop():
    body = when("i == 0", LAUNCH), when("i + 1 == n", LAUNCH), when("i >= n_dpus", LAUNCH)
    predictor, opcodes = lowered(loop("i", "n", *body))
    assert "loop" not in opcodes
    assert predictor.predict({"n_dpus": 10, "n": 10**12}) == LAUNCH_US * (2 + 10**12 - 10)


def test_what_the_index_does_not_change_is_lifted_out_of_a_loop():
    _, opcodes = lowered(loop("i", "n", push(2, "sqrt(i) * next_pow2(n)", "from")))
    assert opcodes.index("next_pow2") < opcodes.index("loop")


def test_equal_sizes_are_computed_once_and_like_terms_are_collected():
    size = "8 * ceil(n / n_dpus)"
    _, one = lowered(push(2, size, "from"))
    _, many = lowered(*(push(line, size, "from") for line in range(20)))
    assert many == one


def test_comparisons_that_the_machine_settles_are_dropped():
    kernel = formula("clamp(64 * n_dpus, 2, 16) + max(n_dpus, 1) + min(n_dpus, 9)", "given")
    alloc = call("dpu_alloc", 1, kernel_time=kernel, n_dpus="n_dpus")
    predictor, opcodes = lowered(alloc)
    assert (opcodes.count("min"), opcodes.count("max")) == (1, 0)
    np.testing.assert_array_equal(predictor.predict({"n_dpus": [0, 1, 64]}), [np.nan, 1018, 1089])


def test_a_loop_in_a_branch_not_taken_does_not_run():
    predictor, _ = lowered(when("n < 100", loop("i", "n", push(2, "i % 7"))))
    assert predictor.predict({"n_dpus": 1, "n": 2**40}) == 0


@pytest.mark.parametrize("compiled", [False, True])
def test_loop_work_beyond_the_limit_is_refused_at_once(compiled):
    predictor, _ = lowered(loop("i", "n", loop("j", "n", push(2, "(i + j) % 7"))))
    predictor = predictor.compile() if compiled else predictor
    workloads = {"n_dpus": 1, "n": [3, 2**15 + 1, 2**50]}
    assert np.isnan(predictor.predict(workloads)).tolist() == [False, True, True]
    assert "more than 1,073,741,824 times" in predictor.refusals(workloads)[1]


@pytest.mark.parametrize(
    ("instructions", "output", "message"),
    [
        ([("add", [0, 2])], 2, "instruction 0: an operand is not defined"),
        ([("add", [0])], 2, "wrong number of operands"),
        ([("system", [0])], 2, "unknown operation"),
        ([("lookup", [0, 0])], 2, "no such table"),
        ([("sum", [0])], 2, "no loop is open"),
        ([("loop", [0])], 2, "never closed"),
        ([("loop", [0]), ("sum", [2]), ("add", [2, 3])], 4, "instruction 2: an operand"),
        ([("loop", [0])] * 21, 0, "nested too deeply"),
        ([("loop", [0]), ("least", [2])], 3, "another kind of loop is open"),
        ([("options", [1]), ("least", [2])], 3, "its count is not a small constant"),
        ([("loop", [0]), ("carry", [2, 2, 0]), ("sum", [3])], 4, "no recurrence is open"),
        ([("recurrence", [0]), ("carry", [2, 2, 1])], 3, "no such carried value"),
        ([], 2, "an output is not defined"),
    ],
)
def test_the_verifier_refuses_a_malformed_program(instructions, output, message):
    with pytest.raises(ValueError, match=message):
        Schedule([1.0], 1, instructions, [], [output])


def test_a_table_holds_what_the_small_parameters_decide():
    predictor = pimfast.Predictor(database())
    opcodes = [opcode for opcode, _ in predictor._model.runner.program.instructions]
    assert opcodes.count("lookup") <= 3 and {"select", "min", "max"}.isdisjoint(opcodes)


def test_a_size_that_is_undefined_where_it_is_not_used_costs_nothing():
    kernel = formula("log2(n - 5) * (min(n_dpus, 9) + max(n_dpus, 20) + sqrt(n_dpus))", "given")
    launch = call("dpu_launch", 2, kernel_time=kernel, n_dpus="n_dpus")
    predictor, _ = lowered(call("dpu_alloc", 1, n_dpus="n_dpus"), when("n_dpus > 4", launch))
    small, large = predictor.predict({"n_dpus": [[4], [16]], "n": [0, 13]})
    assert small[0] == small[1] > 0
    assert np.isnan(large[0]) and large[1] > 3 * (9 + 20 + 4)


def test_intervals_with_tables_and_idle_powers_keep_their_bits():
    model, draw = pimfast.Predictor(database())._model, np.random.default_rng(0).integers
    limits = {"b_data_on_dpus": 3, "e_op": 3, "n_elements": 2**29, "n_ranks": 43}
    columns = model.columns({name: draw(0, limit, 5000) for name, limit in limits.items()})
    plain = Runner([model.costs.region_total(level) for level in (0.25, 0.75)])
    assert "power" in dict(model.bounds_runner(0.5).program.instructions)
    np.testing.assert_array_equal(model.bounds_runner(0.5).run(columns), plain.run(columns))
