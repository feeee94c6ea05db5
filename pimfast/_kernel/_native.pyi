from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

class Action:
    COMPUTE: ClassVar[Action]
    LOAD: ClassVar[Action]
    STORE: ClassVar[Action]
    COPY: ClassVar[Action]
    FILL: ClassVar[Action]
    CALL: ClassVar[Action]
    LIBRARY_CALL: ClassVar[Action]
    RETURN: ClassVar[Action]
    REFUSE: ClassVar[Action]

class Step:
    def __init__(
        self, action: Action, type: int, amount: int, result: int, operands: Sequence[int], /
    ) -> None: ...

class Block:
    def __init__(
        self,
        frame_size: int,
        n_parameters: int,
        phis: Mapping[int, Sequence[tuple[int, int]]],
        steps: Sequence[Step],
        /,
    ) -> None: ...

class NodeType:
    def __init__(self, latency: int, demands: Sequence[tuple[int, int]], /) -> None: ...

class CacheLevel:
    def __init__(self, lines: int, miss_type: int, /) -> None: ...

class CoreDescription:
    def __init__(
        self,
        types: Sequence[NodeType],
        unit_ports: Sequence[int],
        buffer_entries: Sequence[int],
        caches: Sequence[CacheLevel],
        load_type: int,
        store_type: int,
        width: int,
        line_bytes: int,
        copy_bytes: int,
        prefetch_lines: int,
        ordered_memory: bool,
    ) -> None: ...

class Coverage:
    issued: list[int]
    full: list[int]
    issued_and_full: list[list[int]]
    both_active: list[list[int]]
    exact: bool

class CoreSchedule:
    cycles: int
    nodes: list[int]
    waited: list[int]
    loads: int
    stores: int
    first_level_bytes: int
    coverage: Coverage

class Replayed:
    schedule: CoreSchedule
    calls: int
    block_runs: list[int]
    refused: tuple[int, int] | None
    complete: bool

class DpuDescription:
    def __init__(
        self,
        tasklet_interval: float,
        read_cycles: float,
        write_cycles: float,
        cycles_per_byte: float,
        /,
    ) -> None: ...

class DpuRun:
    cycles: float
    dma_cycles: float
    slowest_tasklet_cycles: float
    critical_cycles: float
    mutex_cycles: float
    spin_slots: float
    transfers_by_bytes: dict[int, int]
    tasklets: int
    tallies: list[int]

class Launch:
    bound_cycles: float
    scheduled_bound_cycles: float
    slowest: DpuRun

class Launches:
    by_serial: dict[tuple[int, int], Launch]
    complete: bool

def replay(
    blocks: Sequence[Block],
    core: CoreDescription,
    descriptor: int,
    advance: Callable[[int], object],
    /,
) -> Replayed: ...
def schedule_launches(
    dpu: DpuDescription, descriptor: int, advance: Callable[[int], object], /
) -> Launches: ...
def demangle(symbol: str, /) -> str: ...
