"""Predict the SDK calls, cost and placement of UPMEM applications without the hardware."""

import importlib
from typing import Any

# Names load on first use, so that predicting never pays for the imports of learning.
_HOMES = {
    "BehaviourModel": "_model.behaviour",
    "InputError": "_errors",
    "Machine": "_model.machine",
    "PimfastError": "_errors",
    "PimfastWarning": "_errors",
    "Platform": "_model.platform",
    "Predictor": "_predict.predictor",
    "RegressionModelTree": "_calibrate.estimator",
    "Traces": "_parse.traces",
    "calibrate": "_calibrate.calibrate",
    "explain": "_report.explain",
    "learn": "_learn.learn",
    "load": "_model.loading",
    "log_range": "_sweep.axes",
    "place": "_place.place",
    "place_sequence": "_place.sequence",
    "read_traces": "_parse.logs",
    "validate": "_report.validate",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pimfast' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"pimfast.{_HOMES[name]}"), name)
    return globals()[name]
