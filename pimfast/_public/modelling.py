"""From an application's source to a model that has checked itself."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._errors import InputError, PimfastError, listed, option, warn
from pimfast._io.checks import checked_number, checked_text
from pimfast._io.files import input_files, temporary_folder
from pimfast._io.notes import KERNEL_TIME, note
from pimfast._io.programs import own_programs
from pimfast._io.progress import progress_bar
from pimfast._io.types import StrPath, Value
from pimfast._kernel.upmem.application import ApplicationBuild, RunStopped
from pimfast._kernel.upmem.attaching import attach_kernel_times
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._model.behaviour import BehaviourModel, without_kernels
from pimfast._model.regions import calls_in
from pimfast._modelling.cpu_times import with_cpu_time
from pimfast._modelling.domain import Domain, as_domain
from pimfast._modelling.kernel_times import kernel_runs
from pimfast._modelling.refinement import RefinementLoop
from pimfast._modelling.runner import ApplicationRunner, stopped_timing_notes
from pimfast._modelling.timed_runs import timed_runs, with_timed_kernels
from pimfast._public.analysis import load_target
from pimfast._public.toolchain import bare_application, chosen_api
from pimfast._trace.commands import Command, as_builds, as_words, fill_in, mentioned, working_folder
from pimfast._trace.described.microbenchmark import has_microbenchmark, run_microbenchmark
from pimfast._trace.described.toolchain import uses_null_device
from pimfast._trace.grids import Grid, mentioned_in_builds
from pimfast._trace.log_file import LogFile
from pimfast._trace.runs import TracedProgram

# The least shares of the budget: for modelled kernel times, measured ones, and the CPU.
_KERNEL_SHARE, _TIMED_SHARE, _CPU_SHARE = 0.2, 0.4, 0.3


def model(
    command: Command,
    parameters: Grid,
    *,
    where: str | None = None,
    build: str | Sequence[Command] = (),
    budget_s: float = 60,
    log: StrPath | None = None,
    kernel_time: bool = False,
    cpu: Command | Mapping[str, Command] | None = None,
    name: str | None = None,
    sdk: StrPath | None = None,
    machine: MachineSource = None,
    weave: bool = True,
    folder: StrPath | None = None,
    progress: bool = False,
    api: StrPath | None = None,
    null_device: bool | None = None,
) -> BehaviourModel:
    """Choose runs of an application, learn from them, and try to refute the result.

    Args:
        command: The program and its arguments, which mention parameters as `{name}`.
        parameters: For each, the `range` or the list of values that will be asked about.
        where: A formula over the parameters that rules out invalid combinations.
        build: A command, or a list of them, to run first, and again when a value in it changes.
        budget_s: The seconds after which it stops, and says what is left open.
        log: A log that gets each run, and from which the same call resumes.
        kernel_time: Whether to add each launch's modelled kernel time. On the real runtime of
            another SDK than UPMEM's, kernels are always timed.
        cpu: A program that does the same work on the CPU, or several by name. Each is timed here.
        name: The name of the region. The default is that of the program.
        sdk: As for `execute`.
        machine: As for `execute`.
        weave: As for `execute`.
        folder: Where the commands run. It does not affect `log`.
        progress: Whether to show the runs as they are made.
        api: As for `execute`.
        null_device: As for `execute`.

    Returns:
        The model. `confirmed` says whether it survived its checks, and `notes` what is open.
    """
    checked_number("the budget", budget_s, "a positive number of seconds", 1e-9, 1e9)
    chosen = chosen_api(api)
    domain = as_domain(parameters, where, as_hardware(machine, chosen))
    words, builds, cpus = as_words("the command", command), as_builds(build), _as_cpus(cpu)
    _check_mentions(domain, words, builds, list(cpus.values()))
    skips_kernels = uses_null_device(chosen, null_device)
    is_timed = chosen.name != DEFAULT_API.name and not skips_kernels
    if kernel_time and skips_kernels:
        raise InputError(
            f"the null device runs no kernel, so it has no {option('kernel_time')}; drop that, or "
            f"make the model on a {chosen.nouns.device}"
        )
    cpu_s = _CPU_SHARE * budget_s if cpus else 0
    kernel_share = _TIMED_SHARE if is_timed else _KERNEL_SHARE if kernel_time else 0
    calls_s = budget_s - cpu_s - kernel_share * budget_s
    with (
        temporary_folder() as scratch,
        own_programs() as programs,
        progress_bar("modelling", None, " runs", enabled=progress) as advance,
    ):
        bare = bare_application(chosen, sdk, machine, weave=weave, null_device=null_device)
        name, place = _region_name(name, words), working_folder(folder)
        application = replace(bare, command=words, builds=builds, name=name, folder=place)
        deadline, inputs = time.monotonic() + budget_s, input_files(application, machine, api)
        kept = LogFile(scratch / "runs.log" if log is None else log, replace=False, inputs=inputs)
        may_share = sdk is None and not is_timed
        runner = ApplicationRunner(application, kept, scratch, programs, may_share=may_share)
        loop = RefinementLoop(domain, runner, [words, *builds], calls_s, advance)
        app = loop.conclude()
        domain = replace(domain, conditions=app.evidence.conditions if app.evidence else ())
        if skips_kernels:
            app = without_kernels(app)
        elif is_timed and _has_launches(app):
            empty_launches = _empty_launches(chosen, bare, scratch / "launches.log")
            runs = timed_runs(domain, runner, deadline - cpu_s - time.monotonic())
            app = with_timed_kernels(loop.checked_on(runs), domain, runs, empty_launches)
        elif kernel_time and not is_timed:
            seconds = min(deadline - time.monotonic() - cpu_s, 2 * _KERNEL_SHARE * budget_s)
            app = _with_kernel_times(app, application, domain, loop, seconds, machine)
        if cpus and len(app.regions) > 1:
            raise InputError(
                f"{option('cpu')} times a whole program, but this one marks the regions "
                f"{listed(app.regions)}; give their times to `place` instead"
            )
        if cpus and runner.built is None:
            runner.build(loop.outcomes[0].point, deadline)
        for way, cpu_words in cpus.items():
            app = with_cpu_time(app, domain, way, cpu_words, application.folder, cpu_s / len(cpus))
    return replace(app, inputs=input_files(log, application, machine, api))


def _region_name(name: str | None, words: Sequence[str]) -> str | None:
    """Return the name of the one region, also of a program whose name holds a parameter."""
    if name is None and mentioned(words[:1]):
        return Path(words[0]).name.replace("{", "").replace("}", "")
    return None if name is None else checked_text("name", name)


def _as_cpus(cpu: Command | Mapping[str, Command] | None) -> dict[str, list[str]]:
    if cpu is None:
        return {}
    if isinstance(cpu, Mapping):
        return {
            checked_text("a name in cpu", k): as_words(option("cpu"), v) for k, v in cpu.items()
        }
    words = as_words(option("cpu"), cpu)
    return {Path(words[0]).name: words}


def _check_mentions(
    domain: Domain, words: list[str], builds: list[list[str]], cpus: list[list[str]]
) -> None:
    plain: dict[str, Value] = dict.fromkeys(domain.axes, 1)
    others = ({**plain, name: word} for name, axis in domain.axes.items() for word in axis.words)
    for values, command in product([plain, *others], (words, *builds, *cpus)):
        fill_in(command, values, is_build=command in builds)
    passed = {*mentioned(words), *mentioned_in_builds(builds), *domain.machine.api.arguments.widths}
    if unused := [
        name for name, axis in domain.axes.items() if len(axis) > 1 and name not in passed
    ]:
        raise InputError(
            f"neither the command nor {option('build')} mentions {{{unused[0]}}}, "
            "so no run could vary it; put it where the program reads it"
        )


def _has_launches(app: BehaviourModel) -> bool:
    calls = (call for region in app.regions.values() for call in calls_in(region.body))
    return any(call.name == app.api.calls.launch for call in calls)


def _empty_launches(api: Api, bare: TracedProgram, log: Path) -> list[Path]:
    if not has_microbenchmark(api):
        return []
    try:
        run_microbenchmark(api, bare, log, [8], repetitions=2)
    except PimfastError as error:
        warn(f"the cost of a launch by itself was not measured: {error}")
        return []
    return [log]


def _with_kernel_times(
    app: BehaviourModel,
    application: TracedProgram,
    domain: Domain,
    loop: RefinementLoop,
    seconds: float,
    machine: MachineSource,
) -> BehaviourModel:
    target, deadline = load_target("upmem-dpu"), time.monotonic() + seconds
    assert isinstance(target, DpuTarget)
    assert loop.hypothesis
    runs, n_stopped, failure = [], 0, "the budget left no time for it"
    with temporary_folder() as own:
        built = ApplicationBuild(
            application.builds, application.command, target, None, own, application.folder, machine
        )
        for point in kernel_runs(domain, loop.hypothesis, loop.outcomes, seconds):
            if (left_s := deadline - time.monotonic()) <= 0:
                break
            try:
                runs.append(built.run(point, timeout_s=left_s))
            except PimfastError as error:
                failure = " ".join(str(error).split())
                n_stopped += isinstance(error, RunStopped)
    if not runs:
        return replace(app, notes=(*app.notes, note("kernels not timed", cause=failure)))
    app = replace(app, notes=(*app.notes, *stopped_timing_notes(KERNEL_TIME, n_stopped)))
    return attach_kernel_times(app, target, runs, domain.machine)[0]
