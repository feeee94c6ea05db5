"""Fuzzes damaged model files, from loading through to prediction.

Anything but a result or a PimfastError is a fault. Guided by coverage, with atheris installed:

    python -m tests.fuzz.model_files CORPUS_FOLDER -max_total_time=600
"""

import contextlib
import copy
import json
import tempfile
import warnings
from functools import cache
from pathlib import Path

import pimfast
from tests import models
from tests.fuzz.guided import run_guided

FORMULAS = ("n_dpus", '"count"', "unknown", "1e999", "-1", "0", "0 / 0", "e_op + 1", "not e_op")
FORMULAS += ('1 if n_dpus else "a"', 'e_op < "x"', "dpus_in_ranks(1e300)", "2 ** 40", "i", "0.5")
VALUES = (None, True, 0, -1, 0.5, 1e308, 10**400, "", "\0\ud800*/\n", [], {}, [[]], *FORMULAS)
WORKLOAD = {"n_ranks": 2, "n_dpus": 8, "n": 5, "n_elements": 999, "e_op": "count"}
WORKLOAD |= {"b_data_on_dpus": 0}


def nested_model():
    size = models.formula("8 * (i + j)", "fitted", error=0.1)
    inner = models.loop("j", "min(i, 9)", models.when("j % 2", models.push(2, size)))
    return models.app_of(models.loop("i", "min(n, 9)", models.push(1, "8 * n"), inner))


@cache
def documents():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        saved = (models.database(models.formula("n_elements / 9")), nested_model())
        return [
            model.save(path) or json.loads(path.read_text())
            for model in (*saved, models.synthetic_platform())
        ]


def places_in(value):
    """Yield each container with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def damaged(data):
    """Read the bytes as a choice of a document, then as edits of four bytes each."""
    document = copy.deepcopy(documents()[data[0] % len(documents())])
    for at in range(1, min(len(data) - 3, 24), 4):
        action, high, low, choice = data[at : at + 4]
        if not (places := list(places_in(document))):
            break
        holder, key = places[(high << 8 | low) % len(places)]
        other_holder, other_key = places[choice % len(places)]
        if action % 8 == 0:
            del holder[key]
        elif action % 8 == 1:
            holder[key] = copy.deepcopy(other_holder[other_key])
        elif action % 8 == 2 and isinstance(holder, dict):
            holder[str(other_key)] = holder.pop(key)
        elif action % 8 == 3 or not isinstance(holder[key], str):
            holder[key] = copy.deepcopy(VALUES[choice % len(VALUES)])
        else:
            holder[key] = FORMULAS[choice % len(FORMULAS)]
    return json.dumps(document)


def check_model_file(path):
    try:
        model = pimfast.load(path)
    except pimfast.InputError:
        return False
    is_platform = isinstance(model, pimfast.Platform)
    app, platform = (
        (models.database(), model) if is_platform else (model, models.synthetic_platform())
    )

    def predict():
        predictor = pimfast.Predictor(app, platform)
        workload = {name: WORKLOAD.get(name, 1) for name in predictor.parameters}
        predictor.predict(workload)
        predictor.breakdown(workload)

    for use in (
        predict,
        lambda: pimfast.explain(model),
        lambda: pimfast.explain(app, format="dot"),
    ):
        with contextlib.suppress(pimfast.PimfastError), warnings.catch_warnings():
            warnings.simplefilter("ignore", pimfast.PimfastWarning)
            use()
    return True


def check_input(data, path):
    """Return whether the damaged file was accepted."""
    path.write_text(damaged(data or b"0"))
    return check_model_file(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run_guided(lambda data: check_input(data, Path(folder, "model.json")))
