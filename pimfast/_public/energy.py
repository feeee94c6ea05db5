"""The energy and temperature of measured regions."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pimfast._energy.plots import draw_energy_roofline, draw_thermal_plot
from pimfast._energy.readings import RegionEnergy, label_of, read_regions, temperature_of
from pimfast._errors import InputError
from pimfast._io.checks import checked_list, checked_positive
from pimfast._io.figures import Picture
from pimfast._io.results import Report, Result, Row, TextTable
from pimfast._io.types import StrPath
from pimfast._io.units import format_duration
from pimfast._parse.logs import Paths, flat_paths

_NOTABLE_UNCERTAINTY = 0.01


@dataclass(frozen=True)
class EnergyProfile(Result):
    """Energy, duration and temperature of regions. Its table has a row for each.

    Attributes:
        regions: The means of each region.
        resolution_s: The period of the energy counter; the longest, if the readings have several.
    """

    regions: tuple[RegionEnergy, ...]
    resolution_s: float
    # Positions in `regions`, in each order in which they ran.
    _sequences: Sequence[Sequence[int]] = field(repr=False)

    def plot_roofline(self, path: StrPath, *, peak: tuple[float, float] | None = None) -> Picture:
        """Draw the energy-aware roofline of the regions that have operations and bytes.

        Args:
            path: A .png, .svg or .pdf file.
            peak: The machine's most operations and bytes per second, to draw its roof.

        Returns:
            The picture.
        """
        if peak is not None:
            rates = [checked_positive("a peak rate", rate) for rate in checked_list("peak", peak)]
            if len(rates) != 2:
                raise InputError(f"peak is {peak!r}; give the operations and the bytes per second")
            peak = rates[0], rates[1]
        draw_energy_roofline(self.regions, path, peak)
        return Picture(path)

    def plot_thermal(
        self, path: StrPath, *, idle_watts: float | None = None, tdp_watts: float | None = None
    ) -> Picture:
        """Draw energy against duration, coloured by temperature, with arrows in the order of runs.

        Args:
            path: A .png, .svg or .pdf file.
            idle_watts: The idle power, to draw its line.
            tdp_watts: The thermal design power, to draw its line.

        Returns:
            The picture.
        """
        stated = {"idle_watts": idle_watts, "tdp_watts": tdp_watts}
        lines = {
            name: None if w is None else checked_positive(name, w) for name, w in stated.items()
        }
        draw_thermal_plot(self.regions, self._transitions(), self.resolution_s, path, **lines)
        return Picture(path)

    def _rows(self) -> Iterable[Row]:
        return map(asdict, self.regions)

    def _report(self, most_rows: int | None = None) -> Report:
        rows = [
            (
                label_of(region),
                f"{region.readings:,}",
                format_duration(region.duration_s * 1e6),
                f"{region.energy_J:.4g} J",
                f"{region.energy_J / region.duration_s:.4g} W" if region.resolved else "-",
                temperature_of(region) or "-",
                _remark(region),
            )
            for region in self.regions
        ]
        header = ("region", "readings", "duration", "energy", "power", "temperature", "")
        return [TextTable(header, rows, "<>>>>>")]

    def _transitions(self) -> set[tuple[int, int, bool]]:
        """Return each step between resolved regions, and whether no other ran in between."""
        steps = set()
        for sequence in self._sequences:
            kept = [(turn, n) for turn, n in enumerate(sequence) if self.regions[n].resolved]
            for (turn, first), (later, second) in itertools.pairwise(kept):
                if first != second:
                    steps.add((first, second, later == turn + 1))
        return steps


def read_energy(
    *paths: Paths, watts: float | None = None, resolution_ms: float | None = None
) -> EnergyProfile:
    """Read the energy and temperature of regions.

    Args:
        *paths: Logs from `trace` with `energy`, CSV files with one reading in each row, samples
            from nvidia-smi, or CSV files that give only the flops and bytes of the others' regions.
        watts: A power from which to estimate the energy of regions that have none.
        resolution_ms: The period of the energy counter. Shorter readings are marked. The default
            is the period that was recorded with each reading, or else 1.

    Returns:
        The means of each region.
    """
    power_W = None if watts is None else checked_positive("watts", watts)
    stated_ms = None if resolution_ms is None else checked_positive("resolution_ms", resolution_ms)
    files = [Path(path) for path in flat_paths(paths)]
    regions, sequences, resolution_s = read_regions(files, watts=power_W, resolution_ms=stated_ms)
    return EnergyProfile(tuple(regions), resolution_s, sequences)


def _remark(region: RegionEnergy) -> str:
    if not region.duration_s:
        return "its duration is 0: too short for the timer"
    if region.estimated:
        return "estimated from stated watts"
    if region.uncertainty is None:
        return "below the counter's resolution"
    is_notable = region.uncertainty >= _NOTABLE_UNCERTAINTY
    return f"energy ± {region.uncertainty * 100:.0f} %" if is_notable else ""
