"""What the generic stages know of an SDK: its calls' roles, its sizes and its limits.

A device is made of *units* that work side by side, and the host reaches them in *groups*. A call
acts on a *set* of them. An SDK leaves empty the names of what it lacks; no call or argument has
the empty name, so a test for it is simply false.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from pimfast._formula.expression import Apply, Expression, Name
from pimfast._formula.syntax import parse_expression
from pimfast._io.document import Field
from pimfast._io.types import Value

Known = TypeVar("Known")

# The words of a transfer's direction. With any other, it stays on the device.
TO_DEVICE, FROM_DEVICE = "to_device", "from_device"


@dataclass(frozen=True)
class CallNames:
    """The calls that have a role. Every other call counts as a transfer."""

    acquire: tuple[str, ...] = ()
    # The one of those that is given a number of groups, and not of units.
    acquire_groups: str = ""
    load: str = ""
    launch: str = ""
    wait: tuple[str, ...] = ()
    callback: str = ""
    release: tuple[str, ...] = ()
    # The transfers that read from the device.
    towards_host: tuple[str, ...] = ()
    # A transfer, for messages.
    example: str = ""


@dataclass(frozen=True)
class ArgumentNames:
    # The size of the set. Logs write 0 where they do not know it.
    units: str = ""
    groups: str = ""
    # The bytes for each unit, for all together, and of a call that acts on one unit.
    unit_bytes: str = ""
    total_bytes: str = ""
    single_bytes: str = ""
    memory: str = ""
    # Where in that memory a transfer begins. It is one of the `addresses`.
    offset: str = ""
    asynchronous: str = ""
    # The first group that a call is queued on, and how it goes through that queue.
    queue: str = ""
    order: str = ""
    # Without orders, queues are streams. A call may then wait for a second one, or for all if that
    # is negative. An independent stream is not ordered against a default one.
    after_queue: str = ""
    independent: str = ""
    # Whether a call's end is recorded as an event. A call that waits for an event says how many
    # records its stream has had since. It may wait for a second event in the same way.
    records: str = ""
    later_records: str = ""
    second_queue: str = ""
    second_later_records: str = ""
    # Whether a graph replays a call without the host, and whether it needs no engine to itself.
    replayed: str = ""
    concurrent: str = ""
    direction: str = ""
    # Each word of these has a cost of its own, whatever the timings say.
    kinds: tuple[str, ...] = ()
    # The bytes of an allocation.
    held_bytes: str = ""
    # The sizes of a launch, which its kernel's time is fitted on.
    launch_sizes: tuple[str, ...] = ()
    # These say where a call goes, which no cost depends on.
    addresses: tuple[str, ...] = ()
    # These configure the device, and so mean nothing to a CPU.
    settings: tuple[str, ...] = ()

    @cached_property
    def widths(self) -> tuple[str, ...]:
        """The sizes of the set, the coarser first."""
        return tuple(filter(None, (self.groups, self.units)))

    @cached_property
    def orderings(self) -> tuple[str, ...]:
        """These say when a stream's job may start, which its cost does not depend on."""
        waits = self.after_queue, self.later_records, self.second_queue, self.second_later_records
        flags = self.independent, self.records, self.replayed, self.concurrent
        return tuple(filter(None, (*waits, *flags)))

    @cached_property
    def payloads(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.total_bytes, self.unit_bytes)))

    @cached_property
    def physical_sizes(self) -> tuple[str, ...]:
        """The sizes that a cost is fitted on."""
        return (*self.widths, *self.payloads)

    @cached_property
    def amounts(self) -> tuple[str, ...]:
        """Further sizes with which a cost can only rise."""
        return tuple(filter(None, (self.held_bytes, *self.launch_sizes)))

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.physical_sizes, self.single_bytes)))


@dataclass(frozen=True)
class Nouns:
    unit: str = "unit"
    group: str = "group"
    device: str = "device"


