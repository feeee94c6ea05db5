"""The arguments at which reports sample a call's cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, tree_categories
from pimfast._io.types import Floats
from pimfast._model.calls import lies_outside, numeric_cost

FixedArguments = Mapping[str, float | str]

_MOST_VARIANTS = 12
_MOST_STEPS = 64
# Where a formula states no range.
_USUAL_UNITS, _USUAL_PAYLOADS_B = (1.0, 2048.0), (8.0, 2.0**20)


@dataclass(frozen=True)
class TransferGrid:
    """Every number of units against every payload, with all other arguments fixed."""

    machine: Hardware
    settings: FixedArguments
    n_units: Floats
    # Empty for a call that moves no data.
    payloads_B: Floats
    # The argument that takes those: of a transfer, of an allocation, or else the call's widest.
    bytes_name: str

    @property
    def words(self) -> str:
        return " ".join(f"{name}={v}" for name, v in self.settings.items() if isinstance(v, str))

    @property
    def has_bytes(self) -> bool:
        names = self.machine.api.arguments
        return self.bytes_name in (*names.sizes, names.held_bytes)

    @property
    def arguments(self) -> dict[str, NDArray[np.generic]]:
        """Columns that broadcast to the shape (numbers of units, payloads)."""
        names = self.machine.api.arguments
        columns: dict[str, NDArray[np.generic]] = {n: np.array(v) for n, v in self.settings.items()}
        columns[names.units] = self.n_units[:, None]
        if len(self.payloads_B):
            columns[self.bytes_name] = self.payloads_B[None, :]
        return self.machine.completed(columns)

    def costs(self, formula: Formula) -> Floats:
        values = numeric_cost(self.machine, formula, self.arguments, "a cost")
        return np.broadcast_to(values, (len(self.n_units), max(len(self.payloads_B), 1)))

    def within(self, formula: Formula) -> NDArray[np.bool_]:
        """Tell which points lie in the ranges that the formula was fitted on."""
        return np.isfinite(self.costs(formula)) & ~lies_outside(
            self.machine, formula, self.arguments
        )


def grids(api: Api, formulas: Sequence[Formula]) -> Iterator[TransferGrid]:
    """Yield a grid for each combination of words, over the sizes that all formulas cover."""
    categories: dict[str, set[str]] = {}
    for formula in formulas:
        for name, words in tree_categories(formula.tree).items():
            categories[name] = categories.get(name, words) & words
    names = {name for formula in formulas for name in (*formula.names, *formula.ranges)}
    roles = api.arguments
    is_held = roles.held_bytes in names and names.isdisjoint(roles.payloads)
    bytes_name = roles.held_bytes if is_held else roles.unit_bytes
    free = sorted({name for formula in formulas for name in formula.names} - categories.keys())
    if free and not roles.widths and names.isdisjoint((*roles.sizes, bytes_name)):
        # A call without known sizes is drawn over the widest of its own arguments.
        bytes_name = max(free, key=lambda name: len(doublings(*_span(formulas, name, (1, 1)))))
    others = sorted(names - {*roles.sizes, bytes_name, *categories})
    numbers = {name: _span(formulas, name, (1, 1))[0] for name in others}
    n_units = doublings(*_span(formulas, roles.units, _USUAL_UNITS if roles.units else (1, 1)))
    payloads_B = np.empty(0)
    if names & {*roles.payloads, roles.single_bytes, bytes_name}:
        payloads_B = doublings(*_span(formulas, bytes_name, _USUAL_PAYLOADS_B))
    variants = (
        _without_idle_kinds(dict(zip(categories, chosen, strict=True)), roles.kinds, formulas)
        for chosen in product(*map(sorted, categories.values()))
    )
    for variant in dict.fromkeys(islice(variants, _MOST_VARIANTS)):
        settings: FixedArguments = {**numbers, **dict(variant)}
        capacity_B = api.capacities_B.get(str(settings.get(roles.memory)), np.inf)
        fitting_B = payloads_B[payloads_B <= payloads_B[:1].max(initial=capacity_B)]
        yield TransferGrid(default_hardware(api), settings, n_units, fitting_B, bytes_name)


def _without_idle_kinds(
    words: Mapping[str, str], kinds: Sequence[str], formulas: Sequence[Formula]
) -> tuple[tuple[str, str], ...]:
    """Leave out a kind that no tree asks for, given the others."""
    idle = set(kinds)
    for formula in formulas:
        tree = formula.tree
        while isinstance(tree, CategorySplit) and words.get(tree.name) in tree.children:
            idle.discard(tree.name)
            tree = tree.children[words[tree.name]]
        idle -= tree_categories(tree).keys()
    return tuple((name, word) for name, word in words.items() if name not in idle)


def doublings(low: float, high: float) -> Floats:
    """Return both ends, and the powers of two between them."""
    low, high = max(low, 1), max(high, 1)
    powers = 2.0 ** np.arange(_MOST_STEPS)
    return np.unique([low, *powers[(low < powers) & (powers < high)], high])


def spread_out(values: Floats, most: int) -> Floats:
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(np.intp))]


def _span(
    formulas: Sequence[Formula], name: str, usual: tuple[float, float]
) -> tuple[float, float]:
    """Return the overlap of the fitted ranges, or else the gap between them."""
    spans = [formula.ranges[name] for formula in formulas if name in formula.ranges]
    if not spans:
        return usual
    low, high = sorted([max(span[0] for span in spans), min(span[1] for span in spans)])
    return low, high
