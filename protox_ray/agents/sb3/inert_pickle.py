"""Reading the numbers in a pickle without running any of its code."""

import io
import pickle
import pickletools
from collections import OrderedDict
from typing import Any

import numpy as np


class Inert:
    """Stands in for every class and function that a pickle names, and only keeps its state."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.items: list[Any] = list(args[0]) if args and isinstance(args[0], list) else []

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def append(self, item: Any) -> None:
        self.items.append(item)

    def extend(self, items: list[Any]) -> None:
        self.items += items


class UntrustedCodeError(pickle.UnpicklingError):
    """A pickle names something outside the libraries that it should come from."""


# Rebuilding an array or a scalar copies bytes, and does nothing else.
_NUMPY = {
    "dtype": np.dtype,
    "_reconstruct": lambda *_: np.zeros(0),  # the array's state, which follows, replaces it all
    "_frombuffer": np.zeros(1).__reduce_ex__(5)[0],
    "scalar": np.float64(0).__reduce__()[0],
}
_EXPECTED = {"stable_baselines3", "gym", "gymnasium", "numpy", "collections"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        library = module.partition(".")[0]
        if library not in _EXPECTED:
            raise UntrustedCodeError(f"{module}.{name}")
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return _NUMPY.get(name, Inert) if library == "numpy" else Inert


def load_inert(content: bytes) -> Any:
    """Unpickle with arrays, numbers and containers real, and every other object `Inert`."""
    return _Unpickler(io.BytesIO(content)).load()


def pickled_name(content: bytes) -> tuple[str, str] | None:
    """The module and name of a class that was pickled by reference, read from the opcodes."""
    words = " ".join(arg for _, arg, _ in pickletools.genops(content) if isinstance(arg, str))
    module, *rest = words.split() or [""]
    return (module, rest[0]) if len(rest) == 1 else None
