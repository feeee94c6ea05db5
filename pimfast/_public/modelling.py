"""From an application's source to a model that has checked itself."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._errors import InputError, PimfastError, option, warn
from pimfast._formula.expression import Expression
from pimfast._io.checks import checked_mapping, checked_number, checked_text
from pimfast._io.files import input_files, temporary_folder
from pimfast._io.programs import own_programs
from pimfast._io.progress import progress_bar
from pimfast._io.types import StrPath, Value
from pimfast._kernel.upmem.counting import KernelCounter
from pimfast._model.behaviour import BehaviourModel, without_kernels
from pimfast._modelling.application_times import KernelStudy, TimedKernelStudy
from pimfast._modelling.asked import as_asked
from pimfast._modelling.domain import Domain, as_domain
from pimfast._modelling.refinement import RefinementLoop
from pimfast._modelling.results import probe_results, with_findings
from pimfast._modelling.runner import ApplicationRunner, BudgetTooShort
from pimfast._modelling.timing import CALLS_WEIGHT, WantedTimes, with_times
from pimfast._modelling.upmem.kernel_times import CountedKernelStudy
from pimfast._public.analysis import dpu_target
from pimfast._public.toolchain import bare_application, chosen_api
from pimfast._trace.commands import Command, as_builds, as_words, fill_in, mentioned, working_folder
from pimfast._trace.described.microbenchmark import has_microbenchmark, run_microbenchmark
from pimfast._trace.described.toolchain import uses_null_device
from pimfast._trace.grids import Grid, mentioned_in_builds
from pimfast._trace.log_file import LogFile
from pimfast._trace.runs import TracedProgram

# Without a stated budget, the second is for a program too slow to build and run within the first.
_DEFAULT_BUDGETS_S = (60.0, 600.0)


def model(
    command: Command,
    parameters: Grid,
    *,
    where: str | None = None,
    build: str | Sequence[Command] = (),
    budget_s: float | None = None,
    log: StrPath | None = None,
    kernel_time: bool = False,
    cpu: Command | Mapping[str, Command] | None = None,
    host_time: bool = False,
    costs: Mapping[str, int] | None = None,
    at: Mapping[str, Value] | Sequence[Mapping[str, Value]] = (),
    name: str | None = None,
    sdk: StrPath | None = None,
    machine: MachineSource = None,
    weave: bool = True,
    folder: StrPath | None = None,
    progress: bool = False,
    api: StrPath | None = None,
    null_device: bool | None = None,
    iterations: str | int | Mapping[str, str | int] | None = None,
) -> BehaviourModel:
    """Choose runs of an application, learn from them, and try to refute the result.

    Args:
        command: The program and its arguments, which mention parameters as `{name}`.
        parameters: For each, the `range` or the list of values that will be asked about.
        where: A formula over the parameters that rules out invalid combinations.
        build: A command, or a list of them, to run first, and again when a value in it changes.
        budget_s: The seconds after which it stops, and says what is left open. The default is 60,
            and 600 more if no run has ended by then.
        log: A log that gets each run, and from which the same call resumes.
        kernel_time: Whether to add each launch's modelled kernel time. On the real runtime of
            another SDK than UPMEM's, kernels are always timed.
        cpu: A program that does the same work on the CPU, or several by name. Each is timed here.
        host_time: Whether to add the time of the host's own code. `cpu` implies it.
        costs: Operations' issue slots, over the bundled DPU's, for `kernel_time`.
        at: A workload that will be asked about, or a list of them. Each is checked in its best
            configuration, which is built and run.
        name: The name of the region. The default is that of the program.
        sdk: As for `execute`.
        machine: As for `execute`.
        weave: As for `execute`.
        folder: Where the commands run. It does not affect `log`.
        progress: Whether to show the runs as they are made.
        api: As for `execute`.
        null_device: As for `execute`.
        iterations: On the null device, the count of a loop that ends on a kernel's result: a
            number or a formula, whose new names become parameters of the model. For several
            loops, give each count under the `FILE:LINE` of a call within its loop.

    Returns:
        The model. `confirmed` says whether it survived its checks, and `notes` what is open.

    Examples:
        >>> ranges = {"n_dpus": range(1, 2561), "n": range(1000, 10**9)}
        >>> app = pimfast.model("./host {n_dpus} {n} 1", ranges, build="make")
        >>> app.derived
        True
    """
    if budget_s is not None:
        checked_number("the budget", budget_s, "a positive number of seconds", 1e-9, 1e9)
    chosen = chosen_api(api)
    domain = as_domain(parameters, where, as_hardware(machine, chosen))
    words, builds, cpus = as_words("the command", command), as_builds(build), as_cpus(cpu)
    _check_mentions(domain, words, builds, list(cpus.values()))
    skips_kernels = uses_null_device(chosen, null_device)
    is_timed = chosen.name != DEFAULT_API.name and not skips_kernels
    if kernel_time and skips_kernels:
        raise InputError(
            f"the null device runs no kernel, so it has no {option('kernel_time')}; drop that, or "
            f"make the model on a {chosen.nouns.device}"
        )
    if checked_mapping("costs", costs, '{"expf": 40}') and (is_timed or not kernel_time):
        raise InputError(
            f"{option('costs', '--cost')} prices a DPU's kernels; add {option('kernel_time')}"
        )
    target, counts = dpu_target(costs), _as_counts(iterations, chosen)
    fixed = {name for cpu_words in cpus.values() for name in mentioned(cpu_words)}
    asked = as_asked(at, domain, mentioned_in_builds(builds), fixed)
    with (
        temporary_folder() as scratch,
        own_programs() as programs,
        progress_bar("modelling", None, " runs", enabled=progress) as advance,
    ):
        bare = bare_application(chosen, sdk, machine, weave=weave, null_device=null_device)
        name, place = _region_name(name, words), working_folder(folder)
        application = replace(bare, command=words, builds=builds, name=name, folder=place)
        log_path = scratch / "runs.log" if log is None else log
        inputs, may_share = input_files(application, machine, api), sdk is None and not is_timed

        def kernels(domain: Domain, runner: ApplicationRunner, loop: RefinementLoop) -> KernelStudy:
            if is_timed:
                empty_launches = _empty_launches(chosen, bare, scratch / "launches.log")
                return TimedKernelStudy(domain, runner, loop, empty_launches)
            counter = KernelCounter(target, None, scratch, only_slowest=True)
            return CountedKernelStudy(domain, runner, loop, counter)

        # An asked workload is built and run even if nothing else is timed, as the host's runs are.
        has_host = host_time or bool(cpus) or (bool(asked) and not (is_timed or kernel_time))
        wanted = WantedTimes(kernels if is_timed or kernel_time else None, has_host, cpus, asked)

        def model_within(seconds: float) -> BehaviourModel:
            deadline = time.monotonic() + seconds
            kept = LogFile(log_path, replace=False, inputs=inputs)
            runner = ApplicationRunner(application, kept, scratch, programs, may_share=may_share)
            calls_s = seconds * CALLS_WEIGHT / (CALLS_WEIGHT + wanted.weight)
            loop = RefinementLoop(domain, runner, calls_s, advance)
            loop.conclude()
            app = with_times(wanted, domain, runner, loop, seconds, deadline)
            if not (chosen.has_streams or counts):
                return app
            outline = loop.outline
            found = probe_results(runner, domain, loop.outcomes, outline) if skips_kernels else None
            return with_findings(app, outline, found, counts)

        app = _within_default(model_within) if budget_s is None else model_within(budget_s)
    app = without_kernels(app) if skips_kernels else app
    return replace(app, inputs=input_files(log, application, machine, api))


def _within_default(model_within: Callable[[float], BehaviourModel]) -> BehaviourModel:
    usual_s, longer_s = _DEFAULT_BUDGETS_S
    try:
        return model_within(usual_s)
    except BudgetTooShort:
        warn(f"no run has ended yet, so the program gets up to {longer_s:g} s more")
    return model_within(longer_s)


def _as_counts(iterations: object, api: Api) -> dict[str, Expression]:
    """Return each count by the line that it is for. That for all loops has no line."""
    if iterations is None:
        return {}
    given = iterations if isinstance(iterations, Mapping) else {"": iterations}
    try:
        return {str(line): api.parse(str(count)) for line, count in given.items()}
    except InputError as error:
        raise InputError(f"{option('iterations')}: {error}") from None


def _region_name(name: str | None, words: Sequence[str]) -> str | None:
    """Return the name of the one region, also of a program whose name holds a parameter."""
    if name is None and mentioned(words[:1]):
        return Path(words[0]).name.replace("{", "").replace("}", "")
    return None if name is None else checked_text("name", name)


def as_cpus(cpu: Command | Mapping[str, Command] | None) -> dict[str, list[str]]:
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


def _empty_launches(api: Api, bare: TracedProgram, log: Path) -> list[Path]:
    if not has_microbenchmark(api):
        return []
    try:
        run_microbenchmark(api, bare, log, [8], repetitions=2)
    except PimfastError as error:
        warn(f"the cost of a launch by itself was not measured: {error}")
        return []
    return [log]
