"""Closed forms for a loop's variables and for its count. What has none becomes a fold."""

import math
from collections.abc import Mapping, Sequence, Set
from functools import partial, reduce
from typing import NamedTuple

from pimfast._derive.algebra import (
    add,
    both,
    choose,
    computed,
    divide,
    either,
    extreme,
    factors_of,
    from_linear,
    linear,
    modulo,
    multiply,
    negation,
    positive,
    power,
    product_of,
    subtract,
    tests_in,
    total,
    zero,
)
from pimfast._derive.folds import NO_LIMIT, Recurrence, at, reduced, repeated, substituted
from pimfast._derive.terms import FALSE, ONE, TRUE, UNDEFINED, ZERO, Term, constant, unknown, within


def split(term: Term, factor: Term, index: Term) -> tuple[Term, Term] | None:
    """Write a term as `slope * factor + rest`, with a slope and a rest that lack the index."""
    parts, offset = linear(term)
    slopes, rest = [], {}
    for part, k in parts.items():
        factors = factors_of(part)[1]
        if index not in part.atoms:
            rest[part] = k
        elif [x for x in factors if index in x.atoms] == [factor]:
            slopes.append((k, product_of([x for x in factors if x is not factor])))
        else:
            return None
    return total(*slopes), from_linear(rest, offset)


class Solution(NamedTuple):
    """The value of each variable at the start of an iteration."""

    values: dict[Term, Term]
    # Those that have no closed form, with successors over the index and one another alone.
    carried: list[Recurrence]


def solved(recurrences: Sequence[Recurrence], index: Term) -> Solution:
    closed: dict[Term, Term] = {}
    waiting = {each.variable: each for each in recurrences}
    while True:
        successors = substituted([each.successor for each in waiting.values()], closed)
        waiting = {
            v: waiting[v]._replace(successor=s) for v, s in zip(waiting, successors, strict=True)
        }
        ready = (r for r in waiting.values() if r.successor.atoms & waiting.keys() <= {r.variable})
        found = {r.variable: value for r in ready if (value := _closed(r, index))}
        found |= {v: r.first for v, r in waiting.items() if at(r.successor, v, r.first) is r.first}
        if not (found := found or _exchanged(waiting, index)):
            break
        closed |= found
        waiting = {v: each for v, each in waiting.items() if v not in found}
    return Solution(closed | _folded(waiting, index), list(waiting.values()))


def always_assigned(recurrences: Sequence[Recurrence]) -> list[Recurrence]:
    """Guess that an assignment is skipped only where it would change nothing.

    Programs do that to save work, as in `if (size != wanted) reallocate(wanted)`. The test then
    compares with a variable that is no counter. Whoever uses the result must check it.
    """
    states = {v for v, _, successor in recurrences if not _is_step(successor, v)}

    def assigned(term: Term, variable: Term) -> Term:
        if term.operator != "if" or variable not in term.atoms:
            return term
        test, *sides = term.operands
        then, otherwise = (assigned(side, variable) for side in sides)
        is_saving = any(
            p.operator in ("zero", "nonzero") and p.atoms & states for p in within([test])
        )
        if variable in (then, otherwise) and is_saving:
            return otherwise if then is variable else then
        return choose(test, then, otherwise)

    return [
        each._replace(successor=assigned(each.successor, each.variable)) for each in recurrences
    ]


def _is_step(successor: Term, variable: Term) -> bool:
    return successor.is_whole and subtract(successor, variable).value is not None


def needed_for(term: Term, carried: Sequence[Recurrence]) -> list[Recurrence]:
    """Return the variables that a term depends on, directly or through others."""
    atoms, needed = set(term.atoms), list[Recurrence]()
    while more := [each for each in carried if each.variable in atoms and each not in needed]:
        needed += more
        atoms.update(*(each.successor.atoms for each in more))
    return [each for each in carried if each in needed]