@dataclass(frozen=True)
class MachineFacts:
    # The default machine, whose groups are as large as any can be.
    n_groups: int = 1
    group_size: int = 1
    # A group serves this many units at a time, so its cost does not rise up to there.
    served_together: int = 1
    # Beyond so many bytes for one unit, a machine may move bytes at another rate.
    large_payload_B: int = 2**62
    # So many neighbouring groups share the link to the default memory.
    groups_per_link: int = 1
    # What the host takes to queue a call.
    submit_us: int = 0
    submit_per_group_us: int = 0
    # What a call takes at least when a graph replays it.
    replay_us: int = 0
    # Whether stream 0 waits for the others, and they for it.
    has_default_queue: bool = False
    # By so much a copy takes longer while another goes the opposite way.
    two_way_percent: int = 0
    # The functions with which formulas turn groups into units, and units into groups.
    units_function: str = ""
    groups_function: str = ""
    # For an allocation of so many units: those that one of its groups has, and those before it.
    share_function: str = ""
    offset_function: str = ""

    @property
    def functions(self) -> dict[str, int]:
        """The number of operands of each."""
        arities = {self.units_function: 1, self.groups_function: 1}
        arities |= {self.share_function: 2, self.offset_function: 2}
        return {name: arity for name, arity in arities.items() if name}


@dataclass(frozen=True)
class Implication:
    """A size that follows from others, where a call has all of `needs` and lacks `name`."""

    name: str
    value: Expression
    needs: frozenset[str]


@dataclass(frozen=True)
class QueueRule:
    """How a call goes through its stream, as far as its log does not say."""

    # Over its arguments: whether it returns before its work is done.
    queued: Expression | None = None
    # The arguments that it has without logging them.
    assumes: Mapping[str, Value] = field(default_factory=dict)
    # Whether the host does it without waiting for any queue.
    on_host: bool = False
    # Whether the bytes that it acquires or releases are the device's memory.
    holds_memory: bool = False
    # The argument that says whether a pool serves it, at the cost of an idle wait.
    pooled: str = ""


@dataclass(frozen=True, repr=False)
class Api:
    name: str
    # A log may leave it out of a call's name.
    call_prefix: str
    calls: CallNames
    arguments: ArgumentNames
    nouns: Nouns
    machine: MachineFacts
    # The bytes that one unit holds in each kind of memory, the default kind first.
    capacities_B: Mapping[str, int]
    implied: tuple[Implication, ...]
    # Arguments that change a call's cost but not what it does, with the value that each has in a
    # typical application. A call that lacks one is priced with that value.
    traits: Mapping[str, float]
    priced_like: Mapping[str, str]
    # For an argument: words between which the state of the host decides, and not the program.
    interchangeable: Mapping[str, tuple[str, ...]]
    queue_rules: Mapping[str, QueueRule]
    # The bundled platform that serves where the user names none.
    default_platform: str
    # What a program does at its start that no call's cost holds.
    uncounted_setup: str
    # The description as it was read, with what only the tracer needs.
    document: Field = field(compare=False)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Api {self.name}>"

    @property
    def default_memory(self) -> str:
        return next(iter(self.capacities_B), "")

    @property
    def has_streams(self) -> bool:
        return bool(self.arguments.queue) and not self.arguments.order

    def queue_rule_of(self, call: str) -> QueueRule:
        return self.queue_rules.get(call, QueueRule())

    def canonical_call(self, written: str) -> tuple[str, str]:
        """Return the call and the kernel that a name of the form `CALL.KERNEL` stands for."""
        name, _, kernel = written.strip().partition(".")
        return self.call_prefix + name.removeprefix(self.call_prefix), kernel

    def parse(self, text: str) -> Expression:
        """Read a formula, which may ask about the machine."""
        return parse_expression(text, self.machine.functions)

    def other_width(self, given: str) -> tuple[str, Expression]:
        """Return the size of the set that is not `given`, and the formula for it."""
        names, machine = self.arguments, self.machine
        if given == names.groups:
            return names.units, Apply(machine.units_function, (Name(given),))
        return names.groups, Apply(machine.groups_function, (Name(given),))

    def completed(
        self,
        given: Mapping[str, Known],
        compute: Callable[[Expression, Mapping[str, Known]], Known],
    ) -> dict[str, Known]:
        """Add the sizes that a call's arguments imply. Values may be numbers, arrays or nodes."""
        known = dict(given)
        for implication in self.implied:
            if implication.name not in known and implication.needs <= known.keys():
                known[implication.name] = compute(implication.value, known)
        return known
