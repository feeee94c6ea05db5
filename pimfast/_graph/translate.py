"""Translating expressions into graph nodes, for one machine."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Apply, Expression, Fold, Name, Number, Word, apply
from pimfast._formula.operators import OPERATORS
from pimfast._formula.syntax import format_expression, parse_expression
from pimfast._graph.folds import fold_node
from pimfast._graph.graph import Graph, Node
from pimfast._graph.loops import sum_over_loop

# A category is held as the condition under which it is each of its words.
Words = Mapping[str, Node]
Lowered = Node | Words
Bindings = Mapping[str, Lowered]


# The operators that the evaluator has no instruction for, in terms of those that it has.
_DEFINITIONS = {
    name: parse_expression(operator.definition)
    for name, operator in OPERATORS.items()
    if operator.definition
}


class Translator:
    def __init__(self, graph: Graph, machine: Hardware) -> None:
        self.graph: Graph = graph
        self.machine: Hardware = machine
        # For each count of units that was derived from a count of groups: that count.
        self.groups_behind = WeakKeyDictionary[Node, Node]()

    def input(self, name: str, categories: Sequence[str] = ()) -> Lowered:
        """Return a column of numbers, or of codes into `categories`."""
        column = self.graph.input(name)
        words = {word: self.graph.apply("==", column, n) for n, word in enumerate(categories)}
        return words or column

    def number(self, expression: Expression, scope: Bindings) -> Node:
        value = self.value(expression, scope)
        if not isinstance(value, Node):
            raise InputError(
                f"a formula computes with the category {format_expression(expression)}; "
                'compare it with a word instead, as in e_op == "count"'
            )
        return value

    def value(self, expression: Expression, scope: Bindings) -> Lowered:
        match expression:
            case Number(value):
                return self.graph.constant(value)
            case Word(text):
                return {text: self.graph.one}
            case Name(name) if name in scope:
                return scope[name]
            case Name(name):
                raise InputError(f"a formula needs {name!r}; {suggest(name, scope)}")
            case Fold():
                return self._fold(expression, scope)
            case Apply("if", (condition, then, otherwise)):
                return self._choice(self.number(condition, scope), then, otherwise, scope)
            case Apply("==" | "!=" as operator, (left, right)):
                same = self._equal(self.value(left, scope), self.value(right, scope))
                return same if operator == "==" else self._negation(same)
        operands = [self.number(operand, scope) for operand in expression.operands]
        return self._operation(expression.operator, operands)

    def _fold(self, fold: Fold, scope: Bindings) -> Node:
        if not (reduction := fold.reduction) or reduction[0] != "sum":
            return fold_node(self.graph, fold, lambda part: self.number(part, scope), self.number)
        count = self.number(apply("ceil", apply("max", 0, fold.count)), scope)
        index = self.graph.new_index()
        term = self.number(reduction[1], {**scope, fold.index: index})
        return sum_over_loop(self.graph, count, index, term, ())

    def _operation(self, operator: str, operands: list[Node]) -> Node:
        functions = self.machine.api.machine
        if operator == "not":
            return self._negation(*operands)
        if operator in _DEFINITIONS:
            return self.number(_DEFINITIONS[operator], dict(zip("abc", operands, strict=False)))
        if operator == functions.units_function:
            return self._units_in_groups(*operands)
        if operator == functions.groups_function:
            return self._groups_for_units(*operands)
        if operator == functions.offset_function:
            return self._units_before_group(*operands)
        if operator == functions.share_function:
            n_units, group = operands
            after = self._units_before_group(n_units, self.graph.apply("+", group, 1))
            return self.graph.apply("-", after, self._units_before_group(n_units, group))
        return self.graph.apply(operator, *operands)

    def _negation(self, x: Node) -> Node:
        if x.operator == "==":
            return self.graph.apply("!=", *x.operands)
        return self.graph.apply("==", x, 0)

    def _choice(
        self, condition: Node, then: Expression, other: Expression, scope: Bindings
    ) -> Lowered:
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

    def _equal(self, left: Lowered, right: Lowered) -> Node:
        apply = self.graph.apply
        if isinstance(left, Node) and isinstance(right, Node):
            return apply("==", left, right)
        if isinstance(left, Node) or isinstance(right, Node):
            raise InputError("a formula compares a category with a number; compare it with a word")
        return self.graph.any_of(apply("min", left[w], right[w]) for w in left if w in right)

    def _units_in_groups(self, n_groups: Node) -> Node:
        table = self.machine.units_in_groups(range(self.machine.n_groups + 1))
        tabled, beyond = self._split_at_machine_size(n_groups, table.tolist())
        n_units = self.graph.apply("+", tabled, self.graph.apply("*", beyond, self._largest_group))
        self.groups_behind[n_units] = n_groups
        return n_units

    def _groups_for_units(self, n_units: Node) -> Node:
        if n_units in self.groups_behind:
            return self.groups_behind[n_units]
        apply = self.graph.apply
        table = self.machine.groups_for_units(range(self.machine.n_units + 1))
        tabled, beyond = self._split_at_machine_size(n_units, table.tolist())
        return apply("+", tabled, apply("ceil", apply("/", beyond, self._largest_group)))

    def _units_before_group(self, n_units: Node, group: Node) -> Node:
        apply, machine = self.graph.apply, self.machine
        if formula := machine.offset_formula:
            return self.number(formula, {"a": n_units, "b": group})
        in_order = apply("min", n_units, self._units_in_groups(apply("max", group, 0)))
        if n_units in self.groups_behind:  # Whole groups have no surplus.
            return in_order
        row = apply("ceil", apply("min", apply("max", n_units, 0), machine.n_units))
        column = apply("ceil", apply("min", apply("max", group, 0), machine.n_groups))
        position = apply("+", apply("*", row, machine.n_groups + 1), column)
        tabled = self.graph.lookup(position, tuple(machine.offset_table.ravel().tolist()))
        return apply("if", apply("<=", n_units, machine.n_units), tabled, in_order)

    def _split_at_machine_size(self, count: Node, table: list[float]) -> tuple[Node, Node]:
        """Return the table's entry for a count, and the rest that is left to arithmetic."""
        if len(set(self.machine.group_sizes)) == 1:
            return self.graph.zero, count
        apply = self.graph.apply
        present = apply("min", apply("max", count, 0), len(table) - 1)
        return self.graph.lookup(apply("ceil", present), tuple(table)), apply("-", count, present)

    @property
    def _largest_group(self) -> int:
        return max(self.machine.group_sizes)