def _folded(waiting: Mapping[Term, Recurrence], index: Term) -> dict[Term, Term]:
    values, carried = {}, list(waiting.values())
    for own in carried:
        needed = needed_for(own.variable, carried)
        values[own.variable] = (needed == [own] and _reduction(own, index)) or repeated(
            index, index, TRUE, needed, own.variable
        )
    return values


def _reduction(own: Recurrence, index: Term) -> Term | None:
    variable, first, successor = own
    if successor.operator in ("min", "max") and variable in successor.operands:
        (term,) = (operand for operand in successor.operands if operand is not variable)
        if variable not in term.atoms:
            return extreme(
                successor.operator, first, reduced(successor.operator, term, index, index)
            )
    if successor.is_whole and variable not in (step := subtract(successor, variable)).atoms:
        return add(first, reduced("sum", step, index, index))
    return None


def _exchanged(waiting: Mapping[Term, Recurrence], index: Term) -> dict[Term, Term]:
    """Solve two variables that exchange their values, as the buffers of a stencil do."""
    is_even = zero(modulo(index, constant(2)))
    for one in waiting.values():
        for other in (waiting[v] for v in one.successor.atoms & waiting.keys() - {one.variable}):
            twice = at(one.successor, other.variable, other.successor)
            if twice is one.variable and len(one.successor.atoms & waiting.keys()) == 1:
                second = at(one.successor, other.variable, other.first)
                if index not in second.atoms:
                    return {one.variable: choose(is_even, one.first, second)}
    return {}


def _closed(own: Recurrence, index: Term) -> Term | None:
    """Solve a variable whose successor depends on no other."""
    variable, first, successor = own
    if variable not in successor.atoms:
        before = at(successor, index, add(index, -1))
        return before if at(before, index, ZERO) is first else choose(zero(index), first, before)
    if cause := first.cause or successor.cause:
        is_linear = variable not in (step := subtract(successor, variable)).atoms
        is_hint = is_linear and step.value is not None and first is not UNDEFINED
        return add(first, multiply(step, index)) if is_hint else unknown(cause)
    if not (successor.is_whole and first.is_whole):
        return None
    if variable not in (step := subtract(successor, variable)).atoms:
        return (steps := _sum_below(step, index)) and add(first, steps)
    return _geometric(own, index) or _saturating(own, index) or _monotone_extreme(own, index)


def _geometric(own: Recurrence, index: Term) -> Term | None:
    variable, first, successor = own
    factor, others = factors_of(successor)
    if others == [variable] and factor > 1:
        return multiply(first, power(factor, index))
    if successor is subtract(variable, divide(variable, constant(2))):
        successor = divide(variable, constant(2), up=True)
    match successor.operator, successor.operands:
        case "//" | "ceil /", (size, divisor) if size is variable and divisor.value:
            return divide(first, power(divisor.value, index), up=successor.operator != "//")
    return None


def _saturating(own: Recurrence, index: Term) -> Term | None:
    """Solve a variable that moves by equal steps until it reaches a limit."""
    variable, first, successor = own
    parts, _ = linear(successor)
    for part in (p for p, k in parts.items() if p.operator in ("min", "max") and abs(k) == 1):
        is_upper = (part.operator == "min") == (parts[part] > 0)
        sides = [
            total((1, successor), (-parts[part], part), (parts[part], x)) for x in part.operands
        ]
        for moved, limit in (sides, sides[::-1]):
            step = subtract(moved, variable)
            is_steady = (step.atoms | limit.atoms).isdisjoint({variable, index})
            if is_steady and (step.low >= 0 if is_upper else step.high <= 0):
                free = add(first, multiply(step, index))
                # A first value beyond the limit ends the loop at once, or else it is held to that.
                end = extreme("max" if is_upper else "min", limit, first)
                return extreme("min" if is_upper else "max", free, end)
    return None


