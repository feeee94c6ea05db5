"""Learning a behaviour model, and checking it on other runs."""

from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._io.checks import checked_number
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY
from pimfast._learn.learn import learn_model
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.platform import Platform
from pimfast._parse.logs import Paths, as_traces
from pimfast._parse.traces import Traces
from pimfast._report.validation.results import Validation
from pimfast._report.validation.verdict import judge


def learn(
    *traces: Traces | Paths, progress: bool = False, api: StrPath | None = None
) -> BehaviourModel:
    """Learn which SDK calls an application makes for any workload.

    Args:
        *traces: Logs, folders of logs or lists of these; or what `trace` or `read_traces` returned.
        progress: Whether slow work shows a bar.
        api: The SDK, as for `read_traces`.

    Returns:
        The model. Its `notes` say what training left uncertain.

    Examples:
        >>> grid = {"n_dpus": [1, 3, 8], "n": [5000, 7001, 65536]}
        >>> log = pimfast.trace("./host {n_dpus} {n} 1", "train.log", parameters=grid, build="make")
        >>> pimfast.learn(log).save("learnt.json")
    """
    return learn_model(as_traces(*traces, api=api, progress=progress, measurements=()), progress)


def validate(
    app: BehaviourModel | StrPath,
    traces: Traces | Paths,
    *,
    platform: Platform | StrPath | None = None,
    machine: MachineSource = None,
    min_exact: float = 1.0,
    max_error: float = 0.0,
    max_latency_error: float | None = None,
    progress: bool = False,
) -> Validation:
    """Predict every run of some traces, and report where the model is wrong.

    Args:
        app: A behaviour model, or its path.
        traces: Runs that it was not learnt from, in any form that `learn` takes.
        platform: The platform whose latencies are compared with runs timed on hardware.
        machine: The machine that made the runs, as for `Predictor`.
        min_exact: The least share of runs that must make the predicted calls.
        max_error: The greatest relative error of an argument with an exact formula. Approximate
            ones must stay near their stated error.
        max_latency_error: The greatest median relative error of a run's latency. Without it,
            latency is reported and not judged.
        progress: Whether slow reading shows a bar.

    Returns:
        The verdict, with each divergence and each argument's error.

    Examples:
        >>> log = pimfast.trace("./host 2 900 1", "test.log", build="make")
        >>> pimfast.validate("pimfast-demo/database.json", log).passed  # It is another program's.
        False
    """
    relative = "a relative error, such as 0.1 for 10 %"
    checked_number("min_exact", min_exact, "a share from 0 to 1, such as 0.95", high=1)
    checked_number("max_error", max_error, relative)
    if max_latency_error is not None:
        checked_number("max_latency_error", max_latency_error, relative)
    app = as_behaviour(app)
    has_platform = platform is not None or app.api.default_platform or max_latency_error is not None
    costs = as_platform(platform, app.api) if has_platform else None
    hardware = as_hardware(machine, app.api)
    traces = as_traces(traces, api=app.api, progress=progress, measurements=[LATENCY])
    return judge(app, traces, costs, hardware, min_exact, max_error, max_latency_error)
