"""What a validation found. Errors are relative to the traced value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pimfast._io.results import Result, Row
from pimfast._io.types import Value


@dataclass(frozen=True)
class Divergence:
    """Where a run first departs from the model."""

    file: str
    line: int
    region: str
    workload: Mapping[str, Value]
    # "region", "set-up" or "teardown", and the number of the call within it, from 1.
    part: str
    position: int
    # Calls as `CALL @ SITE`, or None beyond the last one.
    predicted: str | None
    traced: str | None
    # Why the model predicts nothing at all for this run, if that is so.
    reason: str = ""


@dataclass(frozen=True)
class Mismatch:
    file: str
    line: int
    predicted: Value | None
    traced: Value


@dataclass(frozen=True)
class ArgumentAccuracy:
    """One argument at one site. `count` stands for the calls of a run under an estimated count."""

    call: str
    site: str
    argument: str
    n_compared: int
    n_exact: int
    median_error: float
    max_error: float
    approximate: bool
    # The bound on the median error if approximate, and else on the greatest. None is no bound.
    allowed_error: float | None
    passed: bool
    worst: Mismatch | None


@dataclass(frozen=True)
class SiteLatency:
    """Sums over all timed runs, and the median error of a run's sum."""

    call: str
    site: str
    predicted_us: float
    traced_us: float
    median_error: float


@dataclass(frozen=True)
class LatencyAccuracy:
    """The error of each run's total."""

    platform: str
    n_runs: int
    median_error: float
    max_error: float
    includes_kernel_time: bool
    sites: tuple[SiteLatency, ...]


@dataclass(frozen=True, repr=False)
class Validation(Result):
    """How a model fared on other runs. Its table has a row for each argument of each site.

    Attributes:
        passed: Whether it kept all bounds. It is also the validation's truth value.
        failures: Why it did not, in words.
        n_runs: The number of runs.
        n_exact: Those that made exactly the predicted calls.
        n_approximate: Those that differ only in calls whose number the model merely estimates.
        exact_share: `n_exact` over `n_runs`.
        divergences: For each other run, where it first departs from the model.
        arguments: The error of each argument at each site.
        latency: The error of the runs that were timed on hardware, or None.
        notes: What the comparison of latencies holds.
    """

    passed: bool
    failures: tuple[str, ...]
    n_runs: int
    n_exact: int
    n_approximate: int
    exact_share: float
    divergences: tuple[Divergence, ...]
    arguments: tuple[ArgumentAccuracy, ...]
    latency: LatencyAccuracy | None
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def __str__(self) -> str:
        return repr(self)

    def _rows(self) -> Iterable[Row]:
        return [{n: v for n, v in vars(found).items() if n != "worst"} for found in self.arguments]

    def _summary(self) -> str:
        verdict = "passed" if self.passed else "failed: " + "; ".join(self.failures)
        return f"Validation of {self.n_runs} runs {verdict}"


def relative_error(predicted: Value | None, traced: Value) -> float:
    """A wrong word, a missing value and any departure from zero count as 100 %."""
    if predicted == traced:
        return 0.0
    if isinstance(predicted, str | None) or isinstance(traced, str) or traced == 0:
        return 1.0
    error = abs(predicted / traced - 1)
    return error if error == error else 1.0
