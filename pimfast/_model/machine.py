"""How many DPUs each rank of a machine has."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._errors import InputError
from pimfast._files import StrPath
from pimfast._model.json_files import read_json
from pimfast._model.limits import MAX_RANKS

FULL_RANK_DPUS = 64
MRAM_B = 64 * 2**20
WRAM_B = 64 * 2**10


@dataclass(frozen=True, init=False)
class Machine:
    """The working DPUs of each rank, in the order in which the SDK allocates ranks."""

    dpus_per_rank: tuple[int, ...]

    def __init__(self, dpus_per_rank: Iterable[int] = (FULL_RANK_DPUS,) * 40) -> None:
        sizes = tuple(dpus_per_rank)
        if not 1 <= len(sizes) <= MAX_RANKS:
            raise InputError(f"dpus_per_rank lists {len(sizes)} ranks; list 1 to {MAX_RANKS}")
        for rank, size in enumerate(sizes):
            if isinstance(size, bool) or size not in range(1, FULL_RANK_DPUS + 1):
                raise InputError(
                    f"dpus_per_rank[{rank}] is {size!r}; give a whole number from 1 to "
                    f"{FULL_RANK_DPUS}, and leave out ranks that do not work"
                )
        object.__setattr__(self, "dpus_per_rank", tuple(map(int, sizes)))

    @property
    def n_ranks(self) -> int:
        return len(self.dpus_per_rank)

    @property
    def n_dpus(self) -> int:
        return sum(self.dpus_per_rank)

    def dpus_in_ranks(self, n_ranks: ArrayLike) -> NDArray[np.float64]:
        """Count the DPUs of the first ranks. Ranks beyond the machine count as its largest."""
        wanted = np.asarray(n_ranks, dtype=np.float64)
        present = np.fmin(np.fmax(wanted, 0), self.n_ranks)
        beyond = (wanted - present) * max(self.dpus_per_rank)
        return np.asarray(np.interp(present, range(self.n_ranks + 1), self._first_dpus) + beyond)

    def ranks_for_dpus(self, n_dpus: ArrayLike) -> NDArray[np.float64]:
        """Count the ranks that an allocation of so many DPUs takes."""
        wanted = np.asarray(n_dpus, dtype=np.float64)
        present = np.fmin(np.fmax(wanted, 0), self.n_dpus)
        beyond = np.ceil((wanted - present) / max(self.dpus_per_rank))
        return np.asarray(np.searchsorted(self._first_dpus, present) + beyond)

    @cached_property
    def _first_dpus(self) -> NDArray[np.float64]:
        return np.cumsum([0, *self.dpus_per_rank], dtype=np.float64)


DEFAULT_MACHINE = Machine()


def as_machine(machine: Machine | StrPath | None) -> Machine:
    """Accept a machine, the path of its file, or None for the default."""
    if machine is None or isinstance(machine, Machine):
        return machine or DEFAULT_MACHINE
    document = read_json(machine)
    if not isinstance(document, dict) or not isinstance(document.get("dpus_per_rank"), list):
        raise InputError(f'{machine}: not a machine; write it like {{"dpus_per_rank": [64, 63]}}')
    try:
        return Machine(document["dpus_per_rank"])
    except InputError as error:
        raise InputError(f"{machine}: {error}") from None
