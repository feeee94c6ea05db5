"""Draw the manual's energy plots: `python -m tools.energy_pictures ../shared/gpu/kernels.csv`."""

import sys
from pathlib import Path

import pimfast

DOCS = Path(__file__).resolve().parent.parent / "docs"
# The nominal values of an H200 SXM: FP32 flops and bytes per second, and its power limit.
PEAK, TDP_W = (67e12, 4.8e12), 700
# Both were measured beside the kernels.
IDLE_W, PERIOD_MS = 123, 100


def main(kernels: str) -> None:
    profile = pimfast.read_energy(kernels, resolution_ms=PERIOD_MS)
    profile.plot_roofline(DOCS / "energy-roofline.png", peak=PEAK)
    profile.plot_thermal(DOCS / "energy-thermal.png", idle_watts=IDLE_W, tdp_watts=TDP_W)


if __name__ == "__main__":
    main(*sys.argv[1:])
