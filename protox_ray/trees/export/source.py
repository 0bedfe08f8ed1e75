"""The walk of a tree that makes source code of it, in any language."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np

from protox_ray.envs.observations.nearest import NearestFeature
from protox_ray.trees.export.leaves import exported
from protox_ray.trees.export.nearest import loop_parts
from protox_ray.trees.model.digits import linear_sum, number
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import outcome, percent

INDENT = "    "


class Source(ABC):
    """Writes one tree in one language. The defaults suit those with braces.

    Users' names enter the text only as identifiers that we make, or as quoted ASCII.

    Attributes:
        helpers: The source of the functions that the tree's code may `call`, by name.
        bounding: The functions that give the greater and the lesser of two numbers.
        nearest_loop: The function that works out a feature of a list, with gaps for `loop_parts`.
        variables: The identifier of each feature.
    """

    comment: ClassVar[str] = "//"
    helpers: ClassVar[dict[str, str]]
    bounding: ClassVar[tuple[str, str]]
    nearest_loop: ClassVar[str]

    def __init__(self, named: NamedTree) -> None:
        self.named = named
        self.leaves = exported(named.tree.kind)
        self.variables = self.identifiers([feature.name for feature in named.features])
        self._read: set[int] = set()
        self._called: set[str] = set()

    def text(self) -> str:
        return "\n".join(self.file(list(self._statements(0, INDENT)))) + "\n"

    def _statements(self, node: int, indent: str) -> Iterator[str]:
        """Each leaf returns, so what is below a threshold follows the `if` without an `else`."""
        tree = self.named.tree
        if tree.is_leaf(node):
            lines = self.returning(self.leaves.expressions(tree.values[node], self))
            said = "a controller" if tree.kind.reads_state else ascii(outcome(self.named, node))
            lines[-1] += f"  {self.comment} {said}"
            if (share := self.named.share_at(node)) is not None:
                lines[-1] += f", {percent(share)} of visits"
            yield from (indent + line for line in lines)
            return
        below, above = tree.children[node]
        sign = self.named.sign_at(node)
        total, threshold = self.sum(sign * tree.weights[node]), sign * tree.thresholds[node]
        test = f"{total} {'>' if sign > 0 else '<'} {number(threshold)}"
        opening, *closing = self.branch(test)
        yield indent + opening
        yield from self._statements(above, indent + INDENT)
        yield from (indent + line for line in closing)
        yield from self._statements(below, indent)

    def sum(self, weights: np.ndarray) -> str:
        """`weights·state`, the largest term first.

        The tree adds in the columns' order. So the terms before that one are bracketed, and the
        sum is the tree's to the last bit.
        """
        columns = np.flatnonzero(weights).tolist()
        self._read.update(columns)
        terms = [(weights[column], self.variables[column]) for column in columns]
        if not terms:
            return self.added(terms)
        largest = columns.index(self.named.by_size(weights)[0])
        if len(before := terms[:largest]) > 1:
            sign = np.sign(before[0][0])
            before = [(sign, f"({self.added([(sign * w, name) for w, name in before])})")]
        return self.added([terms[largest], *before, *terms[largest + 1 :]])

    def clipped(self, total: str, low: float | None, high: float | None) -> str:
        """An expression, held within those of its bounds that exist."""
        for helper, bound in zip(self.bounding, (low, high), strict=True):
            total = total if bound is None else self.call(helper, total, repr(bound))
        return total

    def call(self, helper: str, *arguments: object) -> str:
        self._called.add(helper)
        return f"{helper}({', '.join(map(str, arguments))})"

    def called_helpers(self) -> list[str]:
        """Those of lists come last, since they may call the others."""
        loops = [
            self.nearest_loop.format(
                column=column, given=self.given, rows=self.rows(f), **loop_parts(f, self)
            )
            for column in sorted(self._read)
            if isinstance(f := self.named.features[column], NearestFeature)
        ]
        return [source for name, source in self.helpers.items() if name in self._called] + loops

    def value(self, column: int) -> str:
        """A feature, which is given or else worked out."""
        is_given = column < len(self.named.inputs)
        return self.input(column) if is_given else f"protox_feature_{column}({self.given})"

    @property
    def given(self) -> str:
        """What the inputs are read from."""
        return "state"

    def input(self, place: int | str) -> str:
        return f"state[{place}]"

    def rows(self, feature: NearestFeature) -> str:
        return ", ".join(map(str, feature.row.rows))

    def cell(self, column: int) -> str:
        return self.input(f"row + {column}")

    def square(self, value: str) -> str:
        return f"{value} * {value}"

    def every(self, tests: list[str]) -> str:
        return " && ".join(tests)

    def variables_read(self) -> list[tuple[int, str]]:
        """The column and the identifier of each feature that the tree's code reads."""
        return [(column, self.variables[column]) for column in sorted(self._read)]

    def identifiers(self, names: Sequence[str]) -> list[str]:
        """Beginning with its column, none is another's, a keyword or a compiler's macro."""
        return [f"x{column}_{slug(name)}".rstrip("_") for column, name in enumerate(names)]

    def added(self, terms: list[tuple[float, str]]) -> str:
        return linear_sum(terms, " * ")

    def branch(self, test: str) -> list[str]:
        """The line that opens an `if`, and any that close it."""
        return [f"if ({test}) {{", "}"]

    def whole(self, parts: list[str]) -> str:
        """An action as one value: a number for one choice, and otherwise a list."""
        return f"[{', '.join(parts)}]" if self.named.actions.shape else parts[0]

    def giving(self, parts: list[str]) -> list[str]:
        """The lines of a `return` of the `whole` action. Controllers get a line each."""
        if not self.named.tree.kind.reads_state:
            return [f"return {self.whole(parts)}"]
        named = zip(parts, self.named.actions.names, strict=True)
        return ["return [", *(f"{INDENT}{p},  {self.comment} {name!a}" for p, name in named), "]"]

    @abstractmethod
    def first_allowed(self, ranking: list[int]) -> str:
        """The value of the first of these flags of the mask that is set, or else of the first."""

    @abstractmethod
    def returning(self, parts: list[str]) -> list[str]:
        """The lines that give an action with these expressions for its parts."""

    @abstractmethod
    def file(self, body: list[str]) -> list[str]:
        """All the lines, given those of the tree itself."""


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]
