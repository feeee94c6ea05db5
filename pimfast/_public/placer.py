"""Deciding between the CPU and PIM for many workloads."""

from collections.abc import Mapping
from copy import deepcopy

from pimfast._columns.workloads import Workload, Workloads
from pimfast._errors import InputError
from pimfast._io.checks import checked_count
from pimfast._io.files import atomic_write
from pimfast._io.types import StrPath, Value
from pimfast._model.axes import AxisValues
from pimfast._place.c_export import decision_header
from pimfast._place.caveats import check_kernel_time
from pimfast._place.decisions import Decision, Decisions
from pimfast._place.placer import Deciders
from pimfast._place.problem import Settings
from pimfast._place.times import Times
from pimfast._public.predictor import Application, lowered_model
from pimfast.fastpath import FastPlacer


class Placer(FastPlacer):
    """Decides where each of many workloads costs least, as `place` does for one.

    Placers may be shared by threads, pickled, and used after a fork.

    Args:
        app: As for `place`.
        cpu: As for `place`. A name that the model lacks becomes a parameter of the workloads.
        kernel: The same.
        operations: As for `place`.
        allocated: As for `place`.
        minimise: As for `place`.
        watts: As for `place`.
        coverage: As for `place`.
        choices: For some parameters, the values among which PIM chooses. The default is all
            numbers of ranks. A workload that gives such a parameter leaves PIM no choice of it.

    Examples:
        >>> times = {"kernel": "0.03 * n_elements / n_dpus", "cpu": "n_elements / 1000"}
        >>> placer = pimfast.Placer("pimfast-demo/database.json", operations=100, **times)
        >>> queries = {"n_elements": [1000, 10**9], "e_op": "count", "b_data_on_dpus": 0}
        >>> placer.decide(queries).pim_wins.tolist()
        [False, True]
    """

    def __init__(
        self,
        app: Application,
        *,
        cpu: Times = None,
        kernel: Times = None,
        operations: int = 1,
        allocated: bool = False,
        minimise: str = "time",
        watts: Mapping[str, float] | None = None,
        coverage: float = 0.9,
        choices: Mapping[str, AxisValues] | None = None,
    ) -> None:
        model = lowered_model(app)
        # Later batches may need them again, after the caller has changed its own.
        settings = deepcopy(Settings(cpu, kernel, minimise, watts, allocated, coverage))
        stated = model.reader.stated_values("choices", choices)
        self._use(Deciders(model, settings, checked_count("operations", operations), stated))
        check_kernel_time(self._problem)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The parameters that a workload must give, sorted."""
        return self._usual.parameters

    @property
    def categories(self) -> dict[str, tuple[str, ...]]:
        """The words of each categorical parameter. A word's position is its integer code."""
        known = self._problem.categories
        return {name: known[name] for name in self.parameters if known[name]}

    @property
    def configurations(self) -> tuple[dict[str, Value], ...]:
        """Those among which PIM chooses. Decisions in C and in Cython give a position in them."""
        return tuple(map(dict, self._usual.configurations))

    @property
    def is_compiled(self) -> bool:
        """Whether it comes from `compile`, and so runs native code from its first workload on."""
        return self._usual.runner.is_compiled

    def decide(
        self, workloads: Workloads, common: Workload | None = None, *, threads: int | None = None
    ) -> Decisions:
        """Decide each workload.

        Args:
            workloads: As for `Predictor.predict`.
            common: Further parameters, which all the workloads share.
            threads: How many to use. The default is all; results are the same for any number.

        Returns:
            For each workload the side, both times, and PIM's best configuration.
        """
        return self._deciders.decide(workloads, common, threads)

    def decide_one(self, workload: Workload) -> Decision:
        """Decide one workload. A dict of plain scalars takes a few microseconds.

        Args:
            workload: A value for each parameter, or a result that stands for one workload.

        Returns:
            The side, both times, and PIM's best configuration.
        """
        if decision := self._deciders.try_one(workload):
            return decision
        found = self.decide(workload, threads=1)
        if len(found) != 1:
            raise InputError(f"got {len(found)} workloads where one fits; use decide for more")
        pim_us, chosen = found.pim_us.item(), found.configuration.items()
        return Decision(
            found.pim_wins.item(),
            found.too_close_to_call.item(),
            pim_us,
            found.cpu_us.item(),
            {name: values.item() for name, values in chosen if pim_us == pim_us},
        )

    def compile(self) -> "Placer":
        """Return a placer that runs native code from the start, as `Predictor.compile` does.

        Where no native code can be made, it warns and returns one that uses the interpreter.
        """
        return self if self.is_compiled else _placer_of(self._deciders.compiled())

    def export(self, path: StrPath, *, name: str = "model") -> None:
        """Write the decision as a C header without dependencies.

        Args:
            path: The header.
            name: The prefix of its function `NAME_decide`, of its struct and of its constants.
        """
        atomic_write(path, decision_header(self._usual.program, name), self._problem.inputs)

    def __repr__(self) -> str:
        costs = self._problem.costs
        return f"<Placer of {', '.join(costs.nest.regions)} on {costs.platform.name}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _placer_of, (self._deciders,)

    def _use(self, deciders: Deciders) -> None:
        self._deciders, self._usual, self._problem = deciders, deciders.usual, deciders.problem
        self._follow(deciders.usual)


def _placer_of(deciders: Deciders) -> Placer:
    placer = Placer.__new__(Placer)
    placer._use(deciders)  # noqa: SLF001
    return placer
