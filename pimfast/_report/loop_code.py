"""Writing the variables that a loop carries as a program has them, in place of `repeat`."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pimfast._formula.expression import Carried, Expression, Fold, Name, Number, substitute
from pimfast._formula.syntax import format_expression
from pimfast._model.regions import Loop

INDENT = "    "


def definition_lines(definitions: Mapping[str, Expression]) -> Iterator[str]:
    for name, value in definitions.items():
        if not isinstance(value, Fold) or value.reduction:
            yield f"{name} = {format_expression(value)}"
            continue
        yield from first_lines(value.carried)
        yield heading_of(value)
        yield from (INDENT + line for line in [*next_lines(value.carried)] or ["pass"])
        if value.result != Name(name):
            yield f"{name} = {format_expression(value.result)}"


def heading_of(fold: Fold) -> str:
    is_endless = fold.count == Number(math.inf)
    steps = "count()" if is_endless else f"range({format_expression(fold.count)})"
    test = "" if fold.condition == Number(1) else f" while {format_expression(fold.condition)}"
    return f"for {fold.index} in {steps}{test}:"


def first_lines(carried: Iterable[Carried]) -> Iterator[str]:
    return (f"{each.name} = {format_expression(each.first)}" for each in carried)


def next_lines(carried: Iterable[Carried]) -> Iterator[str]:
    return (f"next {each.name} = {format_expression(each.successor)}" for each in carried)


def taken_apart(loop: Loop) -> tuple[Fold | None, list[Carried], dict[str, Expression]]:
    """Return the fold that ends a loop, the variables it carries, and its other definitions."""
    carried: dict[str, Carried] = {}

    def adopted(fold: Fold) -> Fold | None:
        """Take in a fold's variables, unless one of them is known with other values."""
        index = {fold.index: Name(loop.index)}
        own = fold.changed(lambda part: part, lambda part: substitute(part, index))
        if any(carried.get(each.name, each) != each for each in own.carried):
            return None
        carried.update({each.name: each for each in own.carried})
        return replace(own, index=loop.index)

    count = loop.count.expression
    ending = (
        adopted(count) if isinstance(count, Fold) and count.result == Name(count.index) else None
    )
    others = {
        name: value
        for name, value in loop.definitions.items()
        if not (
            isinstance(value, Fold)
            and (value.count, value.condition, value.result)
            == (Name(loop.index), Number(1), Name(name))
            and adopted(value)
        )
    }
    return ending, list(carried.values()), others
