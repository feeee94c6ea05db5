"""Timing contenders in turns, so that a slow spell of the machine hits them all."""

import time
from collections.abc import Callable, Mapping


def best_seconds(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 7
) -> dict[str, float]:
    """Return the shortest wall time of each contender."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            contender()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def print_rates(
    title: str, seconds: Mapping[str, float], amount: float, unit: str, peer: str
) -> None:
    """Print how much each contender does in a second, and its speed as a multiple of `peer`."""
    print(f"\n{title}")
    for name, spent in seconds.items():
        print(f"  {name:34}{amount / spent:12,.2f} {unit}/s {seconds[peer] / spent:9.2f} x {peer}")
