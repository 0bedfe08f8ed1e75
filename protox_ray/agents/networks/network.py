"""What a format has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from protox_ray.errors import ProtoxError

MAX_MODEL_BYTES = 2 * 2**30

SETTINGS = (
    *("vecnormalize", "frame_stack", "atari", "pixel_range"),
    *("inputs", "masked", "output", "action_scale"),
)

Arrays = dict[str, np.ndarray]


class Port(NamedTuple):
    """An input. Its type, its shape, or one axis's size is None where the file leaves it open."""

    name: str
    dtype: type | None = None
    shape: tuple[int | None, ...] | None = None

    def __str__(self) -> str:
        return self.name if self.shape is None else f"{self.name} {list(self.shape)}"


class Network(ABC):
    """Named arrays in, named arrays out. It can be pickled, to travel to workers."""

    @property
    @abstractmethod
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[str]:
        """Their names, if the file lists them."""
        return ()

    @abstractmethod
    def run(self, arrays: Arrays) -> Arrays: ...

    def fresh(self) -> Self:
        """One that shares no memory with this one, and is at the start of an episode."""
        return self

    def is_pure(self) -> bool:
        """Whether the file itself shows that its outputs follow from its inputs."""
        return False

    def has_changed(self) -> bool:
        """Whether running it has left a memory inside it."""
        return False

    def normaliser(self, name: str, size: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and deviation by which it standardises this input, if the file shows them."""
        return None

    def lacks_tanh(self, output: str) -> bool:
        """Whether the file itself shows that this output was exported before its tanh."""
        return False


def check_size(files: Sequence[Path]) -> None:
    if sum(file.stat().st_size for file in files) > MAX_MODEL_BYTES:
        raise ProtoxError(f"{files[0]} is past the limit of {MAX_MODEL_BYTES >> 30} GiB.")
