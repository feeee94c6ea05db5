"""Whatever is put in the place of any public argument, the outcome is a result or an own error."""

import contextlib
import inspect
from collections.abc import Iterator
from functools import cache

import numpy as np
import pandas as pd
import pytest

import pimfast
from tests.conftest import needs_program
from tests.models import database, formula, synthetic_platform
from tests.test_interface import callables

pytestmark = [pytest.mark.filterwarnings("ignore"), needs_program("clang")]

MISTAKES = [None, "1M", "", b"x", 2.5, -1, True, float("nan"), object(), np.timedelta64(1, "s")]
MISTAKES += [[64, "x"], [[1]], [], {"a": 1}, {1: 2}, {"n_ranks": {}}, np.ones((2, 2))]
MISTAKES += [pd.DataFrame({"a": [1, 2]})]

APP, PLATFORM = database(formula("n_elements / n_dpus", "given")), synthetic_platform()
QUERY = {"n_ranks": 2, "n_elements": 10**6, "e_op": "count", "b_data_on_dpus": 0}
FILES = {
    "run.log": "[>>] DB | n=1\n[::] dpu_launch | n_dpus=1 | latency_us=9\n[<<] DB | n=1\n",
    "heat.csv": "name,duration_s,energy_J,flops,bytes\nfill,1,2,3,4\n",
    "main.c": "double f(double x) { return x * x; }\nint main(int n) { return f(n) < 0; }",
}
# A good value for each argument that has no default.
NEEDED = {
    "app": APP,
    "model": APP,
    "platform": PLATFORM,
    "first": "default",
    "second": PLATFORM,
    "workload": QUERY,
    "workloads": QUERY,
    "axes": QUERY,
    "operations": [QUERY],
    "call": "dpu_free",
    "arguments": {"n_dpus": 1},
    "traces": "run.log",
    "sources": "run.log",
    "paths": "run.log",
    "path": "out.svg",
    "output": "out.log",
    "command": ["true"],
    "count": 2,
    "names": "n_ranks",
    "against": "n_ranks",
    "n_ranks": 1,
    "n_dpus": 1,
    "X": [[1], [2], [3]],
    "y": [1, 2, 3],
}
OWN_VALUES = {
    "model": {"parameters": {"n_dpus": [1]}},
    "log_range": {"first": 1, "last": 8},
    "place": {"cpu": 1},
    "place_sequence": {"cpu": 1, "operations": [{"e_op": "count"}], "start": QUERY},
    "read_energy": {"paths": "heat.csv"},
    "load": {"path": "default"},
    "analyse_function": {"sources": "main.c", "function": "f", "target": "zen4"},
    "measure_calls": {"dpu_counts": [1], "rank_counts": [], "sizes_B": [8], "repetitions": 1},
    "Placer": {"cpu": 1},
    "Decisions.save": {"path": "out.csv"},
    "Placement.decision_map": {"axes": {"n_elements": [1, 2], "operations": [1, 2]}},
    "Sweep.save": {"path": "out.csv"},
    "Configurations.save": {"path": "out.csv"},
    "Placement.plot_map": {"axes": {"n_elements": [1, 2], "operations": [1, 2]}},
    "Option.overlaps": {"other": None},
}
# Any text would be taken for a host, and a machine's worth of calls takes minutes.
LEFT_OUT = {("client", "1M"), ("rank_counts", None), ("sizes_B", None)}


@cache
def owner(kind):
    predictor = pimfast.Predictor(APP, PLATFORM)
    placement = pimfast.place(predictor, QUERY, cpu="n_elements")
    return {
        "Predictor": lambda: predictor,
        "BehaviourModel": lambda: APP,
        "Platform": lambda: PLATFORM,
        "Machine": pimfast.Machine,
        "Sweep": lambda: predictor.sweep(QUERY),
        "Configurations": lambda: predictor.sweep(QUERY).top(1),
        "Breakdown": placement.breakdown,
        "Timeline": lambda: predictor.timeline(QUERY),
        "Placement": lambda: placement,
        "Placer": lambda: pimfast.Placer(predictor, cpu="n_elements"),
        "Decisions": lambda: owner("Placer").decide(QUERY),
        "Option": lambda: placement.pim,
        "Offload": lambda: pimfast.analyse_offload(predictor, QUERY),
        "Comparison": lambda: pimfast.diff(PLATFORM, PLATFORM, QUERY, app=APP),
        "EnergyProfile": lambda: pimfast.read_energy("heat.csv"),
        "Analyses": lambda: pimfast.analyse_function("main.c", "f", target="zen4"),
        "RegressionModelTree": lambda: pimfast.RegressionModelTree().fit(NEEDED["X"], NEEDED["y"]),
    }[kind]()


def call(function, values):
    starred = [
        p.name
        for p in inspect.signature(function).parameters.values()
        if p.kind == p.VAR_POSITIONAL
    ]
    names = list(inspect.signature(function).parameters)
    leading = names[: names.index(starred[0]) + 1] if starred else []
    result = function(
        *(values[n] for n in leading), **{n: v for n, v in values.items() if n not in leading}
    )
    return list(result) if isinstance(result, Iterator) else result


TAKING_ARGUMENTS = [
    name
    for name, function, _ in callables()
    if inspect.signature(function).parameters.keys() - {"self"}
]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TAKING_ARGUMENTS, "Predictor.predict_one"])
def test_no_mistake_raises_a_raw_exception(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in FILES.items():
        (tmp_path / file).write_text(text)
    kind, _, member = name.rpartition(".")
    function = getattr(owner(kind) if kind else pimfast, member)
    if member == "predict_one":
        function = lambda workload: owner(kind).predict_one(workload)  # noqa: E731
    parameters = inspect.signature(function).parameters
    needed = [key for key, p in parameters.items() if p.default is p.empty and key in NEEDED]
    good, raw = {key: NEEDED[key] for key in needed} | OWN_VALUES.get(name, {}), []
    for key in parameters:
        for mistake in MISTAKES:
            if isinstance(mistake, str | None) and (key, mistake) in LEFT_OUT:
                continue
            # A switch takes any value by its truth, as elsewhere in Python.
            if parameters[key].annotation is bool:
                continue
            try:
                with contextlib.suppress(pimfast.PimfastError):
                    call(function, good | {key: mistake})
            except Exception as error:
                raw.append(f"{key}={mistake!r:.30}: {error!r:.100}")
    assert not raw, "\n".join(raw)
