"""Predict the SDK calls, cost and placement of UPMEM applications without the hardware."""

import importlib as _importlib
import pathlib as _pathlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from pimfast._calibrate.calibrate import calibrate
    from pimfast._calibrate.estimator import RegressionModelTree
    from pimfast._errors import InputError, PimfastError, PimfastWarning
    from pimfast._learn.learn import learn
    from pimfast._model.behaviour import BehaviourModel
    from pimfast._model.loading import load
    from pimfast._model.machine import Machine
    from pimfast._model.platform import Platform
    from pimfast._parse.logs import read_traces
    from pimfast._parse.traces import Traces
    from pimfast._place.place import place
    from pimfast._place.sequence import place_sequence
    from pimfast._predict.predictor import Predictor
    from pimfast._report.explain import explain
    from pimfast._report.validate import validate
    from pimfast._sweep.axes import log_range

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

__all__ = [
    "BehaviourModel",
    "InputError",
    "Machine",
    "PimfastError",
    "PimfastWarning",
    "Platform",
    "Predictor",
    "RegressionModelTree",
    "Traces",
    "calibrate",
    "explain",
    "get_include",
    "learn",
    "load",
    "log_range",
    "place",
    "place_sequence",
    "read_traces",
    "validate",
]


def get_include() -> str:
    """Return the folder to put on Cython's include path for `cimport pimfast.fastpath`."""
    return str(_pathlib.Path(__file__).parent.parent)


def __getattr__(name: str) -> _typing.Any:
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("pimfast")
    if name not in _HOMES:
        raise AttributeError(f"module 'pimfast' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(f"pimfast.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
