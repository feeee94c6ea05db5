"""The exported header and the Cython interface."""

import subprocess

import numpy as np
import pytest

import pimfast
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Parameter, Region
from tests.conftest import needs_program
from tests.models import NUMBER, call, database, loop, push, synthetic_platform, when
from tests.predict.clients.build import build_cython_client

pytestmark = needs_program("cc")
QUERY = {"b_data_on_dpus": 0, "e_op": 2, "n_elements": 123_457, "n_ranks": 3}


@pytest.fixture
def predictor():
    return pimfast.Predictor(
        database(), synthetic_platform(), machine=pimfast.Machine([64, 61, 63])
    )


def run_c(folder, call_text, compiler=("cc", "-std=c99")):
    (folder / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n#include "model.h"\n'
        f'int main(void) {{ printf("%a", {call_text}); return 0; }}\n'
    )
    flags = ["-O2", "-ffp-contract=off", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    subprocess.run([*compiler, *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    return float.fromhex(subprocess.check_output(folder / "main", text=True))


@pytest.mark.parametrize("compiler", [("cc", "-std=c99"), ("c++", "-xc++")])
def test_a_c_program_uses_the_exported_header(predictor, tmp_path, compiler):
    predictor.export(tmp_path / "model.h", name="db")
    found = run_c(tmp_path, "db_predict(0, DB_E_OP_SELECT, 123457, 3)", compiler)
    assert found == predictor.predict_one(QUERY)


def test_names_from_traces_stay_plain_text_in_c(tmp_path):
    hostile = "*/ #error \\\n??/"
    parameters = {"int": NUMBER, "n-1": NUMBER, "n.1": NUMBER, "e": Parameter((hostile, "a"))}
    body = loop(
        "i", "int", when('e == "a"', push(1, 'i * parameter("n-1")', n_dpus='parameter("n.1")'))
    )
    app = BehaviourModel(
        {hostile: Region(hostile, parameters, (body, call("dpu_launch", 2, n_dpus=1)))}
    )
    predictor = pimfast.Predictor(app, synthetic_platform())
    predictor.export(tmp_path / "model.h")
    expected = predictor.predict_one({"e": "a", "int": 300, "n-1": 8, "n.1": 64})
    assert run_c(tmp_path, "model_predict(MODEL_E_A, 300, 8, 64)") == expected
    with pytest.raises(pimfast.InputError, match="cannot name C functions"):
        predictor.export(tmp_path / "model.h", name="a;b")


@pytest.mark.slow
def test_a_cython_extension_predicts_without_the_gil(predictor, tmp_path):
    client = build_cython_client(tmp_path)
    rows = np.array([list(QUERY.values())] * 2, dtype=np.float64)
    for each in (predictor, predictor.compile()):
        assert client.total(each, rows) == 2 * predictor.predict_one(QUERY)
        assert np.isnan(client.total(each, rows + 1))  # There is no fourth category or rank.
