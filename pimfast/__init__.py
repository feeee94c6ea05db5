"""Predict the SDK calls, cost and placement of UPMEM applications without the hardware.

The names in `pimfast.__all__` are public, and later releases keep them. Everything else is
private. Wherever a model, a platform or a machine is taken, its path serves too, and for a platform
also a bundled name.

Nothing is written over a file that a result was made from: that is an `InputError`. Only a model
or platform that was loaded may be saved to its own file again.

On Ctrl-C, SIGTERM or SIGHUP, a long call ends the programs that it started and removes unfinished
files. The signal then has its usual effect. A handler that your program has set stays in place.

Examples:
    >>> import pimfast
    >>> predictor = pimfast.Predictor(pimfast.demo("example"))
    >>> predictor.parameters
    ('b_data_on_dpus', 'e_op', 'n_elements', 'n_ranks')
"""

import importlib as _importlib
import typing as _typing

import lazy_loader as _lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that predicting never pays for
# the imports of learning.
_load, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> _typing.Any:
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("pimfast")
    globals()[name] = _load(name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
