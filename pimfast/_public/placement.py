"""Deciding between the CPU and PIM."""

from collections.abc import Mapping
from typing import cast

from pimfast._columns.workloads import Workload, Workloads
from pimfast._io.checks import checked_count, checked_mapping, checked_text
from pimfast._io.results import Result
from pimfast._model.axes import AxisValues
from pimfast._place.devices import decide_among
from pimfast._place.place import Placement, decide
from pimfast._place.problem import Settings
from pimfast._place.sequence import SequencePlacement, decide_sequence
from pimfast._place.system import Offload, view_offload
from pimfast._place.times import Times
from pimfast._predict.reader import named_workloads
from pimfast._public.predictor import Application, lowered_model


def place(
    app: Application | Mapping[str, Application],
    workload: Mapping[str, AxisValues] | Result,
    *,
    cpu: Times = None,
    kernel: Times = None,
    operations: int = 1,
    allocated: bool = False,
    minimise: str = "time",
    watts: Mapping[str, float] | None = None,
    coverage: float = 0.9,
) -> Placement:
    """Decide where consecutive operations on one workload cost least.

    Args:
        app: A `Predictor`, or a behaviour model for the default platform and machine. A mapping
            gives one for each of several devices, by the name that `kernel` and `watts` use.
        workload: The parameters. PIM chooses among the values of one that has several, and among
            all numbers of ranks unless one is given.
        cpu: One operation's time on the CPU, in place of the model's: microseconds as a number or
            a formula, a duration, measurements as a CSV file or a data frame, or a mapping from
            the names of several ways to any of those.
        kernel: The time of one operation's kernels, in the same forms. A mapping gives the time of
            each launch, by its kernel's name.
        operations: How many operations share one allocation.
        allocated: Whether the DPUs are held already, so that set-up and teardown cost nothing.
        minimise: "time", "energy" or "product".
        watts: For energy, the system's power while the "cpu" or "pim" works, and what each "rank"
            in use adds.
        coverage: The share of measurements that the intervals should hold, between 0 and 1.

    Returns:
        The better side, with each side's options.

    Examples:
        >>> query = {"n_elements": 10**8, "e_op": "count", "b_data_on_dpus": 0}
        >>> times = {"kernel": "0.03 * n_elements / n_dpus", "cpu": "n_elements / 1000"}
        >>> pimfast.place("pimfast-demo/database.json", query, operations=100, **times).side
        'pim'
    """
    settings = Settings(cpu, kernel, minimise, watts, allocated, coverage)
    if isinstance(app, Mapping) and app:
        models = {checked_text("a name in app", n): lowered_model(own) for n, own in app.items()}
        given = checked_mapping("the workload", named_workloads(workload), '{"n": 4096}')
        return decide_among(models, given, settings, checked_count("operations", operations))
    model = lowered_model(cast("Application", app))
    stated = model.reader.stated_values("the workload", workload)
    return decide(model, stated, settings, checked_count("operations", operations))


def place_sequence(
    app: Application,
    operations: Workloads,
    start: Mapping[str, AxisValues] | Result | None = None,
    *,
    cpu: Times = None,
    kernel: Times = None,
    allocated: bool = False,
    minimise: str = "time",
    watts: Mapping[str, float] | None = None,
    coverage: float = 0.9,
) -> SequencePlacement:
    """Assign each operation to the CPU or to PIM, in one configuration, at the least total cost.

    The assignment decides where the data is after the first operation.

    Args:
        app: As for `place`.
        operations: As for `Predictor.predict_sequence`.
        start: The parameters before the first operation. PIM chooses among them as in `place`.
        cpu: As for `place`.
        kernel: As for `place`.
        allocated: As for `place`.
        minimise: As for `place`.
        watts: As for `place`.
        coverage: As for `place`.

    Returns:
        Each operation's side and cost, and the totals with everything on one side.
    """
    model, settings = (
        lowered_model(app),
        Settings(cpu, kernel, minimise, watts, allocated, coverage),
    )
    return decide_sequence(model, operations, model.reader.stated_values("start", start), settings)


def analyse_offload(app: Application, workload: Workload) -> Offload:
    """Say what bounds a whole offload, and from how many consecutive operations on it pays.

    Args:
        app: A `Predictor`, or a behaviour model, in which every launch has a kernel time.
        workload: A value for each parameter, or a result that stands for one workload.

    Returns:
        The time of allocation, transfers, launches and kernels, beside the CPU's.
    """
    return view_offload(lowered_model(app), workload)
