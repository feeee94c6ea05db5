"""Translating expressions into graph nodes, for one machine."""

from collections.abc import Mapping, Sequence
from functools import reduce

from pimfast._errors import InputError, suggest
from pimfast._lower.graph import Graph, Node
from pimfast._model.expression import Apply, Expression, Name, Number, Word
from pimfast._model.machine import Machine
from pimfast._model.syntax import format_expression

# A category is held as the condition under which it is each of its words.
Words = Mapping[str, Node]
Value = Node | Words
Scope = Mapping[str, Value]


class Translator:
    def __init__(self, graph: Graph, machine: Machine) -> None:
        self.graph: Graph = graph
        self.machine: Machine = machine
        # For each count of DPUs that was derived from a count of ranks: that count.
        self.ranks_behind: dict[Node, Node] = {}

    def input(self, name: str, categories: Sequence[str] = ()) -> Value:
        """Return a column of numbers, or of codes into `categories`."""
        column = self.graph.input(name)
        words = {word: self.graph.apply("==", column, n) for n, word in enumerate(categories)}
        return words or column

    def number(self, expression: Expression, scope: Scope) -> Node:
        value = self.value(expression, scope)
        if not isinstance(value, Node):
            raise InputError(
                f"a formula computes with the category {format_expression(expression)}; "
                'compare it with a word instead, as in e_op == "count"'
            )
        return value

    def value(self, expression: Expression, scope: Scope) -> Value:
        match expression:
            case Number(value):
                return self.graph.constant(value)
            case Word(text):
                return {text: self.graph.one}
            case Name(name) if name in scope:
                return scope[name]
            case Name(name):
                raise InputError(f"a formula needs {name!r}; {suggest(name, scope)}")
            case Apply("if", (condition, then, otherwise)):
                return self._choice(self.number(condition, scope), then, otherwise, scope)
            case Apply("==" | "!=" as operator, (left, right)):
                same = self._equal(self.value(left, scope), self.value(right, scope))
                return same if operator == "==" else self._negation(same)
        operands = [self.number(operand, scope) for operand in expression.operands]
        return self._operation(expression.operator, operands)

    def _operation(self, operator: str, operands: list[Node]) -> Node:
        """Spell out the operators that the evaluator has no instruction for."""
        apply = self.graph.apply
        match operator, operands:
            case ">" | ">=", [a, b]:
                return apply(operator.replace(">", "<"), b, a)
            case "and" | "or", [a, b]:
                truths = apply("!=", a, 0), apply("!=", b, 0)
                return apply("min" if operator == "and" else "max", *truths)
            case "not", [x]:
                return self._negation(x)
            case "neg", [x]:
                return apply("*", -1, x)
            case "//", [a, b]:
                return apply("floor", apply("/", a, b))
            case "%", [a, b]:
                return apply("-", a, self._operation("align_down", [a, b]))
            case "align_up" | "align_down", [x, step]:
                rounding = "ceil" if operator == "align_up" else "floor"
                return apply("*", apply(rounding, apply("/", x, step)), step)
            case "clamp", [x, low, high]:
                return apply("min", high, apply("max", low, x))
            case "dpus_in_ranks", [n_ranks]:
                return self._dpus_in_ranks(n_ranks)
            case "ranks_for_dpus", [n_dpus]:
                return self._ranks_for_dpus(n_dpus)
        return apply(operator, *operands)

    def _negation(self, x: Node) -> Node:
        if x.operator == "==":
            return self.graph.apply("!=", *x.operands)
        return self.graph.apply("==", x, 0)

    def _choice(self, condition: Node, then: Expression, other: Expression, scope: Scope) -> Value:
        if condition.constant is not None:
            return self.value(then if condition.constant != 0 else other, scope)
        first, second = self.value(then, scope), self.value(other, scope)
        if isinstance(first, Node) and isinstance(second, Node):
            return self.graph.apply("if", condition, first, second)
        # A number beside a word is `unknown`, and equals no word.
        sides = [{} if isinstance(side, Node) else side for side in (first, second)]
        return {
            word: self.graph.apply("if", condition, *(side.get(word, 0) for side in sides))
            for word in {**sides[0], **sides[1]}
        }

    def _equal(self, left: Value, right: Value) -> Node:
        apply = self.graph.apply
        if isinstance(left, Node) and isinstance(right, Node):
            return apply("==", left, right)
        if isinstance(left, Node) or isinstance(right, Node):
            raise InputError("a formula compares a category with a number; compare it with a word")
        both = [apply("min", left[word], right[word]) for word in left if word in right]
        return reduce(lambda a, b: apply("max", a, b), both, self.graph.zero)

    def _dpus_in_ranks(self, n_ranks: Node) -> Node:
        table = self.machine.dpus_in_ranks(range(self.machine.n_ranks + 1))
        tabled, beyond = self._split_at_machine_size(n_ranks, table.tolist())
        n_dpus = self.graph.apply("+", tabled, self.graph.apply("*", beyond, self._largest_rank))
        self.ranks_behind[n_dpus] = n_ranks
        return n_dpus

    def _ranks_for_dpus(self, n_dpus: Node) -> Node:
        if n_dpus in self.ranks_behind:
            return self.ranks_behind[n_dpus]
        apply = self.graph.apply
        table = self.machine.ranks_for_dpus(range(self.machine.n_dpus + 1))
        tabled, beyond = self._split_at_machine_size(n_dpus, table.tolist())
        return apply("+", tabled, apply("ceil", apply("/", beyond, self._largest_rank)))

    def _split_at_machine_size(self, count: Node, table: list[float]) -> tuple[Node, Node]:
        """Return the table's entry for a count, and the rest that is left to arithmetic."""
        if len(set(self.machine.dpus_per_rank)) == 1:
            return self.graph.zero, count
        apply = self.graph.apply
        present = apply("min", apply("max", count, 0), len(table) - 1)
        return self.graph.lookup(apply("ceil", present), tuple(table)), apply("-", count, present)

    @property
    def _largest_rank(self) -> int:
        return max(self.machine.dpus_per_rank)
