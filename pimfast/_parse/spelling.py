"""Bringing a log and a model to the same sites, though one has more callers or longer paths."""

from dataclasses import replace

import numpy as np

from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, calls_in, with_calls
from pimfast._model.sites import frames_of, same_site
from pimfast._parse.traces import Traces


def spelt_as_in(app: BehaviourModel, traces: Traces) -> Traces:
    """Return the traces with the model's name for each site that it knows in less detail."""
    known = {call.site for region in app.regions.values() for call in calls_in(region.all_steps)}
    spelt = [replace(site, location=_plainer(site.location, known)) for site in traces.sites]
    numbers = {site: number for number, site in enumerate(dict.fromkeys(spelt))}
    renumbered = np.array([numbers[site] for site in spelt], dtype=np.int32)
    return replace(traces, sites=tuple(numbers), event_sites=renumbered[traces.event_sites])


def with_sites_of(traces: Traces, app: BehaviourModel) -> BehaviourModel:
    """Return the model with the log's name for each site that it knows in less detail."""
    known = {site.location for site in traces.sites}

    def spelt(call: Call) -> Call:
        return replace(call, site=_plainer(call.site, known))

    regions = {name: with_calls(r, spelt, outside=True) for name, r in app.regions.items()}
    return replace(app, regions=regions)


def _plainer(site: str, known: set[str]) -> str:
    if site in known:
        return site
    depth = len(frames_of(site))
    alike = [other for other in known if len(frames_of(other)) <= depth and same_site(site, other)]
    return max(sorted(alike), key=len, default=site)
