"""UPMEM's description, and how many DPUs each rank of a machine has."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._api.loading import bundled_api
from pimfast._errors import InputError
from pimfast._io.checks import checked_list, is_number
from pimfast._io.files import input_files
from pimfast._io.frames import as_numbers
from pimfast._io.json_files import read_json
from pimfast._io.types import Floats, StrPath

UPMEM = bundled_api("upmem")
FULL_RANK_DPUS = UPMEM.machine.group_size
MAX_RANKS = 4096
_DEFAULT_RANKS = default_hardware(UPMEM).group_sizes


@dataclass(frozen=True, init=False)
class Machine:
    """An UPMEM machine.

    Args:
        dpus_per_rank: The working DPUs of each rank, in the order in which the SDK allocates
            ranks. The default is 40 ranks of 64.
    """

    dpus_per_rank: tuple[int, ...]

    def __init__(self, dpus_per_rank: Iterable[int] = _DEFAULT_RANKS) -> None:
        if is_number(dpus_per_rank):
            raise InputError(
                f"dpus_per_rank is {dpus_per_rank!r}; list each rank's DPUs, as in [64] * 20"
            )
        sizes = tuple(checked_list("dpus_per_rank", dpus_per_rank))
        if not 1 <= len(sizes) <= MAX_RANKS:
            raise InputError(f"dpus_per_rank lists {len(sizes)} ranks; list 1 to {MAX_RANKS}")
        for rank, size in enumerate(sizes):
            is_count = is_number(size) and not isinstance(size, bool)
            if not is_count or size not in range(1, FULL_RANK_DPUS + 1):
                raise InputError(
                    f"dpus_per_rank[{rank}] is {size!r}; give a whole number from 1 to "
                    f"{FULL_RANK_DPUS}, and leave out ranks that do not work"
                )
        object.__setattr__(self, "dpus_per_rank", tuple(map(int, sizes)))

    @property
    def n_ranks(self) -> int:
        """The number of ranks."""
        return len(self.dpus_per_rank)

    @property
    def n_dpus(self) -> int:
        """The number of working DPUs."""
        return sum(self.dpus_per_rank)

    def dpus_in_ranks(self, n_ranks: ArrayLike) -> Floats:
        """Count the DPUs of the first ranks. Ranks beyond the machine count as its largest.

        Args:
            n_ranks: A number of ranks, or an array of them.

        Returns:
            The DPUs, as float64 in the same shape.
        """
        return as_hardware(self).units_in_groups(as_numbers("n_ranks", n_ranks))

    def ranks_for_dpus(self, n_dpus: ArrayLike) -> Floats:
        """Count the ranks that an allocation takes.

        Args:
            n_dpus: A number of DPUs, or an array of them.

        Returns:
            The ranks, as float64 in the same shape.
        """
        return as_hardware(self).groups_for_units(as_numbers("n_dpus", n_dpus))


MachineSource = Machine | StrPath | None


def as_hardware(machine: MachineSource, api: Api = UPMEM) -> Hardware:
    """Accept a machine, the path of its file, or None for the SDK's default."""
    if machine is None:
        return default_hardware(api)
    if api != UPMEM:
        raise InputError(f"a machine lists UPMEM's ranks; leave it out for the SDK {api.name}")
    described = machine if isinstance(machine, Machine) else _read_machine(machine)
    return Hardware(api, described.dpus_per_rank, input_files(machine))


def _read_machine(path: object) -> Machine:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"machine is {path!r:.60}; give pimfast.Machine([64, 63]), or a machine file's path"
        )
    document = read_json(path)
    if not isinstance(document, Mapping) or not isinstance(document.get("dpus_per_rank"), list):
        raise InputError(f'{path}: not a machine; write it like {{"dpus_per_rank": [64, 63]}}')
    try:
        return Machine(document["dpus_per_rank"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
