"""Finding the rows of a batch for which each of many messages holds."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import Columns
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Graph, Node
from pimfast._io.coded import Coded
from pimfast._io.types import Mask

Message = TypeVar("Message")
_BITS = 31


class Conditions(Generic[Message]):
    """Runs many truths as the bits of few numbers, so that a long batch needs little memory."""

    def __init__(self, graph: Graph, truths: Mapping[Message, Node]) -> None:
        self._messages = list(truths)
        bits = [graph.apply("if", t, 2 ** (n % _BITS), 0) for n, t in enumerate(truths.values())]
        numbers = [graph.added(bits[first : first + _BITS]) for first in range(0, len(bits), _BITS)]
        self._runner = Runner(numbers) if numbers else None

    def __call__(self, columns: Columns) -> dict[Message, Mask]:
        """Return the flat rows of each message that has any."""
        found = {}
        for number, floats in enumerate(self._runner.run(columns, None) if self._runner else ()):
            bits = floats.ravel().astype(np.int32)
            present = int(np.bitwise_or.reduce(bits))
            for bit, message in enumerate(self._messages[number * _BITS :][:_BITS]):
                if present >> bit & 1:
                    found[message] = bits & (1 << bit) != 0
        return found


def joined_sentences(rows_of: Mapping[object, Mask], n_rows: int) -> Coded:
    """Return each row's messages as one sentence. Each combination is spelt only once."""
    codes: NDArray[Any] = np.zeros(n_rows, dtype=np.uint8)
    sentences = [""]
    for message, rows in rows_of.items():
        if len(sentences) >= 128:
            used, codes = np.unique(codes, return_inverse=True)
            sentences = [sentences[code] for code in used]
        codes = codes + rows * codes.dtype.type(len(sentences))
        sentences += [f"{before}; {message}" if before else str(message) for before in sentences]
    return Coded(codes, sentences)
