"""Evaluating one expression with NumPy, for learning and reports. Predictions use the C++ core."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._errors import InputError, suggest
from pimfast._model.expression import Apply, Expression, Name, Number, Word
from pimfast._model.machine import DEFAULT_MACHINE, Machine
from pimfast._model.syntax import format_expression


def _min(a: Any, b: Any) -> Any:
    return np.where(a < b, a, b)


def _max(a: Any, b: Any) -> Any:
    return np.where(a > b, a, b)


def _next_pow2(x: Any) -> Any:
    fraction, exponent = np.frexp(np.maximum(x, 1.0))
    return np.where(np.isfinite(x), np.ldexp(1.0, exponent - (fraction == 0.5)), np.maximum(x, 1.0))


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": lambda a, b: np.floor(a / b),
    "%": lambda a, b: a - b * np.floor(a / b),
    "**": np.power,
    "neg": np.negative,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "if": np.where,
    "abs": np.abs,
    "align_down": lambda x, step: np.floor(x / step) * step,
    "align_up": lambda x, step: np.ceil(x / step) * step,
    "ceil": np.ceil,
    "clamp": lambda x, low, high: _min(high, _max(low, x)),
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "max": _max,
    "min": _min,
    "next_pow2": _next_pow2,
    "sqrt": np.sqrt,
}


def evaluate(
    expression: Expression, values: Mapping[str, ArrayLike], machine: Machine = DEFAULT_MACHINE
) -> NDArray[Any]:
    """Return float64 values, or strings for a category. `values` broadcast against each other."""

    def value_of(part: Expression) -> Any:
        match part:
            case Number(constant) | Word(constant):
                return constant
            case Name(name) if name in values:
                return values[name]
            case Name(name):
                raise InputError(f"a formula needs {name!r}; {suggest(name, values)}")
            case Apply("dpus_in_ranks" | "ranks_for_dpus" as method, (operand,)):
                return getattr(machine, method)(value_of(operand))
        return _OPERATIONS[part.operator](*(_as_column(value_of(x)) for x in part.operands))

    try:
        with np.errstate(all="ignore"):
            return _as_column(value_of(expression))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"the formula {format_expression(expression)[:200]} mixes words and numbers; "
            "categories can only be compared with words"
        ) from None


def _as_column(value: ArrayLike) -> NDArray[Any]:
    array = np.asarray(value)
    return array.astype(str if array.dtype.kind in "OUST" else np.float64, copy=False)
