"""Choosing the toolchain that the arguments of `execute`, `trace` and `model` ask for."""

from pathlib import Path

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.loading import as_api
from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError, option
from pimfast._io.types import StrPath
from pimfast._trace.described.toolchain import (
    described_conventions,
    described_environment,
    uses_null_device,
)
from pimfast._trace.runs import TracedProgram
from pimfast._trace.upmem.toolchain import sizing_variables, toolchain_environment


def chosen_api(api: StrPath | None) -> Api:
    return DEFAULT_API if api is None else as_api(api)


def bare_application(
    api: Api,
    sdk: StrPath | None,
    machine: MachineSource,
    *,
    weave: bool,
    null_device: bool | None,
    wait: bool = True,
) -> TracedProgram:
    """Return what all of an SDK's applications have in common. It has no command yet."""
    unsteady = {*api.traits, *api.interchangeable}
    if api.name == DEFAULT_API.name:
        if null_device is not None or not wait:
            settings = f"{option('null_device')} and {option('wait', '--no-wait')}"
            raise InputError(f"{settings} are for other SDKs; name one with {option('api')}")
        environment = toolchain_environment(sdk=sdk, machine=machine, weave=weave)
        return TracedProgram(
            (), environment, workload_variables=sizing_variables, unsteady_arguments=unsteady
        )
    if sdk is not None or machine is not None:
        settings = f"{option('sdk')} and {option('machine')}"
        raise InputError(f"{settings} are for UPMEM; leave them out with {api.name}")
    null = uses_null_device(api, null_device)
    environment = described_environment(api, weave=weave, null=null, wait=wait)
    return TracedProgram(
        (),
        environment,
        unsteady_arguments=unsteady,
        conventions=described_conventions(api, Path(environment["PIMFAST_TOOLCHAIN"]), null=null),
    )