def _monotone_extreme(own: Recurrence, index: Term) -> Term | None:
    """Solve the maximum or the minimum of what only rises or only falls."""
    variable, first, successor = own
    if successor.operator not in ("min", "max") or variable not in successor.operands:
        return None
    (term,) = (operand for operand in successor.operands if operand is not variable)
    if variable in term.atoms or (direction := _direction(term, index)) is None:
        return None
    is_last = direction == (1 if successor.operator == "max" else -1)
    end = at(term, index, add(index, -1) if is_last else ZERO)
    return choose(zero(index), first, extreme(successor.operator, first, end))


def _direction(term: Term, index: Term) -> int | None:
    """Return 1 if a term never falls as the index rises, -1 if it never rises, and 0 for both."""
    if index not in term.atoms or term is index:
        return int(term is index)
    own = [_direction(operand, index) for operand in term.operands]
    are_natural = all(operand.low >= 0 for operand in term.operands)
    if term.operator == "sum":
        own = [d and d * (1 if k > 0 else -1) for d, k in zip(own, term.detail[1], strict=True)]
    elif term.operator in ("//", "ceil /") and (own[1] == 0 or are_natural):
        own[1] = own[1] and -own[1]
    elif term.operator not in ("min", "max", "positive", "and", "or", "**") and not (
        term.operator == "product" and are_natural
    ):
        return None
    directions = set(own) - {0}
    return directions.pop() if len(directions) == 1 else None


def _sum_below(term: Term, index: Term) -> Term | None:
    """Return the sum of a term over all lower values of the index."""
    parts, offset = linear(term)
    sums = [(offset, index)]
    for part, factor in parts.items():
        if line := split(part, index, index):
            pairs = divide(multiply(index, add(index, -1)), constant(2))
            own = add(multiply(line[0], pairs), multiply(line[1], index))
        elif own_sum := _sum_of_choice(part, index):
            own = own_sum
        else:
            return None
        sums.append((factor, own))
    return total(*sums)


def _sum_of_choice(part: Term, index: Term) -> Term | None:
    test, then, otherwise = part.operands if part.operator == "if" else (part, ONE, ZERO)
    if index in then.atoms | otherwise.atoms or not test.is_test:
        return None
    if (n_passing := _n_passing(test, index)) is None:
        n_failing = _n_passing(negation(test), index)
        n_passing = n_failing and subtract(index, n_failing)
    return n_passing and add(
        multiply(subtract(then, otherwise), n_passing), multiply(otherwise, index)
    )


def _n_passing(test: Term, index: Term) -> Term | None:
    """Count the lower values of the index that pass a test, if they form one range."""
    starts, stops, gates = [ZERO], [index], []
    for part in tests_in(test):
        line = (
            split(part.operands[0], index, index) if part.operator in ("positive", "zero") else None
        )
        if index not in part.atoms:
            gates.append(part)
        elif line and part.operator == "zero" and line[0].value in (1, -1):
            starts.append(total((-line[0].value, line[1])))
            stops.append(add(starts[-1], 1))
        elif line and part.operator == "positive" and line[0].low > 0:
            starts.append(add(divide(total((-1, line[1])), line[0]), 1))
        elif line and part.operator == "positive" and line[0].high < 0:
            stops.append(divide(line[1], total((-1, line[0])), up=True))
        else:
            return None
    start, stop = reduce(partial(extreme, "max"), starts), reduce(partial(extreme, "min"), stops)
    return choose(both(*gates), extreme("max", subtract(stop, start), ZERO), ZERO)


def count_while(
    tests: Sequence[Term], index: Term, solution: Solution, entered: Sequence[Term] = ()
) -> Term:
    """Return the first index at which one of these tests of the loop's variables fails.

    The loop may be endless where the program does not run it. So a search for its end does not
    begin unless the `entered` tests hold.
    """
    carried = {each.variable for each in solution.carried}
    closed = {v: value for v, value in solution.values.items() if v not in carried}
    test = both(*substituted(tests, closed))
    gates, bounds, others = list[Term](), list[Term](), list[Term]()
    for part in tests_in(test):
        if part.atoms.isdisjoint({index, *carried}):
            gates.append(part)
        elif part.atoms.isdisjoint(carried) and (bound := _first_failure(part, index)):
            bounds.append(extreme("max", bound, ZERO))
        else:
            others.append(part)
    if len(others) == 1 and not bounds and (steps := _steps_to_its_end(others[0], index, carried)):
        bounds, others = [extreme("max", steps, ZERO)], []
    count = reduce(partial(extreme, "min"), bounds) if bounds else NO_LIMIT
    if others:
        condition = both(*others)
        count = count if bounds else choose(both(*entered, *gates), NO_LIMIT, ZERO)
        count = repeated(index, count, condition, needed_for(condition, solution.carried), index)
    if count is NO_LIMIT:
        count = unknown(test.cause or "a loop without an end")
    return choose(both(*gates), count, ZERO)


