"""Choosing calls of a model by their site or their name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pimfast._api.description import Api
from pimfast._errors import InputError, suggest
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, Region, calls_in, only_calls, with_calls
from pimfast._model.sites import is_at_or_from


def selected_calls(api: Api, regions: Sequence[Region], selectors: Iterable[str]) -> list[Call]:
    """Return the calls within regions that are made at or from a site, or that have a name."""
    inside = [call for region in regions for call in calls_in(region.body)]
    outside = [call for region in regions for call in calls_in((*region.setup, *region.teardown))]
    selected = []
    for selector in selectors:
        if not (matches := _matching(api, inside, selector)):
            known = {word for call in inside for word in (call.label, call.site) if word}
            remedy = (
                "it is part of set-up or teardown, which no total includes; leave it out"
                if _matching(api, outside, selector)
                else suggest(selector, known)
            )
            names = ", ".join(region.name for region in regions)
            raise InputError(f"{names} has no call or site {selector!r}; {remedy}")
        selected += matches
    return selected


def with_selected_calls(app: BehaviourModel, selectors: Sequence[str]) -> BehaviourModel:
    """Return the model as if its regions made these calls alone."""
    if not selectors:
        raise InputError('sites is empty; name lines, as in ["host.c:12"], or leave it out')
    kept = selected_calls(app.api, list(app.regions.values()), selectors)

    def pruned(region: Region) -> Region:
        before, repeated, after = (
            only_calls(block, kept.__contains__)
            for block in (region.before, region.repeated, region.after)
        )
        return replace(region, before=before, repeated=repeated, after=after)

    return replace(app, regions={name: pruned(region) for name, region in app.regions.items()})


def _matching(api: Api, calls: Iterable[Call], selector: str) -> list[Call]:
    name, kernel = api.canonical_call(selector)
    return [
        call
        for call in calls
        if is_at_or_from(call.site, selector.strip())
        or (call.name == name and kernel in ("", call.kernel))
    ]


def without_host_code(app: BehaviourModel, selectors: Sequence[str]) -> BehaviourModel:
    """Return the model without the time of the host's code at some calls."""
    chosen = selected_calls(app.api, list(app.regions.values()), selectors)

    def bare(call: Call) -> Call:
        return replace(call, host_times={}) if call in chosen else call

    return replace(app, regions={n: with_calls(r, bare) for n, r in app.regions.items()})
