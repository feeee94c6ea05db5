"""Finding where a workload's parameters stand in the words that built and started a host."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from pimfast._trace.grids import Point

# Plain texts, and between each two the name of a parameter.
Template = tuple[str, ...]


def filled(template: Template, point: Point) -> str:
    return "".join(str(point[part]) if n % 2 else part for n, part in enumerate(template))


@dataclass(frozen=True)
class TemplateFinder:
    """`points` are the workloads of some runs, and `commands` those that the user gave."""

    points: Sequence[Point]
    commands: Sequence[Sequence[str]]

    def tells_apart(self, names: Sequence[str]) -> bool:
        """Tell whether each of these parameters has changed, and unlike the others."""
        columns = [[str(point[name]) for point in self.points] for name in names]
        are_unlike = all(one != other for one, other in combinations(columns, 2))
        return are_unlike and all(len(set(column)) > 1 for column in columns)

    def as_given(self, command_lines: Sequence[Sequence[str]]) -> list[Template] | None:
        """Return the templates of a program's arguments, if the user's command passes them on."""
        given = [self._parsed(word) for word in self.commands[0]]
        tail = given[max(len(given) - len(command_lines[0]) + 1, 0) :]
        pairs = zip(self.points, command_lines, strict=True)
        is_same = all([filled(word, point) for word in tail] == [*own[1:]] for point, own in pairs)
        is_all = all(len(word) == 1 for word in given[: len(given) - len(tail)])
        return tail if is_same and is_all else None

    def template(self, texts: Sequence[str]) -> Template | None:
        """Return what gives a word in each of the runs."""
        pairs = list(zip(self.points, texts, strict=True))
        fitting = (
            t for t in self._candidates(texts[0]) if all(filled(t, p) == w for p, w in pairs)
        )
        return next(fitting, None)

    def _candidates(self, text: str) -> Iterator[Template]:
        yield (text,)
        for name, value in self.points[0].items():
            for found in re.finditer(f"(?={re.escape(str(value))})", text):
                yield text[: found.start()], name, text[found.start() + len(str(value)) :]
        words = (part for command in self.commands for word in command for part in word.split())
        yield from map(self._parsed, words)

    def _parsed(self, word: str) -> Template:
        names = "|".join(map(re.escape, self.points[0]))
        return tuple(re.split(rf"\{{({names})\}}", word))
