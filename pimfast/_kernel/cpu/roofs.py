"""The roofs and the bottleneck of a schedule on an out-of-order core."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from pimfast._kernel._native import CoreSchedule
from pimfast._kernel.analysis import SATURATED, Bound, Roof
from pimfast._kernel.cpu.target import BUFFERS, Cost, CpuTarget

_BUFFER_NAMES = {name: f"{name.replace('_', ' ')} buffer" for name in BUFFERS} | {
    "reservation": "reservation station"
}


class Schedule:
    """A scheduled run, whose `types` name the node types in the order of `describe_core`."""

    def __init__(
        self, target: CpuTarget, types: Sequence[tuple[str, Cost]], native: CoreSchedule
    ) -> None:
        self.cycles = native.cycles
        self._target, self._native = target, native
        self._names = [name for name, _ in types]
        self._costs = [cost for _, cost in types]
        self._misses = range(len(types) - len(target.levels) + 1, len(types))
        self._used = [x for x, count in enumerate(native.nodes) if count]

    def bytes_by_level(self) -> dict[str, int]:
        outer = {
            self._names[x]: self._native.nodes[x] * self._target.line_bytes for x in self._misses
        }
        return {self._target.levels[0].name: self._native.first_level_bytes, **outer}

    def counts(self) -> dict[str, int]:
        counts = {
            self._names[x]: self._native.nodes[x] for x in self._used if x not in self._misses
        }
        return counts | {"load": self._native.loads, "store": self._native.stores}

    def roofs(self, work: int) -> Iterator[Roof]:
        coverage = self._native.coverage
        issued, full, both = coverage.issued, coverage.full, coverage.both_active
        used = [x for x in self._used if issued[x]]
        for x in used:
            name, memory = self._names[x], self._moves_data(x)
            yield Roof("issue", name, work / issued[x], memory)
            yield Roof("latency", name, work / both[x][x], memory)
            for b, buffer in enumerate(_BUFFER_NAMES.values()):
                if full[b]:
                    cycles = issued[x] + full[b] - coverage.issued_and_full[x][b]
                    yield Roof("stall", f"{name}, {buffer}", work / cycles, memory)
        for x, y in combinations(used, 2):
            cycles = both[x][x] + both[y][y] - both[x][y]
            memory = self._moves_data(x) or self._moves_data(y)
            yield Roof("overlap", f"{self._names[x]}, {self._names[y]}", work / cycles, memory)

    def _moves_data(self, x: int) -> bool:
        return x < 2 or x in self._misses

    def bottleneck(self) -> tuple[Bound, str]:
        """Name a saturated resource if there is one, or else what retirement waited for."""
        if not self.cycles:
            return "issue", "none: the function does nothing that this target counts"
        unit, busy = max(self._utilisation().items(), key=lambda item: item[1])
        if busy >= SATURATED:
            return self._saturation(unit, busy)
        waited = self._native.waited
        missing = sum(waited[x] for x in self._misses) / self.cycles
        x = max(self._misses if missing >= 0.5 else self._used, key=lambda x: waited[x])
        share = f"{waited[x] / self.cycles:.0%} of the cycles"
        if x in self._misses:
            words = f"latency of {self._names[x]}: {share} wait for its lines{self._stall()}"
            return "memory", f"memory, by the {words}"
        also = f"; {missing:.0%} wait for cache misses" if missing >= 0.1 else ""
        return "latency", (
            f"latency: {share} wait for dependent {self._names[x]} operations, "
            f"{self._costs[x].latency} cycle(s) each{also}{self._stall()}"
        )

    def _utilisation(self) -> dict[str, float]:
        """Return the busy share of each unit. The front end has the empty name."""
        nodes, target = self._native.nodes, self._target
        held: Counter[str] = Counter()
        for x in self._used:
            held.update({unit: nodes[x] * n for unit, n in self._costs[x].units.items()})
        shares = {unit: cycles / target.units[unit] / self.cycles for unit, cycles in held.items()}
        dispatched = sum(self.counts().values())
        return shares | {"": dispatched / target.width / self.cycles if target.width else 0}

    def _saturation(self, unit: str, busy: float) -> tuple[Bound, str]:
        if not unit:
            return (
                "issue",
                f"issue: {busy:.0%} of the {self._target.width} slots per cycle are used",
            )
        for x in self._misses:
            if unit in self._costs[x].units:
                words = f"bandwidth of {self._names[x]}: it is busy in {busy:.0%} of the cycles"
                return "memory", f"memory, by the {words}"
        return "issue", f"issue: the {unit} ports are busy in {busy:.0%} of the cycles"

    def _stall(self) -> str:
        cycles, name = max(zip(self._native.coverage.full, _BUFFER_NAMES.values(), strict=True))
        share = cycles / self.cycles
        return f"; the {name} is full in {share:.0%}" if share >= 0.1 else ""
