"""What each kind of leaf becomes in an export. A new kind is one class here, and its row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.trees.model.digits import with_offset
from protox_ray.trees.model.leaves import (
    ChoiceLeaves,
    ConstantLeaves,
    Leaves,
    LinearLeaves,
    RankedLeaves,
)

if TYPE_CHECKING:  # `onnx` is an extra
    from protox_ray.trees.export.onnx_graph import Graph


class Language(Protocol):
    """What a leaf asks of the writer of source code."""

    def sum(self, weights: np.ndarray) -> str: ...
    def clipped(self, total: str, low: float | None, high: float | None) -> str: ...
    def first_allowed(self, ranking: list[int]) -> str: ...


@dataclass(frozen=True)
class Exported(ABC):
    kind: Leaves

    @abstractmethod
    def expressions(self, row: np.ndarray, source: Language) -> list[str]:
        """Source code for each part of one leaf's action."""

    @abstractmethod
    def operations(self, values: np.ndarray, leaf: str, graph: "Graph") -> str:
        """The tensor of actions (batch, parts), from the tensor of the `leaf` of each state."""


class _Fixed(Exported):
    def expressions(self, row: np.ndarray, source: Language) -> list[str]:
        return [repr(value) for value in np.ravel(self.kind.action(row)).tolist()]

    def operations(self, values: np.ndarray, leaf: str, graph: "Graph") -> str:
        return graph.row(values.astype(np.int64) if self.kind.actions.discrete else values, leaf)


class _Ranked(Exported):
    kind: RankedLeaves

    def expressions(self, row: np.ndarray, source: Language) -> list[str]:
        return [source.first_allowed(flags.tolist()) for flags in self._flags(row)]

    def operations(self, values: np.ndarray, leaf: str, graph: "Graph") -> str:
        mask, chosen = graph.apply("CastLike", "mask", np.ones(1, np.float32)), []
        for flags in self._flags(values):
            ranking = graph.row(flags, leaf)
            first = graph.apply("ArgMax", graph.pick(mask, ranking), axis=1)
            chosen.append(graph.pick(ranking, first))
        offered = np.array(flag_values(self.kind.actions))
        return graph.row(offered, graph.apply("Concat", *chosen, axis=1))

    def _flags(self, values: np.ndarray) -> list[np.ndarray]:
        """For each part, its ranking as positions in the whole mask."""
        start, rankings = 0, []
        for part, order in self.kind.actions.by_part(values):
            rankings.append(start + part.index(order))
            start += len(part)
        return rankings


class _Linear(Exported):
    kind: LinearLeaves

    def expressions(self, row: np.ndarray, source: Language) -> list[str]:
        parts = []
        bounds = zip(self.kind.actions.low, self.kind.actions.high, strict=True)
        for controller, (low, high) in zip(self.kind.controllers(row), bounds, strict=True):
            total = with_offset(source.sum(controller[:-1]), controller[-1])
            parts.append(source.clipped(total, low, high))
        return parts

    def operations(self, values: np.ndarray, leaf: str, graph: "Graph") -> str:
        controllers, (low, high) = self.kind.controllers(values), self.kind.actions.bounds()
        sums = (graph.sum(gains, leaf) for gains in controllers[..., :-1].swapaxes(0, 1))
        columns = [graph.apply("Unsqueeze", total, np.array([1])) for total in sums]
        offsets = graph.row(controllers[..., -1], leaf)
        totals = graph.apply("Add", graph.apply("Concat", *columns, axis=1), offsets)
        return graph.apply("Min", graph.apply("Max", totals, low), high)


_KINDS: dict[type[Leaves], type[Exported]] = {
    ChoiceLeaves: _Fixed,
    ConstantLeaves: _Fixed,
    LinearLeaves: _Linear,
    RankedLeaves: _Ranked,
}


def exported(kind: Leaves) -> Exported:
    return _KINDS[type(kind)](kind)


def flag_values(actions: Actions) -> list[int]:
    """The value that each flag of a mask allows."""
    assert isinstance(actions, DiscreteActions)
    return [value for part in actions.parts for value in part.values]
