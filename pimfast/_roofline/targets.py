"""Microarchitectures, read from JSON files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pimfast._errors import InputError, suggest
from pimfast._model.document import Field
from pimfast._model.json_files import read_json

BUFFERS = ("reorder", "reservation", "load", "store", "line_fill")
MAX_CYCLES = 100_000

_BUNDLED = Path(__file__).with_name("targets")
_COMMON_KEYS = (
    "format_version",
    "kind",
    "description",
    "frequency_MHz",
    "measured_ratio",
    "operations",
)
_FORMAT_VERSION = 1
_MAX_ENTRIES = 4096
_MAX_PORTS = 16
_MAX_LEVELS = 8


@dataclass(frozen=True)
class Cost:
    latency: int
    # The cycles for which it holds one port of each unit.
    units: Mapping[str, int]


@dataclass(frozen=True)
class Level:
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
    levels: tuple[Level, ...]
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


Target = CpuTarget | DpuTarget


def bundled_targets() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.json"))


def load_target(name_or_file: str) -> Target:
    bundled = name_or_file in bundled_targets()
    path = _BUNDLED / f"{name_or_file}.json" if bundled else Path(name_or_file)
    if not path.exists():
        raise InputError(
            f"{name_or_file!r} is neither a bundled target nor a file; "
            + suggest(name_or_file, bundled_targets())
        )
    document = Field(read_json(path), str(path))
    if document["format_version"].number() != _FORMAT_VERSION:
        raise InputError(f"{path}: the format is newer than this pimfast reads; upgrade pimfast")
    kind = document["kind"].text()
    if kind not in ("cpu", "dpu"):
        document["kind"].fail(f"expected 'cpu' or 'dpu', got {kind!r}")
    return _cpu(path.stem, document) if kind == "cpu" else _dpu(path.stem, document)


def _cpu(name: str, document: Field) -> CpuTarget:
    sizes = {"width": 0, "vector_bytes": 0, "prefetch_lines": 0, "line_bytes": 64, "copy_bytes": 8}
    switches = ("ordered_memory", "vectorise")
    document.allow(*_COMMON_KEYS, *sizes, *switches, "units", "buffers", "levels")
    for key, default in sizes.items():
        sizes[key] = _whole(document.get(key, default), min(default, 1), _MAX_ENTRIES)
    if sizes["line_bytes"].bit_count() != 1:
        document["line_bytes"].fail("expected a power of two")
    units = {key: _whole(n, 1, _MAX_PORTS) for key, n in document.get("units", {}).entries()}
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
        measured_ratio=_ratio(document),
        operations=operations,
        units=units,
        buffers={key: _whole(buffers.get(key, 0), 0, _MAX_ENTRIES) for key in BUFFERS},
        levels=_levels(document["levels"], units, sizes["line_bytes"]),
        ordered_memory=_switch(document.get("ordered_memory", False)),
        vectorise=_switch(document.get("vectorise", False)),
        **sizes,
    )


def _levels(field: Field, units: Mapping[str, int], line_bytes: int) -> tuple[Level, ...]:
    entries = field.entries()
    if not 1 <= len(entries) <= _MAX_LEVELS:
        field.fail(f"expected 1 to {_MAX_LEVELS} levels, from the first cache to the memory")
    levels: list[Level] = []
    for name, level in entries:
        is_cache = len(levels) + 1 < len(entries)
        keys = ("size_bytes",) if is_cache else ()
        if not levels:
            level.allow(*keys)
        least = line_bytes + (levels[-1].size_bytes if levels else 0)
        size = _whole(level["size_bytes"], least, 2**40) if is_cache else 0
        levels.append(Level(name, size, _cost(level, units, *keys) if levels else Cost(0, {})))
    return tuple(levels)


def _cost(field: Field, units: Mapping[str, int], *other_keys: str) -> Cost:
    field.allow("latency", "units", *other_keys)
    demands = field.get("units", {})
    demands.allow(*units)
    held = {unit: _whole(cycles, 1, _MAX_ENTRIES) for unit, cycles in demands.entries()}
    return Cost(_whole(field["latency"], 1, MAX_CYCLES), held)


def _dpu(name: str, document: Field) -> DpuTarget:
    dma = ("dma_read_cycles", "dma_write_cycles", "dma_cycles_per_byte")
    document.allow(*_COMMON_KEYS, *dma, "tasklet_interval")
    return DpuTarget(
        name,
        document["frequency_MHz"].number(1),
        _ratio(document),
        {key: _whole(slots, 0, MAX_CYCLES) for key, slots in document["operations"].entries()},
        _whole(document["tasklet_interval"], 1, _MAX_ENTRIES),
        *(document[key].number(0) for key in dma),
    )


def _ratio(document: Field) -> tuple[float, float]:
    field = document.get("measured_ratio", [1, 1])
    bounds = [bound.number(0) for bound in field.elements()]
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
        field.fail("expected two positive numbers, the lower first")
    return bounds[0], bounds[1]


def _whole(field: Field, least: int, most: int) -> int:
    number = field.number()
    if not (number.is_integer() and least <= number <= most):
        field.fail(f"expected a whole number from {least} to {most}, got {field.value}")
    return int(number)


def _switch(field: Field) -> bool:
    if not isinstance(field.value, bool):
        field.fail(f"expected true or false, got {field.value!r:.40}")
    return field.value
