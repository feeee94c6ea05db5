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

# Over what the host's code is counted: from the first transfer to the last, over the region that
# the program marks, or from the start of its process to the end.
TRANSFERS, REGION_SPAN, PROCESS = "transfers", "region", "process"
HOST_SPANS = TRANSFERS, REGION_SPAN, PROCESS


@dataclass(frozen=True)
class TimeCheck:
    """A run that a time had to predict before it was fitted to that run."""

    # Which time it is, as notes name it.
    place: str
    workload: Mapping[str, Value]
    predicted_us: float
    measured_us: float
    passed: bool
    # For a run that stands for a workload that the user asked about: that workload in its best
    # configuration, and the share of its time that the run had.
    asked: Mapping[str, Value] = field(default_factory=dict)
    reach: float = 1

    @property
    def error(self) -> float:
        return self.predicted_us / self.measured_us - 1 if self.measured_us else 0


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
    # All the above is about calls. A time that has no check here was not checked.
    time_checks: tuple[TimeCheck, ...] = ()
    # One of `HOST_SPANS`, if the model has host time.
    host_span: str = ""
    # Whether every count, guard and size came from the program's code, and the runs agreed.
    derived: bool = False
    # What kept some or all of them from being derived.
    obstacle: str = ""
    # The greatest value that any run gave each of the arguments that count a transfer's bytes.
    largest_B: Mapping[str, float] = field(default_factory=dict)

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
