"""The infos of one step, a row for each episode, however the environment gives them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


class Infos(ABC):
    """They are good until the next step, since an environment may write to them again."""

    @abstractmethod
    def keys(self) -> set[Any]:
        """Those that any row has."""

    @property
    @abstractmethod
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        """Each row's own."""

    @abstractmethod
    def of(self, row: int) -> Mapping[Any, Any]:
        """One row's info, as a single environment gives it."""

    @abstractmethod
    def numbers(self, key: Any) -> np.ndarray:
        """Each row's number or flag under `key`, as a float. It is NaN where there is none."""


class ListedInfos(Infos):
    """A dict for each row."""

    def __init__(self, infos: Sequence[Mapping[Any, Any]]) -> None:
        self._infos = infos

    def keys(self) -> set[Any]:
        return set().union(*self._infos)

    @property
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        return self._infos

    def of(self, row: int) -> Mapping[Any, Any]:
        return self._infos[row]

    def numbers(self, key: Any) -> np.ndarray:
        return np.array([number_in(info.get(key)) for info in self._infos], float)


def number_in(value: Any) -> float | None:
    """A number or a flag as a float, even if it is the one element of an array or a tensor."""
    if isinstance(value, float | int):
        return float(value)
    if isinstance(value, list | tuple) and len(value) == 1:
        return number_in(value[0])
    if hasattr(value, "item") and all(side == 1 for side in getattr(value, "shape", (0,))):
        return float(item) if isinstance(item := value.item(), float | int) else None
    return None
