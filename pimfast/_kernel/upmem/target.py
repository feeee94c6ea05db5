"""The description of a DPU."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pimfast._io.document import Field
from pimfast._kernel.targets import (
    COMMON_KEYS,
    MAX_CYCLES,
    MAX_ENTRIES,
    measured_ratio,
    whole_number_in,
)


@dataclass(frozen=True)
class DpuTarget:
    """An in-order, multithreaded core with a DMA engine. Operations cost issue slots."""

    name: str
    frequency_mhz: float
    measured_ratio: tuple[float, float]
    operations: Mapping[str, int]
    tasklet_interval: int
    dma_read_cycles: float
    dma_write_cycles: float
    dma_cycles_per_byte: float

    def with_costs(self, slots: Mapping[str, int]) -> "DpuTarget":
        return replace(self, operations={**self.operations, **slots})


def read_dpu_target(name: str, document: Field) -> DpuTarget:
    dma = ("dma_read_cycles", "dma_write_cycles", "dma_cycles_per_byte")
    document.allow(*COMMON_KEYS, *dma, "tasklet_interval")
    return DpuTarget(
        name,
        document["frequency_MHz"].number(1),
        measured_ratio(document),
        {
            key: whole_number_in(slots, 0, MAX_CYCLES)
            for key, slots in document["operations"].entries()
        },
        whole_number_in(document["tasklet_interval"], 1, MAX_ENTRIES),
        *(document[key].number(0) for key in dma),
    )
