"""The ways in which here may differ from home."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np

Kind = Literal[
    "order",
    "scale",
    "offset",
    "constant",
    "action_order",
    "action_scale",
    "delay",
    "rate",
    "argument",
    "dynamics",
]
# With more different sizes than this, as under a lost normaliser, one fault lists them all.
MOST_GROUPS = 3


class Fault(NamedTuple):
    """One difference.

    Attributes:
        columns: The features or actions, by their places at home. An argument has its name here.
        values: One for each column, as `Alignment` holds them. A delay has its steps, and a rate
            how many of home's steps one step here lasts.
        is_dead: For a `constant`, that it is so here. Otherwise it was so at home.
    """

    kind: Kind
    columns: tuple[Any, ...] = ()
    values: tuple[Any, ...] = ()
    is_dead: bool = False

    @classmethod
    def of(cls, kind: Kind, where: np.ndarray, values: np.ndarray, is_dead: bool = False) -> Self:
        """From a flag and a value for every column."""
        columns = np.flatnonzero(where)
        return cls(kind, tuple(columns.tolist()), tuple(values[columns].tolist()), is_dead)

    @property
    def can_be_undone(self) -> bool:
        """What a dead input, a delay or a longer step has lost, no wrapper brings back."""
        return not (self.is_dead or self.kind == "delay" or (self.kind == "rate" and self.size > 1))

    @property
    def size(self) -> Any:
        return self.values[0]


Faults = tuple[Fault, ...]


@dataclass(frozen=True)
class Alignment:
    """Where home's features and actions are here, and in which units.

    Home's feature `i` is here at the place `order[i]`, as `scale[i] * feature + offset[i]`. Its
    action `i` is at `action_order[i]`, and has `action_scale[i]` times the effect.
    """

    order: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    action_order: np.ndarray
    action_scale: np.ndarray

    @classmethod
    def of(cls, features: int, actions: int, faults: Iterable[Fault] = ()) -> Self:
        alignment = cls(
            *(np.arange(features), np.ones(features), np.zeros(features)),
            *(np.arange(actions), np.ones(actions)),
        )
        for fault in faults:
            if fault.kind in vars(alignment):
                vars(alignment)[fault.kind][list(fault.columns)] = fault.values
        return alignment

    def replace(self, **fields: np.ndarray) -> Self:
        return replace(self, **fields)

    def faults(self) -> Faults:
        """Features that share a scale or an offset, as a sensor's axes do, share a fault."""
        sound, found = vars(self.of(len(self.order), len(self.action_order))), list[Fault]()
        kind: Any
        for kind, values in vars(self).items():
            wrong = values != sound[kind]
            sizes = np.unique(values[wrong])
            together = kind.endswith("order") or len(sizes) > MOST_GROUPS
            groups = [wrong] if together else [values == size for size in sizes]
            found += [Fault.of(kind, group, values) for group in groups if group.any()]
        return tuple(found)

    def flipped(self, kind: str) -> Iterator[Self]:
        """With each one sign of `scale` or `action_scale` turned."""
        values = vars(self)[kind]
        for column in range(len(values)):
            yield self.replace(**{kind: np.where(np.arange(len(values)) == column, -1, 1) * values})

    def swapped(self, kind: str, first: int, second: int) -> Self:
        """With two places of `order` or `action_order` exchanged."""
        places = vars(self)[kind].copy()
        places[[first, second]] = places[[second, first]]
        return self.replace(**{kind: places})


def complexity(faults: Faults) -> float:
    """One mistake often touches many features, so each further one counts for less."""
    return sum(
        len(fault.values) ** 0.5
        if fault.kind.endswith("order")
        else (len(fault.values) * len(set(fault.values))) ** 0.5
        for fault in faults
    )


def undoable(faults: Faults) -> Faults:
    return tuple(fault for fault in faults if fault.can_be_undone)


def without(faults: Faults, fault: Fault) -> Faults:
    return tuple(each for each in faults if each != fault)
