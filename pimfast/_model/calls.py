"""The SDK's calls: their names and what their arguments imply."""

from collections.abc import Container

from pimfast._model.expression import Expression, Name, Number, apply

LATENCY = "latency_us"
LAUNCH = "dpu_launch"
ALLOCATIONS = ("dpu_alloc", "dpu_alloc_ranks")
SIZES = ("n_dpus", "n_ranks", "dpu_payload_B", "total_payload_B", "payload_B")


def canonical_call(written: str) -> tuple[str, str]:
    """Return the call and kernel that a name stands for: `launch.count` is a `dpu_launch`."""
    name, _, kernel = written.strip().partition(".")
    return (name if name.startswith("dpu_") else f"dpu_{name}"), kernel


def implied_arguments(given: Container[str]) -> dict[str, Expression]:
    """Return the sizes that follow from the `given` ones. Each may use those before it."""
    implied: dict[str, Expression] = {}

    def imply(name: str, expression: Expression, *needed: str) -> None:
        known = [other in given or other in implied for other in (name, *needed)]
        if not known[0] and all(known[1:]):
            implied[name] = expression

    n_dpus, per_dpu = Name("n_dpus"), Name("dpu_payload_B")
    imply("n_dpus", apply("dpus_in_ranks", Name("n_ranks")), "n_ranks")
    imply("n_dpus", Number(1), "payload_B")
    imply("n_ranks", apply("ranks_for_dpus", n_dpus), "n_dpus")
    imply("dpu_payload_B", Name("payload_B"), "payload_B")
    imply("dpu_payload_B", apply("/", Name("total_payload_B"), n_dpus), "total_payload_B", "n_dpus")
    imply("total_payload_B", apply("*", n_dpus, per_dpu), "n_dpus", "dpu_payload_B")
    imply("payload_B", per_dpu, "dpu_payload_B")
    return implied
