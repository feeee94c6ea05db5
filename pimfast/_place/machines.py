"""Whether a decision for an unknown machine holds on each real one that is bundled."""

from collections.abc import Sequence

from pimfast._errors import listed
from pimfast._evaluate.runner import Runner
from pimfast._model.loading import bundled_platform, bundled_platforms
from pimfast._model.workloads import Columns
from pimfast._place.contest import Contest


def flipping_platforms(contest: Contest, row: Columns, pim_wins: bool) -> tuple[str, ...] | None:
    """PIM may choose another configuration on each. A user's own platform is compared with none."""
    own, names = contest.problem.sides.costs.platform, bundled_platforms()
    if own.name not in names or own != bundled_platform(own.name):
        return None
    others = [n for n in names if n != own.name and bundled_platform(n).api.name == own.api.name]
    if not others:
        return None

    def pim_wins_on(name: str) -> bool:
        other = Contest(contest.problem.on(bundled_platform(name)), contest.operations)
        return bool(Runner([other.pim_wins]).run(row).item())

    return tuple(name for name in others if pim_wins_on(name) != pim_wins)


def machines_note(flips_on: Sequence[str], pim_wins: bool, device: str) -> str:
    winner, loser = (device, "The CPU") if pim_wins else ("The CPU", device)
    if not flips_on:
        return f"{winner} wins on every bundled machine."
    return f"The answer depends on the machine. {loser} wins on {listed(flips_on)}."
