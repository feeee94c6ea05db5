"""What a validation found. Errors are relative to the traced value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import Value
from pimfast._io.units import format_duration
from pimfast._parse.lines import pairs_field

_RUNS_SHOWN = 20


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
        verdict = "passed" if self.passed else "failed: " + "; ".join(self.failures)
        return f"<Validation of {self.n_runs} runs {verdict}>"

    def _rows(self) -> Iterable[Row]:
        return [{n: v for n, v in vars(found).items() if n != "worst"} for found in self.arguments]

    def _report(self, most_rows: int | None = None) -> Report:
        yield from (f"FAILED: {failure}." for failure in self.failures)
        exact = f"{self.n_exact} of {self.n_runs} runs ({self.exact_share:.1%})"
        yield f"Exact call sequences: {exact}."
        if self.n_approximate:
            yield (
                f"{self.n_approximate} more differ only in calls whose number the model estimates."
            )
        for wrong in self.divergences[:_RUNS_SHOWN]:
            cause = wrong.reason or (
                f"call {wrong.position} of the {wrong.part}: traced "
                f"{wrong.traced or 'no more calls'}, predicted {wrong.predicted or 'no more calls'}"
            )
            run = f"{wrong.file}:{wrong.line}: {wrong.region} | {pairs_field(wrong.workload)}"
            yield from ["", run, f"    {cause}"]
        if (n_more := len(self.divergences) - _RUNS_SHOWN) > 0:
            yield from ["", f"and {n_more} more wrong runs; `divergences` and the JSON have all."]
        if self.arguments:
            header = ("call", "site", "argument", "exact", "median error", "max error", "")
            worst_first = sorted(self.arguments, key=lambda found: found.passed)
            yield ""
            yield TextTable(header, map(_argument_cells, worst_first), "<<<>>>")
        if self.latency:
            yield from _latency_report(self.latency)
        yield from ["", *self.notes, *(["Passed."] if self.passed else [])]


def _argument_cells(found: ArgumentAccuracy) -> list[str]:
    remarks = [] if found.passed else ["FAILED"]
    if found.approximate:
        bound = found.allowed_error
        remarks.append(
            f"approximate, {'no stated error' if bound is None else f'{bound:.1%} allowed'}"
        )
    errors = (f"{error:.2%}" for error in (found.median_error, found.max_error))
    exact = f"{found.n_exact}/{found.n_compared}"
    return [found.call, found.site, found.argument, exact, *errors, ": ".join(remarks)]


def _latency_report(latency: LatencyAccuracy) -> Report:
    errors = f"median error {latency.median_error:.1%}, greatest {latency.max_error:.1%}"
    yield from ["", f"Latency of {latency.n_runs} runs on {latency.platform}: {errors}.", ""]
    rows = [
        (
            s.call,
            s.site,
            *map(format_duration, (s.predicted_us, s.traced_us)),
            f"{s.median_error:.1%}",
        )
        for s in latency.sites
    ]
    if rows:
        yield TextTable(("call", "site", "predicted", "traced", "median error"), rows, "<<>>>")


def relative_error(predicted: Value | None, traced: Value) -> float:
    """Return an error. A wrong word, a missing value and any departure from zero are 100 %."""
    if predicted == traced:
        return 0.0
    if isinstance(predicted, str | None) or isinstance(traced, str) or traced == 0:
        return 1.0
    error = abs(predicted / traced - 1)
    return error if error == error else 1.0
