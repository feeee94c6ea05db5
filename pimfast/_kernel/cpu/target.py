"""The description of an out-of-order core."""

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

BUFFERS = ("reorder", "reservation", "load", "store", "line_fill")

_MAX_PORTS = 16

_MAX_LEVELS = 8


@dataclass(frozen=True)
class Cost:
    latency: int
    # The cycles for which it holds one port of each unit.
    units: Mapping[str, int]


@dataclass(frozen=True)
class MemoryLevel:
    """A cache, or the memory, which has no size. An access to the first level has no own cost."""

    name: str
    size_bytes: int
    cost: Cost


@dataclass(frozen=True)
class CpuTarget:
    """An out-of-order core. Sizes of zero are unlimited; operations that cost None are ignored."""

    name: str
    frequency_mhz: float | None
    # The least and the greatest ratio of measured to modelled time that is to be expected.
    measured_ratio: tuple[float, float]
    operations: Mapping[str, Cost | None]
    units: Mapping[str, int]
    buffers: Mapping[str, int]
    levels: tuple[MemoryLevel, ...]
    width: int
    line_bytes: int
    copy_bytes: int
    vector_bytes: int
    prefetch_lines: int
    ordered_memory: bool
    vectorise: bool

    def with_costs(self, cycles: Mapping[str, int]) -> "CpuTarget":
        added = {}
        for name, latency in cycles.items():
            known = self.operations.get(name)
            added[name] = Cost(latency, known.units if known else {})
        return replace(self, operations={**self.operations, **added})


def read_cpu_target(name: str, document: Field) -> CpuTarget:
    sizes = {"width": 0, "vector_bytes": 0, "prefetch_lines": 0, "line_bytes": 64, "copy_bytes": 8}
    switches = ("ordered_memory", "vectorise")
    document.allow(*COMMON_KEYS, *sizes, *switches, "units", "buffers", "levels")
    for key, default in sizes.items():
        sizes[key] = whole_number_in(document.get(key, default), min(default, 1), MAX_ENTRIES)
    if sizes["line_bytes"].bit_count() != 1:
        document["line_bytes"].fail("expected a power of two")
    units = {
        key: whole_number_in(n, 1, _MAX_PORTS) for key, n in document.get("units", {}).entries()
    }
    buffers = document.get("buffers", {})
    buffers.allow(*BUFFERS)
    operations = {
        key: None if cost.value is None else _cost(cost, units)
        for key, cost in document["operations"].entries()
    }
    if not (operations.get("load") and operations.get("store")):
        document["operations"].fail("'load' and 'store' need a cost")
    return CpuTarget(
        name=name,
        frequency_mhz=document["frequency_MHz"].number(1) if "frequency_MHz" in document else None,
        measured_ratio=measured_ratio(document),
        operations=operations,
        units=units,
        buffers={key: whole_number_in(buffers.get(key, 0), 0, MAX_ENTRIES) for key in BUFFERS},
        levels=_levels(document["levels"], units, sizes["line_bytes"]),
        ordered_memory=_switch(document.get("ordered_memory", False)),
        vectorise=_switch(document.get("vectorise", False)),
        **sizes,
    )


def _levels(field: Field, units: Mapping[str, int], line_bytes: int) -> tuple[MemoryLevel, ...]:
    entries = field.entries()
    if not 1 <= len(entries) <= _MAX_LEVELS:
        field.fail(f"expected 1 to {_MAX_LEVELS} levels, from the first cache to the memory")
    levels: list[MemoryLevel] = []
    for name, level in entries:
        is_cache = len(levels) + 1 < len(entries)
        keys = ("size_bytes",) if is_cache else ()
        if not levels:
            level.allow(*keys)
        least = line_bytes + (levels[-1].size_bytes if levels else 0)
        size = whole_number_in(level["size_bytes"], least, 2**40) if is_cache else 0
        levels.append(
            MemoryLevel(name, size, _cost(level, units, *keys) if levels else Cost(0, {}))
        )
    return tuple(levels)


def _cost(field: Field, units: Mapping[str, int], *other_keys: str) -> Cost:
    field.allow("latency", "units", *other_keys)
    demands = field.get("units", {})
    demands.allow(*units)
    held = {unit: whole_number_in(cycles, 1, MAX_ENTRIES) for unit, cycles in demands.entries()}
    return Cost(whole_number_in(field["latency"], 1, MAX_CYCLES), held)


def _switch(field: Field) -> bool:
    if not isinstance(field.value, bool):
        field.fail(f"expected true or false, got {field.value!r:.40}")
    return field.value
