"""Formulas with a case for each of a category's many words."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from pimfast._formula.expression import Expression, Number, any_of, apply
from pimfast._learn.examples import Examples
from pimfast._learn.search import Finding, Wanted
from pimfast._learn.splits import MAX_CHAIN, category_tests

_Case = tuple[Expression, list[Expression]]


def by_category(
    target: Wanted, examples: Examples, find: Callable[[Wanted], Finding | None]
) -> Finding | None:
    """Learn each word's rows apart, and join the words that have the same formula."""
    scope = target.scope
    for name in filter(scope.is_discrete, examples.relevant):
        tests = category_tests(scope, name)
        if len(tests) <= MAX_CHAIN or not scope.workloads.is_category(name):
            continue
        cases: dict[Expression, list[Expression]] = defaultdict(list)
        cost = 0
        for test in tests:
            finding = find(target.select(scope.values_of(test) != 0))
            if finding is None:
                return None
            target, cost = target.knowing(finding), max(cost, finding.cost)
            cases[finding.expression].append(test)
        if target.is_condition and cases.keys() == {Number(0), Number(1)}:
            return Finding(any_of(cases[Number(1)]), cost + len(cases[Number(1)]).bit_length())
        return Finding(_choice(list(cases.items())), cost + len(cases))
    return None


def _choice(cases: Sequence[_Case]) -> Expression:
    if len(cases) == 1:
        return cases[0][0]
    first, second = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    test = any_of([test for _, tests in first for test in tests])
    return apply("if", test, _choice(first), _choice(second))
