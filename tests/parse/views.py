"""Traces as plain values, to compare in tests."""


def calls_of(traces):
    """Return each call's site, arguments and measurements."""
    arguments = {name: column.tolist() for name, column in traces.arguments.items()}
    calls = []
    for position, event in enumerate(traces.call_events):
        site = traces.sites[traces.event_sites[event]]
        given = {name: cells[event] for name, cells in arguments.items()}
        measured = {name: cells[position] for name, cells in traces.measurements.items()}
        calls.append(
            (
                (site.call, site.kernel, site.location),
                {name: value for name, value in given.items() if value is not None},
                {name: value for name, value in measured.items() if value == value},
            )
        )
    return calls


def runs_of(traces):
    return [(run.name, run.workload, run.start, run.stop) for run in traces.runs]


def contents_of(traces):
    return calls_of(traces), runs_of(traces)
