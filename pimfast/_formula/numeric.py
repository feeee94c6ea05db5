"""Evaluating one expression with NumPy, for learning and reports. Predictions use the C++ core."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Apply, Expression, Fold, Name, Number, Word
from pimfast._formula.folds import fold_values
from pimfast._formula.operators import OPERATORS
from pimfast._formula.syntax import format_expression
from pimfast._limits import MAX_FOLD_STEPS


def evaluate(
    expression: Expression,
    values: Mapping[str, ArrayLike],
    machine_functions: Mapping[str, Callable[..., Any]] | None = None,
    most_steps: int = MAX_FOLD_STEPS,
) -> NDArray[Any]:
    """Return float64 values, or strings for a category. `values` broadcast against each other.

    A formula that may ask about the machine goes through `Hardware.evaluate`. A fold that needs
    more than `most_steps` gives NaN.
    """

    def value_of(part: Expression) -> Any:
        match part:
            case Number(constant) | Word(constant):
                return constant
            case Name(name) if name in values:
                return values[name]
            case Name(name):
                raise InputError(f"a formula needs {name!r}; {suggest(name, values)}")
            case Fold():
                own = partial(evaluate, machine_functions=machine_functions, most_steps=most_steps)
                return fold_values(part, values, own, most_steps)
            case Apply(function, operands) if function not in OPERATORS:
                assert machine_functions, f"{function} needs a machine"
                return machine_functions[function](*map(value_of, operands))
        return OPERATORS[part.operator].compute(*(_as_column(value_of(x)) for x in part.operands))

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
