"""Fitting platforms and kernel times to measurements."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from pimfast._api.loading import as_api
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._calibrate.phases import read_totals
from pimfast._calibrate.platforms import costs_of, filled_in, fit_calls, timed_traces
from pimfast._calibrate.totals import fit_totals
from pimfast._errors import InputError
from pimfast._io.checks import checked_mapping, checked_names, checked_text
from pimfast._io.files import input_files
from pimfast._io.types import StrPath
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.platform import Platform
from pimfast._parse.logs import flat_paths
from pimfast._parse.traces import Traces, device_of
from pimfast._times.launches import with_kernel_times

Timings = Traces | StrPath | Iterable[StrPath]


def calibrate(
    *sources: Timings,
    name: str = "calibrated",
    base: Platform | StrPath | None = None,
    metrics: Sequence[str] = (),
    ignore: Collection[str] = (),
    force: bool = False,
    app: BehaviourModel | StrPath | Mapping[str, BehaviourModel | StrPath] | None = None,
    totals: Mapping[str, str | Sequence[str]] | None = None,
    rename: Mapping[str, str] | None = None,
    region: str | None = None,
    machine: MachineSource = None,
    progress: bool = False,
    api: StrPath | None = None,
) -> Platform:
    """Fit a tree for each SDK call and metric, from timed calls or from totals of phases.

    Args:
        *sources: Logs or CSV files of calls, as for `read_traces`, or what that returned. With
            `app`, CSV files of phases. A row has `sites` (`FILE:LINE`, parted by spaces), the
            program's parameters and a column such as `latency_ms`; or else see `totals`.
        name: The name of the new platform.
        base: A platform to adapt. Measured calls are scaled from it unless a tree of their own
            does better, and its other calls are kept.
        metrics: The measurements to fit. The default is all that add up over calls.
        ignore: Columns that are no arguments.
        force: Whether to accept timings from a simulator.
        app: The behaviour model that says which calls are within each phase, or several by name.
            The column `app` then names each row's.
        totals: For files with a column for each phase: the calls or sites within each column.
        rename: For columns of the files of totals, the parameter that each holds.
        region: The region of `app` that the totals time, if it has several.
        machine: The machine that was measured, or its path. It decides whichever of `n_dpus` and
            `n_ranks` the measurements leave out. The default is 40 ranks of 64 DPUs.
        progress: Whether slow work shows a bar.
        api: The SDK, as for `read_traces`. The default is that of `base` or `app`, if one is given.

    Returns:
        The platform.

    Examples:
        >>> with open("few.csv", "w") as synthetic:
        ...     print("call,n_ranks,latency_ms", file=synthetic)
        ...     for n_ranks in (1, 2, 4, 8):
        ...         print(f"dpu_alloc_ranks,{n_ranks},{9 * n_ranks}", file=synthetic)
        >>> platform = pimfast.calibrate("few.csv", base="default")
        >>> round(platform.latency_us("dpu_alloc_ranks", {"n_ranks": 3}).item(), -4)
        30000.0
    """
    sdk = None if api is None else as_api(api)
    known = None if base is None else as_platform(base, sdk)
    name = checked_text("name", name)
    renamed = checked_mapping("rename", rename, '{"size": "n"}')
    if app is None and (totals is not None or renamed):
        raise InputError("totals need the model of their application; give both app and totals")
    if app is None:
        sdk = known.api if known and not sdk else sdk
        traces = timed_traces(*sources, api=sdk, force=force, progress=progress)
        hardware = as_hardware(machine, traces.api)
        caveat = "Fitted to a simulator: it says nothing of hardware." if traces.simulated else ""
        device, memory_B = device_of(traces)
        caveat = caveat or (device and f"Measured on {device}.")
        chosen = checked_names("metrics", metrics), checked_names("ignore", ignore)
        costs = fit_calls(traces, hardware, known, *chosen, progress)
        inputs = input_files(traces, known, machine, api)
    else:
        apps, caveat, memory_B = _named_apps(app), "", 0
        hardware = as_hardware(machine, next(iter(apps.values())).api)
        others = (sdk, known and known.api, *(model.api for model in apps.values()))
        if names := {other.name for other in others if other} - {hardware.api.name}:
            raise InputError(f"{hardware.api.name} and {min(names)} are two SDKs; fit each alone")
        example = '{"write_ms": "dpu_push_to_dpu"}'
        found = read_totals(
            flat_paths(sources),
            {program: select_region(model, region) for program, model in apps.items()},
            None if totals is None else checked_mapping("totals", totals, example),
            {column: checked_text(column, parameter) for column, parameter in renamed.items()},
            hardware,
        )
        costs = {m: fit_totals(found[m], costs_of(known, m), hardware, m) for m in found}
        inputs = input_files(sources, apps, known, machine, api)
    if known is None:
        return Platform(name, costs, caveat, hardware.api, inputs, memory_B=memory_B)
    description = f"Adapted from the platform {known.name}. {caveat}".strip()
    return Platform(
        name, filled_in(costs, known), description, hardware.api, inputs, memory_B=memory_B
    )


def _named_apps(
    app: BehaviourModel | StrPath | Mapping[str, BehaviourModel | StrPath],
) -> dict[str, BehaviourModel]:
    if not isinstance(app, Mapping):
        return {"": as_behaviour(app)}
    if not app:
        raise InputError('app is empty; give each program\'s model, as in {"VA": "va.json"}')
    return {checked_text("a name in app", name): as_behaviour(model) for name, model in app.items()}


def calibrate_kernels(
    app: BehaviourModel | StrPath,
    *sources: Timings,
    platform: Platform | StrPath | None = None,
    machine: MachineSource = None,
    force: bool = False,
) -> BehaviourModel:
    """Fit kernel times to an application's launches on hardware, less the platform's overhead.

    Args:
        app: The application's behaviour model, or its path.
        *sources: Logs of the application, with its regions marked.
        platform: The platform of the machine that was measured. The default is "default".
        machine: As for `calibrate`.
        force: Whether to accept timings from a simulator.

    Returns:
        A copy of the model with kernel times.
    """
    app = as_behaviour(app)
    traces, costs = timed_traces(*sources, api=app.api, force=force), as_platform(platform, app.api)
    timed = with_kernel_times(app, traces, costs, as_hardware(machine, app.api))
    return replace(timed, inputs=input_files(app, traces, costs, machine))
