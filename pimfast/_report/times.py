"""Saying which times a model has, and how far each was checked."""

from collections.abc import Iterator

from pimfast._errors import listed
from pimfast._formula.formula import Formula
from pimfast._io.notes import HOST_TIME, KERNEL_TIME
from pimfast._io.units import format_duration
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.evidence import TimeCheck
from pimfast._model.regions import calls_in
from pimfast._parse.lines import pairs_field
from pimfast._predict.caveats import host_span_note


def times_text(app: BehaviourModel) -> Iterator[str]:
    """Yield a line for each time, and one for each of its checks."""
    checks = app.evidence.time_checks if app.evidence else ()
    for place, (title, formulas) in _times_of(app).items():
        errors = [formula.error for formula in formulas if formula.error is not None]
        error = f"; held-out error {max(errors):.1%}" if errors and place != HOST_TIME else ""
        sources = max((formula.source for formula in formulas), key=len)
        yield f"{title}: {formulas[0].origin}{sources and f', from {sources}'}{error}."
        own = [check for check in checks if check.place == place]
        yield from (f"  {_check_text(check)}" for check in own)
        if not own:
            yield "  Not checked on a larger run."


def _times_of(app: BehaviourModel) -> dict[str, tuple[str, list[Formula]]]:
    calls = [call for region in app.regions.values() for call in calls_in(region.body)]
    launches = {call.where: call.kernel_time for call in calls if call.kernel_time}
    gaps = [time for call in calls for time in call.host_times.values()]
    span = (
        f", {host_span_note(app.evidence.host_span).place}"
        if app.evidence and app.evidence.host_span
        else ""
    )
    times = {
        KERNEL_TIME: (
            f"Kernel of {listed(launches)}"
            if 0 < len(launches) < 3
            else f"Kernel of {len(launches)} launches",
            [*launches.values()],
        ),
        HOST_TIME: (f"Host code{span}", gaps),
    }
    for region in app.regions.values():
        times |= {f"CPU {way}": (f"CPU {way}", [time]) for way, time in region.cpu_times.items()}
    return {place: found for place, found in times.items() if found[1]}


def _check_text(check: TimeCheck) -> str:
    predicted, measured = map(format_duration, (check.predicted_us, check.measured_us))
    verdict = "Checked" if check.passed else "Missed, and fitted again,"
    where = (
        f"at {pairs_field(check.workload)}"
        if check.asked
        else f"up to {pairs_field(check.workload)}"
    )
    if check.asked and check.workload.items() - check.asked.items():
        where += f", for {pairs_field(check.asked)}"
        where += f" with {check.reach:.0%} of its time" if check.reach < 0.95 else ""
    return f"{verdict} {where}: predicted {predicted}, and the run gave {measured}."
