"""Choosing the toolchain that the arguments of `execute`, `trace` and `model` ask for."""

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.loading import as_api
from pimfast._api.upmem.machine import MachineSource
from pimfast._errors import InputError
from pimfast._io.types import StrPath
from pimfast._trace.described.toolchain import (
    described_environment,
    described_habits,
    uses_null_device,
)
from pimfast._trace.runs import Application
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
) -> Application:
    """Return what all of an SDK's applications have in common. It has no command yet."""
    if api.name == DEFAULT_API.name:
        if null_device is not None or not wait:
            raise InputError("--null-device and --no-wait are for other SDKs; name one with --api")
        environment = toolchain_environment(sdk=sdk, machine=machine, weave=weave)
        return Application((), environment, workload_variables=sizing_variables)
    if sdk is not None or machine is not None:
        raise InputError(f"--sdk and --machine are for UPMEM; leave them out with {api.name}")
    null = uses_null_device(api, null_device)
    environment = described_environment(api, weave=weave, null=null, wait=wait)
    return Application((), environment, habits=described_habits(api, null=null))
