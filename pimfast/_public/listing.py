"""Listing the predicted calls of workloads."""

from collections.abc import Iterator, Mapping

from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._columns.workloads import Workload, Workloads
from pimfast._errors import InputError, warn
from pimfast._io.types import StrPath
from pimfast._io.units import LATENCY
from pimfast._lower.nest import Nest
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.loading import as_behaviour, as_platform
from pimfast._model.platform import Platform
from pimfast._predict.batches import warn_of_refusals
from pimfast._predict.domain import doubts_on_calls
from pimfast._predict.listing import TraceWriter
from pimfast._predict.sequence import SequenceCost


def list_calls(
    app: BehaviourModel | StrPath,
    workloads: Workloads,
    common: Workload | None = None,
    *,
    platform: Platform | StrPath | None = None,
    machine: MachineSource = None,
    metric: str = LATENCY,
    region: str | None = None,
    repetitions: int = 1,
) -> Iterator[str]:
    """Predict the calls of workloads one by one, as a trace would show them.

    The calls need no platform, so one that lacks some of them only causes a warning. Estimated
    counts and sizes are rounded, and a launch's cost leaves out its kernel.

    Args:
        app: A behaviour model, or the path of one.
        workloads: As for `Predictor.predict`, or what `predict_sequence` returned.
        common: Further parameters, which all the workloads share.
        platform: As for `Predictor`.
        machine: As for `Predictor`.
        metric: The measurement that each line ends in.
        region: As for `Predictor`.
        repetitions: As for `Predictor`.

    Returns:
        The lines of the trace, without line ends. They are made in batches, as they are asked for.
    """
    app = as_behaviour(app)
    nest = Nest(app, as_hardware(machine, app.api), region, repetitions)
    writer = TraceWriter(nest, as_platform(platform, app.api), metric)
    if isinstance(workloads, SequenceCost) and common is None:
        return writer.sequence_lines(workloads)
    columns, refusals = writer.read(workloads, common)
    if isinstance(workloads, Mapping) and len(refusals) == 1 and (reason := refusals.tolist()[0]):
        raise InputError(f"this workload cannot run: {reason}; change it, or the machine")
    warn_of_refusals(refusals)
    if app.evidence:
        for note in doubts_on_calls(nest, columns):
            warn(note)
    return writer.lines(columns)
