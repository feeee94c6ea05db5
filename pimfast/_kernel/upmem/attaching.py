"""Giving each launch of a behaviour model the time that its kernel was modelled to take."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._calibrate.attaching import with_launch_times
from pimfast._errors import InputError, warn
from pimfast._formula.expression import Expression
from pimfast._kernel.fitting import Fitted, Sample, fit_modelled_time
from pimfast._kernel.targets import Target
from pimfast._kernel.upmem.application import ApplicationRun
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region, calls_in
from pimfast._model.sites import same_site
from pimfast._parse.spelling import spelt_as_in
from pimfast._parse.traces import Site, Traces, sites_of_calls


def attach_kernel_times(
    app: BehaviourModel, target: Target, runs: Iterable[ApplicationRun], machine: Hardware
) -> tuple[BehaviourModel, list[Fitted]]:
    """Give each launch the mean time of its site, as a function of the region's workload."""
    samples: dict[tuple[str, str, str], list[Sample]] = defaultdict(list)
    for run in runs:
        for name, site, sample in _mean_times(run, spelt_as_in(app, run.traces)):
            # `pimfast trace --name` may have renamed a program's only region.
            is_renamed = len(app.regions) == len(run.traces.runs) == 1
            name = next(iter(app.regions)) if is_renamed else name
            samples[name, site.location, site.kernel].append(sample)
    fitted, regions = [], {}
    for name, region in app.regions.items():
        launches = {
            (c.site, c.kernel): c for c in calls_in(region.body) if c.name == app.api.calls.launch
        }
        times = {}
        for key, call in launches.items():
            what = call.where
            own = [
                sample
                for (region_name, location, kernel), found in samples.items()
                if (region_name, kernel) == (name, call.kernel) and same_site(location, call.site)
                for sample in found
            ]
            if own:
                times[key] = fit_modelled_time(
                    machine, region, what, own, target, _sizes_in(app.api, region), is_cpu=False
                )
                fitted.append(Fitted(name, what, times[key]))
            else:
                warn(f"no run reached {what} in {name}, so it gets no kernel time")
        regions[name] = with_launch_times(app.api, region, times)
    if not fitted:
        raise InputError(
            "none of the launches that ran is in the model; learn it from this application"
        )
    return replace(app, regions=regions), fitted


def _mean_times(run: ApplicationRun, traces: Traces) -> Iterator[tuple[str, Site, Sample]]:
    """Yield the mean time of each site in each traced region."""
    positions = np.array([launch.call for launch in run.launches])
    sites = sites_of_calls(traces)
    for region in traces.runs:
        times_us = defaultdict(list)
        for n in range(*np.searchsorted(positions, [region.start, region.stop])):
            times_us[traces.sites[sites[positions[n]]]].append(run.launches[n].time_us)
        for site, own in times_us.items():
            yield region.name, site, (region.workload, fmean(own))


def _sizes_in(api: Api, region: Region) -> list[Expression]:
    """Return the bytes that each DPU gets, which a kernel's time mostly follows."""
    sizes = (call.arguments.get(api.arguments.unit_bytes) for call in calls_in(region.body))
    return list(dict.fromkeys(size.expression for size in sizes if size and not size.approximate))