def _steps_to_its_end(test: Term, index: Term, carried: Set[Term]) -> Term | None:
    """Solve a loop's only test, whose slope has no known sign. It falls, as the loop ends."""
    is_plain = test.operator == "positive" and test.atoms.isdisjoint(carried)
    line = split(test.operands[0], index, index) if is_plain else None
    return divide(line[1], total((-1, line[0])), up=True) if line and line[0].low < 0 else None


def _first_failure(test: Term, index: Term) -> Term | None:
    """Solve a test that fails from some index on. The result may be negative."""
    if index not in test.atoms:
        return ZERO if test is FALSE else None
    if test.operator == "or":
        return None
    if test.operator == "and":
        bounds = [_first_failure(part, index) for part in test.operands if index in part.atoms]
        gate = both(*(part for part in test.operands if index not in part.atoms))
        if not all(bounds):
            return None
        return choose(gate, reduce(partial(extreme, "min"), filter(None, bounds)), ZERO)
    if test.operator not in ("positive", "nonzero"):
        return None
    (term,) = test.operands
    line = split(term, index, index)
    if test.operator == "nonzero":
        if line and (slope := line[0].value):
            return divide(total((-1 if slope > 0 else 1, line[1])), constant(abs(slope)))
        return None
    if line:
        is_falling = line[0].high <= 0 or bool(line[0].cause)
        return divide(line[1], total((-1, line[0])), up=True) if is_falling else None
    changing = [part for part in linear(term)[0] if index in part.atoms]
    if len(changing) != 1:
        return None
    simpler = _without_rounding(term, changing[0])
    return _first_failure(simpler, index) if simpler else _outgrown(term, changing[0], index)


def _without_rounding(term: Term, part: Term) -> Term | None:
    """Return the test `term > 0` without the minimum, maximum or quotient that is its part."""
    factor = linear(term)[0][part]
    rest = total((1, term), (-factor, part))
    if part.operator in ("min", "max"):
        tests = [positive(total((1, rest), (factor, side))) for side in part.operands]
        if (part.operator == "min") == (factor > 0):
            return both(*tests)
        # A side without the index is a first value beyond the limit, with which no loop goes on.
        return either(*tests)
    if part.operator not in ("//", "ceil /") or abs(factor) != 1:
        return None
    size, divisor = part.operands
    # The quotient is above `limit` just if the size reaches `least`.
    limit = total((-1, rest)) if factor > 0 else add(rest, -1)
    is_up = part.operator != "//"
    least = add(multiply(limit, divisor), 1) if is_up else multiply(add(limit, 1), divisor)
    is_above = positive(add(subtract(size, least), 1))
    return is_above if factor > 0 else negation(is_above)


def _outgrown(term: Term, part: Term, index: Term) -> Term | None:
    """Solve `rest - slope * base ** index > 0`, for a base that is a power of two."""
    powers = [x for x in factors_of(part)[1] if x.operator == "**" and x.operands[1] is index]
    line = split(term, powers[0], index) if powers else None
    if not line or line[0].high > 0 or math.log2(powers[0].operands[0].value) % 1:
        return None
    ratio = divide(line[1], total((-1, line[0])), up=True)
    n_doublings = computed("floor", computed("log2", computed("next_pow2", ratio)))
    return divide(n_doublings, constant(math.log2(powers[0].operands[0].value)), up=True)
