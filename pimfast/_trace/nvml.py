"""Checking a GPU's sensors before a run, and measuring the period of its energy counter."""

import ctypes
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

from pimfast._errors import InputError, option
from pimfast._io.types import StrPath

_LIBRARY = "libnvidia-ml.so.1"
_DIE_SENSOR, _LONGEST_NAME = 0, 96
# Some reads take several times as long as others, so the period is a median of this many.
_N_PERIODS = 5
_PAUSE_S = 0.0005
_PATIENCE_S = 3.0
_CHECK_DRIVER = "check the driver with nvidia-smi"

# Takes a function's name and arguments, and what to tell the user if it fails.
_NvmlFunction = Callable[..., None]


def gpu_index(choice: StrPath | None) -> int | None:
    """Return N for `nvml:N`, the program's own GPU for `nvml`, and None for a folder."""
    name, colon, index = str(choice).partition(":")
    if name.lower() != "nvml":
        return None
    if colon and not re.fullmatch(r"[0-9]{1,9}", index):
        raise InputError(f"{choice}: expected nvml, or nvml:N with an index of `nvidia-smi -L`")
    return int(index) if colon else _first_visible()


def _first_visible() -> int:
    """Return NVML's index of the GPU that CUDA calls device 0."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    with _session("nvml") as call:
        indices = range(_count(call))

        def text_of(function: str, index: int) -> str:
            text = ctypes.create_string_buffer(_LONGEST_NAME)
            call(function, _device(call, index), text, _LONGEST_NAME)
            return text.value.decode(errors="replace")

        if len(indices) <= 1:
            return 0
        if not first.isdecimal():
            found = [
                n for n in indices if first and text_of("nvmlDeviceGetUUID", n).startswith(first)
            ]
        # CUDA puts the fastest GPU first unless it is told otherwise. Equal ones have NVML's order.
        elif (
            os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
            or len({text_of("nvmlDeviceGetName", index) for index in indices}) == 1
        ):
            found = [int(first)]
        else:
            found = []
    if len(found) != 1:
        raise InputError(
            "nvml: CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER do not tell which of the GPUs the "
            "program gets; write nvml:N with an index of `nvidia-smi -L`"
        )
    return found[0]


def gpu_count() -> int:
    with _session("nvml") as call:
        return _count(call)


def check_thermometer(index: int) -> None:
    with _session(f"nvml:{index}") as call:
        arguments = _device(call, index), _DIE_SENSOR, ctypes.byref(ctypes.c_uint())
        remedy = f"this GPU gives no temperature, so leave out {option('temperature')}"
        call("nvmlDeviceGetTemperature", *arguments, remedy=remedy)


def counter_period_s(index: int) -> float:
    """Watch the energy counter move."""
    remedy = "log its power with nvidia-smi instead, whose CSV `pimfast energy` reads"
    with _session(f"nvml:{index}") as call:
        device, counter = _device(call, index), ctypes.c_ulonglong()

        def read_mJ() -> int:
            lack = f"this GPU gives no energy counter (those before Volta have none), so {remedy}"
            call("nvmlDeviceGetTotalEnergyConsumption", device, ctypes.byref(counter), remedy=lack)
            return counter.value

        moves_s = list(itertools.islice(_moves_s(read_mJ), _N_PERIODS + 1))
    if len(moves_s) <= _N_PERIODS:
        raise InputError(
            f"nvml:{index}: the energy counter stood still for {_PATIENCE_S:g} s; {remedy}"
        )
    return median(later - earlier for earlier, later in itertools.pairwise(moves_s))


def _moves_s(read: Callable[[], int]) -> Iterator[float]:
    """Yield the times at which a value changes, until it stands still."""
    last, since_s = read(), time.monotonic()
    while time.monotonic() - since_s < _PATIENCE_S:
        time.sleep(_PAUSE_S)
        if (value := read()) != last:
            last, since_s = value, time.monotonic()
            yield since_s


@contextmanager
def _session(where: str) -> Iterator[_NvmlFunction]:
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError as error:
        raise InputError(
            f"{where}: cannot load NVML ({error}); install NVIDIA's driver, add the library's "
            "folder to LD_LIBRARY_PATH, or choose other sensors"
        ) from None
    library.nvmlErrorString.restype = ctypes.c_char_p

    def call(name: str, *arguments: object, remedy: str = _CHECK_DRIVER) -> None:
        if not hasattr(library, name):
            raise InputError(f"{where}: {_LIBRARY} has no {name}; update NVIDIA's driver")
        if status := library[name](*arguments):
            cause = library.nvmlErrorString(status).decode(errors="replace")
            raise InputError(f"{where}: {name} failed ({cause}); {remedy}")

    call("nvmlInit_v2")
    try:
        yield call
    finally:
        library.nvmlShutdown()


def _count(call: _NvmlFunction) -> int:
    count = ctypes.c_uint()
    call("nvmlDeviceGetCount_v2", ctypes.byref(count))
    return count.value


def _device(call: _NvmlFunction, index: int) -> ctypes.c_void_p:
    if index >= (count := _count(call)):
        remedy = f"choose one up to nvml:{count - 1}" if count else _CHECK_DRIVER
        raise InputError(f"nvml:{index}: no such GPU, as NVML sees {count}; {remedy}")
    device = ctypes.c_void_p()
    call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(device))
    return device
