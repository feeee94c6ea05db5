"""Short, seeded runs of the fuzzers. docs/architecture.md says how to run them for longer."""

import random

import pytest

from tests.conftest import needs_program
from tests.fuzz import formulas, model_files, native

pytestmark = pytest.mark.slow


@needs_program("clang++")
@pytest.mark.parametrize("harness", native.STAGES)
def test_native_code_under_sanitizers(tmp_path, harness):
    program = native.build(harness, tmp_path)
    done = native.fuzz(program, "-seed=1", "-runs=4000", capture_output=True)
    report = done.stderr.decode(errors="replace")
    assert done.returncode == 0, report[-4000:]
    assert "Done 4000 runs" in report


def test_formulas():
    rng = random.Random(1)
    inputs = (rng.randbytes(rng.choice([2, 4, 4, 6])) for _ in range(5000))
    assert set(map(formulas.check_input, inputs)) == {True, False}


def test_damaged_model_files(tmp_path):
    rng = random.Random(1)
    inputs = (rng.randbytes(rng.choice([5, 5, 9])) for _ in range(300))
    outcomes = {model_files.check_input(data, tmp_path / "model.json") for data in inputs}
    assert outcomes == {True, False}
