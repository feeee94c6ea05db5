"""How a behaviour model was checked, and over which workloads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    Word,
    any_of,
    apply,
    operands_of,
    subexpressions,
)
from pimfast._io.types import Value
from pimfast._model.regions import Parameter


@dataclass(frozen=True)
class Evidence:
    # "chosen runs" for `pimfast model`, and "held-out values" for `pimfast learn`.
    method: str
    confirmed: bool
    n_runs: int
    # The runs that the model predicted rightly without having been learnt from them.
    n_checks: int = 0
    n_rejected: int = 0
    # The ranges that the runs were chosen from. A region's parameters say how far they got.
    domain: Mapping[str, Parameter] = field(default_factory=dict)
    # What holds for every workload of the domain: the user's rule, and what the program accepts.
    conditions: tuple[Expression, ...] = ()
    # Whether any run was on a null device, which runs no kernel.
    skipped_kernels: bool = False
    # Values with which the program failed, though the conditions allow them.
    failures: tuple[Mapping[str, Value], ...] = ()

    @property
    def restrictions(self) -> list[Expression]:
        """The conditions, taken apart, so that one that cannot be tested spoils no other."""
        return list(operands_of("and", self.conditions))


def avoiding(failure: Mapping[str, Value]) -> Expression:
    """Return the condition that a workload differs from these values."""
    values = {n: Word(v) if isinstance(v, str) else Number(float(v)) for n, v in failure.items()}
    return any_of([apply("!=", Name(name), value) for name, value in values.items()])


def required_divisors(conditions: Iterable[Expression]) -> Iterator[tuple[str, Expression]]:
    """Yield each parameter that a condition wants to be a multiple, and of what."""
    for part in (part for condition in conditions for part in subexpressions(condition)):
        match part:
            case Apply("==", (Apply("%", (Name(name), divisor)), Number(0))):
                yield name, divisor
