"""`pimfast energy`."""

import argparse

import pimfast
from pimfast._cli.arguments import OutputFile, add_format, add_plot, number
from pimfast._cli.output import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workload",
        nargs="+",
        metavar="LOG_OR_CSV",
        help="logs from `trace --energy`, tables of regions, or samples from nvidia-smi",
    )
    add_format(parser, "table", "json")
    add_plot(parser, "the energy-aware roofline")
    add_own_options(parser)


def add_own_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--thermal-plot",
        type=OutputFile,
        metavar="FILE",
        help="draw energy against duration, by temperature",
    )
    for flag, metavar, text in (
        ("--watts", "W", "estimate the energy of regions that have none from this power"),
        ("--idle-watts", "W", "the thermal plot's line for idle power"),
        ("--tdp-watts", "W", "the thermal plot's line for thermal design power"),
        ("--resolution-ms", "MS", "the energy counter's period (default: as recorded, or 1)"),
    ):
        add(flag, type=number, metavar=metavar, help=text)
    add(
        "--peak",
        type=number,
        nargs=2,
        metavar=("OPERATIONS", "BYTES"),
        help="the machine's peak rates per second, for the energy-aware roofline's roof",
    )


def run(arguments: argparse.Namespace) -> int:
    profile = pimfast.read_energy(
        arguments.workload, watts=arguments.watts, resolution_ms=arguments.resolution_ms
    )
    show(profile, arguments.format, lambda: profile.to_dict()["regions"])
    if arguments.plot:
        profile.plot_roofline(arguments.plot, peak=arguments.peak)
    if arguments.thermal_plot:
        lines = {"idle_watts": arguments.idle_watts, "tdp_watts": arguments.tdp_watts}
        profile.plot_thermal(arguments.thermal_plot, **lines)
    return 0
