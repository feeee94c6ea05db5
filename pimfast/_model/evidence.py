"""How a behaviour model was checked, and over which workloads."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pimfast._formula.expression import Expression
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


SKIPPED_KERNELS = (
    "the runs were on a null device, which skips kernels, so control flow that depends on their "
    "results is not covered"
)
