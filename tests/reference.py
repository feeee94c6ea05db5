"""The meaning of a model in plain Python, call by call. The fast paths are held to it."""

import itertools
import math
import operator
import struct

from pimfast._formula.expression import Fold, Name, Number, Word
from pimfast._formula.tree import CategorySplit, Leaf, children_of, sample_count
from pimfast._model.regions import Branch, Call

OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
    "neg": operator.neg,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
    "not": operator.not_,
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    "abs": abs,
    "align_down": lambda x, step: x // step * step,
    "align_up": lambda x, step: -(-x // step) * step,
    "ceil": math.ceil,
    "clamp": lambda x, low, high: min(max(x, low), high),
    "exp": math.exp,
    "float32": lambda x: struct.unpack("f", struct.pack("f", x))[0],
    "floor": math.floor,
    "log": math.log,
    "log2": math.log2,
    "max": max,
    "min": min,
    "next_pow2": lambda x: next(2**k for k in itertools.count() if 2**k >= x),
    "sqrt": math.sqrt,
}


class Reference:
    def __init__(self, platform, machine):
        self.platform, self.machine = platform, machine

    def ranks(self):
        sizes = self.machine.dpus_per_rank
        return itertools.chain(sizes, itertools.repeat(max(sizes)))

    def dpus_in_ranks(self, n_ranks):
        return sum(itertools.islice(self.ranks(), int(n_ranks)))

    def ranks_for_dpus(self, n_dpus):
        totals = itertools.accumulate(self.ranks(), initial=0)
        return next(n for n, total in enumerate(totals) if total >= n_dpus)

    def value(self, expression, scope):
        match expression:
            case Number(number):
                return int(number) if float(number).is_integer() else number
            case Word(text):
                return text
            case Name(name):
                return scope[name]
            case Fold():
                return self.fold(expression, scope)
        function = OPERATIONS.get(expression.operator) or getattr(self, expression.operator)
        return function(*(self.value(operand, scope) for operand in expression.operands))

    def fold(self, fold, scope):
        inner = {**scope, **{v.name: self.value(v.first, scope) for v in fold.carried}}
        inner[fold.index], count = 0, self.value(fold.count, scope)
        while inner[fold.index] < count and self.value(fold.condition, inner):
            inner |= {v.name: self.value(v.successor, inner) for v in fold.carried}
            inner[fold.index] += 1
        return self.value(fold.result, inner)

    def defined(self, definitions, scope):
        for name, expression in definitions.items():
            scope[name] = self.value(expression, scope)
        return scope

    def tree(self, tree, scope):
        if isinstance(tree, Leaf):
            return self.value(tree.expression, scope)
        if tree.name not in scope:
            weighted = (sample_count(c) * self.tree(c, scope) for c in children_of(tree))
            return sum(weighted) / sample_count(tree)
        if isinstance(tree, CategorySplit):
            return self.tree(tree.children[scope[tree.name]], scope)
        return self.tree(tree.at_most if scope[tree.name] <= tree.threshold else tree.above, scope)

    def calls(self, block, scope, weight=1):
        """Yield each call with its scope, its arguments and the expected times that it is made."""
        for step in block:
            if isinstance(step, Call):
                inner, arguments = dict(scope), {}
                for name, formula in step.arguments.items():
                    arguments[name] = inner[f"call.{name}"] = self.tree(formula.tree, inner)
                yield step, inner, arguments, weight
            elif isinstance(step, Branch):
                guard = self.tree(step.guard.tree, scope)
                chance = min(max(guard, 0), 1) if step.guard.approximate else bool(guard)
                for side, share in ((step.then, chance), (step.otherwise, 1 - chance)):
                    yield from self.calls(side, scope, weight * share) if share else ()
            else:
                count = self.tree(step.count.tree, scope)
                for index in range(math.ceil(count)):
                    share = min(1, count - index) if step.count.approximate else 1
                    inner = self.defined(step.definitions, {**scope, step.index: index})
                    yield from self.calls(step.body, inner, weight * share)

    def latency_us(self, region, workload, repetitions=1):
        scope, total = self.defined(region.definitions, dict(workload)), 0
        block = region.before + region.repeated * repetitions + region.after
        for call, inner, arguments, weight in self.calls(block, scope):
            n_dpus, payload_B = arguments["n_dpus"], arguments.get("dpu_payload_B", 0)
            if not (0 <= n_dpus <= self.machine.n_dpus and 0 <= payload_B <= 64 * 2**20):
                return math.nan
            arguments.setdefault("n_ranks", self.ranks_for_dpus(n_dpus))
            total += weight * self.tree(
                self.platform.costs["latency_us"][call.name].tree, arguments
            )
            if call.kernel_time:
                total += weight * self.tree(call.kernel_time.tree, inner)
        return total
