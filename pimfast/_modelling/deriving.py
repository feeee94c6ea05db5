"""Keeping what the host's code says up to date, while `pimfast model` makes runs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, product

import numpy as np

from pimfast._derive.derivation import Derivation, WorkloadSpace
from pimfast._derive.hosts import are_telling
from pimfast._errors import listed
from pimfast._formula.expression import Expression
from pimfast._io.notes import Note
from pimfast._io.types import Value
from pimfast._learn.hints import DATA, Hints
from pimfast._modelling.domain import Batch, Domain, joined, rows_of
from pimfast._modelling.runner import ApplicationRunner
from pimfast._parse.traces import Site, Traces

_N_SAMPLES, _MOST_CORNERS = 1500, 256
_MOST_CAUSES = 3


class HostCode:
    """Derives once the runs show how the host gets its parameters, or when it is pressed to."""

    def __init__(self, domain: Domain, runner: ApplicationRunner) -> None:
        self._domain, self._runner = domain, runner
        self._derivation: Derivation | None = None
        self._was_pressed = False
        self._sites, self._parameters = set[Site](), set(domain.axes)
        self._hints: Hints | None = None

    @property
    def can_be_read(self) -> bool:
        return are_telling(self._runner.application, self._domain.axes, self._runner.observed)

    @property
    def has_news(self) -> bool:
        """Whether the runs have shown more than the latest hints rest on."""
        return self._hints is None or (self._was_pressed and self.can_be_read)

    def add(self, traces: Traces) -> None:
        """Take in a run's sites, and the parameters that it logs."""
        parameters = {name for run in traces.runs for name in run.workload}
        if not (self._sites.issuperset(traces.sites) and parameters <= self._parameters):
            self._sites.update(traces.sites)
            self._parameters |= parameters
            self._hints = None

    def hints(self) -> Hints:
        if not self._runner.observed:
            return Hints()
        if self._derivation is None or (self._was_pressed and self.can_be_read):
            domain, runner = self._domain, self._runner
            workloads = WorkloadSpace(domain.axes, domain.machine, _samples(domain), domain.allows)
            self._derivation = Derivation(
                runner.application, workloads, runner.observed, self._sites
            )
            self._was_pressed, self._hints = not self.can_be_read, None
        self._hints = self._hints or self._derivation.hints(self._sites, self._parameters)
        return self._hints

    def conditions(self, accepted: Batch) -> list[Expression]:
        """Return the conditions under which the code goes on, but for any that a run refutes."""
        stated = self._derivation.conditions if self._derivation else []
        return [test for test in stated if self._domain.narrowed(test).allows(accepted).all()]

    @property
    def notes(self) -> list[Note]:
        return self._derivation.notes if self._derivation else []

    @property
    def obstacle(self) -> str:
        """Say why not all counts, guards and sizes are derived, if they are not."""
        outline = self._hints and self._hints.outline
        if not outline or not outline.is_certain:
            return self._derivation.obstacle if self._derivation else "no run was made"
        by_cause = defaultdict[str, dict[str, None]](dict)
        for (site, name), cause in outline.causes.items():
            by_cause[cause][f"{name or 'the number of calls'} at {site}"] = None
        parts = (_follows(list(subjects), cause) for cause, subjects in by_cause.items())
        return "; ".join(islice(parts, _MOST_CAUSES)) or "the runs differ from its code"


def _follows(subjects: list[str], cause: str) -> str:
    more = [f"{len(subjects) - _MOST_CAUSES} more"] if subjects[_MOST_CAUSES:] else []
    source = f"data from {cause}" if cause in DATA else cause
    return (
        f"{listed([*subjects[:_MOST_CAUSES], *more])} depend{'s' * (not subjects[1:])} on {source}"
    )


def _samples(domain: Domain) -> Batch:
    """Draw workloads, and add the corners, in which an integer is likeliest to wrap."""
    drawn = domain.draw(_N_SAMPLES, np.random.default_rng(1))
    ends: list[Sequence[Value]] = [
        axis.words or (axis.low, axis.high) for axis in domain.axes.values()
    ]
    points = [
        dict(zip(domain.axes, own, strict=True)) for own in islice(product(*ends), _MOST_CORNERS)
    ]
    corners = domain.batch_of(points)
    return joined([drawn, rows_of(corners, domain.allows(corners))])
