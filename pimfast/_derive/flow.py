"""The loops of a function, the blocks from which it can only fail, and its dead variables."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pimfast._derive.errors import Underivable
from pimfast._derive.ir_syntax import Operand
from pimfast._derive.program import Instruction
from pimfast._derive.terms import Term


@dataclass(frozen=True, eq=False)
class Region:
    """A function's body or a loop's, whose blocks are in an order in which they can run."""

    blocks: Sequence[str]

    @property
    def entry(self) -> str:
        return self.blocks[0]


class Flow:
    """`fails` tells whether an instruction ends the program with an error."""

    def __init__(
        self,
        blocks: Mapping[str, Sequence[Instruction]],
        fails: Callable[[Instruction], bool],
        *,
        is_main: bool,
    ) -> None:
        self._blocks = blocks
        self._successors = {label: list(own[-1].labels) for label, own in blocks.items()}
        self.body = Region(self._in_order())
        self.loops = self._natural_loops()
        self.doomed = self._doomed(fails, is_main)
        # For each block: the plain variables whose present value it and its successors never read.
        self.dead = self._dead_variables()

    def after(self, label: str) -> set[str]:
        """Return the blocks that may run after one."""
        found, waiting = set[str](), list(self._successors[label])
        while waiting:
            if (own := waiting.pop()) not in found:
                found.add(own)
                waiting += self._successors[own]
        return found

    def _dead_variables(self) -> dict[str, set[str]]:
        instructions = [own for block in self._blocks.values() for own in block]
        plain = {own.result for own in instructions if own.opcode == "alloca"}
        for own in instructions:
            accessed = {"load": 0, "store": 1}.get(own.opcode)
            plain.difference_update(x for n, x in enumerate(own.operands) if n != accessed)
        live = {label: set[str]() for label in self._blocks}
        has_changed = True
        while has_changed:
            has_changed = False
            for label in reversed(self.body.blocks):
                needed = set[str]().union(*(live[to] for to in self._successors[label]))
                for own in reversed(self._blocks[label]):
                    if own.opcode == "store" and own.operands[1] in plain:
                        needed.discard(str(own.operands[1]))
                    elif own.opcode == "load" and own.operands[0] in plain:
                        needed.add(str(own.operands[0]))
                has_changed |= needed != live[label]
                live[label] = needed
        return {label: plain - needed for label, needed in live.items()}

    def _in_order(self) -> list[str]:
        """Return the blocks in reverse post-order, and otherwise in that of the source."""
        places = {label: place for place, label in enumerate(self._blocks)}

        def successors(label: str) -> list[str]:
            return sorted(self._successors[label], key=places.__getitem__)

        entry = next(iter(self._blocks))
        finished, seen, stack = [], {entry}, [(entry, successors(entry))]
        while stack:
            _, waiting = stack[-1]
            if not waiting:
                finished.append(stack.pop()[0])
            elif (successor := waiting.pop()) not in seen:
                seen.add(successor)
                stack.append((successor, successors(successor)))
        return finished[::-1]

    def _natural_loops(self) -> dict[str, Region]:
        places, predecessors = {b: n for n, b in enumerate(self.body.blocks)}, defaultdict(list)
        for label in self.body.blocks:
            for successor in self._successors[label]:
                predecessors[successor].append(label)
        loops = {}
        for header, own in predecessors.items():
            waiting, members = [b for b in own if places[b] >= places[header]], {header}
            if not waiting:
                continue
            while waiting:
                if (label := waiting.pop()) not in members:
                    members.add(label)
                    waiting += predecessors[label]
            if min(map(places.__getitem__, members)) < places[header]:
                raise Underivable("it jumps into the middle of a loop")
            loops[header] = Region(sorted(members, key=places.__getitem__))
        return loops

    def _doomed(self, fails: Callable[[Instruction], bool], is_main: bool) -> set[str]:
        def is_failure(own: Instruction) -> bool:
            returns_error = is_main and own.opcode == "store" and own.operands[1] == "%retval"
            return _is_error(own.operands[0]) if returns_error else fails(own)

        doomed = {label for label in self.body.blocks if any(map(is_failure, self._blocks[label]))}
        for label in reversed(self.body.blocks):
            # A loop that is left only to fail, as one that prints what differs, fails too.
            inside = self.loops[label].blocks if label in self.loops else [label]
            exits = {to for own in inside for to in self._successors[own] if to not in inside}
            if exits and exits <= doomed:
                doomed.add(label)
        return doomed


def _is_error(status: Operand) -> bool:
    return isinstance(status, Term) and bool(status.value)
